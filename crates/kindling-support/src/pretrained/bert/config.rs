//! BERT's `config.json`.

use anyhow::Result;
use burn_kindling::nn::{EncoderBlockConfig, PackedAttentionConfig};
use serde::Deserialize;

use crate::pretrained::{
    ModelConfig, activation, check_depth, check_divides, check_head, check_positive, check_sizes,
};

/// The settings that decide what a BERT computes, under the names and with the defaults that
/// `transformers` gives them.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct BertConfig {
    /// The number of tokens.
    pub vocab_size: usize,
    pub(super) max_position_embeddings: usize,
    pub(super) type_vocab_size: usize,
    pub(super) hidden_size: usize,
    pub(super) num_hidden_layers: usize,
    num_attention_heads: usize,
    intermediate_size: usize,
    hidden_act: String,
    layer_norm_eps: f64,
}

impl Default for BertConfig {
    fn default() -> Self {
        Self {
            vocab_size: 30_522,
            max_position_embeddings: 512,
            type_vocab_size: 2,
            hidden_size: 768,
            num_hidden_layers: 12,
            num_attention_heads: 12,
            intermediate_size: 3072,
            hidden_act: "gelu".to_owned(),
            layer_norm_eps: 1e-12,
        }
    }
}

impl ModelConfig for BertConfig {
    const TYPE: &str = "bert";
    const FIXED: &[[&str; 2]] = &[
        ["position_embedding_type", r#""absolute""#],
        ["is_decoder", "false"],
        ["is_causal", "false"],
        ["add_cross_attention", "false"],
    ];

    fn check(&self) -> Result<()> {
        self.block().map(drop)
    }
}

impl BertConfig {
    pub(super) fn block(&self) -> Result<EncoderBlockConfig> {
        let (width, heads) = (self.hidden_size, self.num_attention_heads);
        check_sizes(&[
            ("vocab_size", self.vocab_size),
            ("max_position_embeddings", self.max_position_embeddings),
            ("type_vocab_size", self.type_vocab_size),
            ("hidden_size", width),
            ("intermediate_size", self.intermediate_size),
        ])?;
        check_depth(self.num_hidden_layers)?;
        check_divides(("num_attention_heads", heads), ("hidden_size", width))?;
        check_head(width / heads)?;
        check_positive("layer_norm_eps", self.layer_norm_eps)?;
        let attention = PackedAttentionConfig::new(width, heads);
        Ok(EncoderBlockConfig::new(attention, self.intermediate_size)
            .with_activation(activation(&self.hidden_act)?)
            .with_epsilon(self.layer_norm_eps))
    }
}
