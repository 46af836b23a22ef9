//! Llama's `config.json`.

use anyhow::{Result, ensure};
use burn_kindling::nn::{DecoderBlockConfig, DecoderConfig, GatedMlpConfig, PackedAttentionConfig};
use serde::{Deserialize, Serialize};

use super::rotary::RopeParameters;
use crate::pretrained::{
    ModelConfig, activation, check_depth, check_divides, check_head, check_positive, check_sizes,
};

/// The settings that decide what a Llama computes, under the names and with the defaults that
/// `transformers` gives them.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default)]
pub struct LlamaConfig {
    /// The number of tokens.
    pub vocab_size: usize,
    /// The longest sequence that the model is meant for.
    pub max_position_embeddings: usize,
    pub(super) hidden_size: usize,
    pub(super) tie_word_embeddings: bool,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    hidden_act: String,
    rms_norm_eps: f64,
    attention_bias: bool,
    mlp_bias: bool,
    /// Since version 5, `transformers` writes this in place of the next two, and reads all three.
    rope_parameters: RopeParameters,
    rope_scaling: RopeParameters,
    rope_theta: f64,
    /// If it is given here, it replaces the rotary parameter of this name.
    original_max_position_embeddings: Option<usize>,
}

impl Default for LlamaConfig {
    fn default() -> Self {
        Self {
            vocab_size: 32_000,
            max_position_embeddings: 2048,
            hidden_size: 4096,
            tie_word_embeddings: false,
            intermediate_size: 11_008,
            num_hidden_layers: 32,
            num_attention_heads: 32,
            num_key_value_heads: None,
            head_dim: None,
            hidden_act: "silu".to_owned(),
            rms_norm_eps: 1e-6,
            attention_bias: false,
            mlp_bias: false,
            rope_parameters: RopeParameters::default(),
            rope_scaling: RopeParameters::default(),
            rope_theta: 10_000.0,
            original_max_position_embeddings: None,
        }
    }
}

impl ModelConfig for LlamaConfig {
    const TYPE: &str = "llama";
    const FIXED: &[[&str; 2]] = &[
        ["architectures", r#"["LlamaForCausalLM"]"#],
        ["is_causal", "true"],
        ["rope_interleaved", "false"],
        ["partial_rotary_factor", "1.0"],
    ];

    fn check(&self) -> Result<()> {
        self.decoder(0.0).map(drop)
    }
}

impl LlamaConfig {
    pub(super) fn decoder(&self, dropout: f64) -> Result<DecoderConfig> {
        let (width, heads) = (self.hidden_size, self.num_attention_heads);
        let key_heads = self.num_key_value_heads.unwrap_or(heads);
        check_sizes(&[
            ("vocab_size", self.vocab_size),
            ("max_position_embeddings", self.max_position_embeddings),
            ("hidden_size", width),
            ("intermediate_size", self.intermediate_size),
            ("num_attention_heads", heads),
        ])?;
        check_depth(self.num_hidden_layers)?;
        check_divides(
            ("num_key_value_heads", key_heads),
            ("num_attention_heads", heads),
        )?;
        check_positive("rms_norm_eps", self.rms_norm_eps)?;
        let head_dim = self.head_dim.unwrap_or(width / heads);
        check_head(head_dim)?;
        ensure!(
            head_dim.is_multiple_of(2),
            "`head_dim` must be even, not {head_dim}"
        );

        let rope = self
            .rope_scaling
            .or(&self.rope_parameters)
            .with_original_context(self.original_max_position_embeddings);
        let attention = PackedAttentionConfig::new(width, heads)
            .with_key_heads(Some(key_heads))
            .with_head_dim(Some(head_dim))
            .with_rotary(Some(rope.rotary(self.rope_theta, head_dim)?))
            .with_causal(true)
            .with_bias(self.attention_bias)
            .with_dropout(dropout);
        let mlp = GatedMlpConfig::new(width, self.intermediate_size)
            .with_activation(activation(&self.hidden_act)?)
            .with_bias(self.mlp_bias);
        let block = DecoderBlockConfig::new(attention, mlp).with_epsilon(self.rms_norm_eps);
        Ok(DecoderConfig::new(block, self.num_hidden_layers))
    }
}
