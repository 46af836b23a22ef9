//! Llama, and the models that share its architecture, such as SmolLM2.

mod config;
mod export;
mod rotary;

use std::slice;

use anyhow::{Context, Result, ensure};
use burn::nn::{Initializer, Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::DType;
use burn_kindling::nn::{Decoder, EmbeddingBag, EmbeddingBagConfig, KvCache};
use burn_kindling::{BagMode, Ids, Segments};
use serde_json::{Map, Value};

pub use self::config::LlamaConfig;
pub use self::export::Export;
use super::ModelConfig;
use crate::hub::{CONFIG_FILE, ModelFolder, Names, Weights};
use crate::training::language::LanguageModel;

/// Where `LlamaForCausalLM` has each layer of a [`Llama`].
#[rustfmt::skip]
pub const NAMES: Names = Names(&[
    ["embed",                             "model.embed_tokens"],
    ["decoder.blocks.#.attention_norm",   "model.layers.#.input_layernorm"],
    ["decoder.blocks.#.attention.query",  "model.layers.#.self_attn.q_proj"],
    ["decoder.blocks.#.attention.key",    "model.layers.#.self_attn.k_proj"],
    ["decoder.blocks.#.attention.value",  "model.layers.#.self_attn.v_proj"],
    ["decoder.blocks.#.attention.output", "model.layers.#.self_attn.o_proj"],
    ["decoder.blocks.#.mlp_norm",         "model.layers.#.post_attention_layernorm"],
    ["decoder.blocks.#.mlp.gate",         "model.layers.#.mlp.gate_proj"],
    ["decoder.blocks.#.mlp.up",           "model.layers.#.mlp.up_proj"],
    ["decoder.blocks.#.mlp.down",         "model.layers.#.mlp.down_proj"],
    ["decoder.norm",                      "model.norm"],
    ["head",                              "lm_head"],
]);

/// An embedding, a [`Decoder`] and a linear head. Its parameters are f32 in any precision.
#[derive(Module, Debug)]
pub struct Llama {
    embed: EmbeddingBag,
    decoder: Decoder,
    /// Without one, the embedding's table is the head too.
    head: Option<Linear>,
    #[module(skip)]
    dtype: DType,
}

impl LlamaConfig {
    /// Reads a model's `config.json`.
    pub fn read(folder: &ModelFolder) -> Result<Self> {
        ModelConfig::read(folder)
    }

    /// Reads the contents of a `config.json`.
    pub fn parse(json: Map<String, Value>) -> Result<Self> {
        ModelConfig::parse(json)
    }

    /// The tokens that end a text. The first is the one that ends a document in training.
    pub fn end_tokens(&self, folder: &ModelFolder) -> Result<Vec<u32>> {
        for file in ["generation_config.json", CONFIG_FILE] {
            let stated = folder.json_or_default::<Value>(file)?["eos_token_id"].take();
            let tokens = match &stated {
                Value::Null => continue,
                Value::Array(tokens) => tokens.as_slice(),
                token => slice::from_ref(token),
            };
            let known = |token: &Value| token.as_u64().filter(|&id| id < self.vocab_size as u64);
            let tokens = tokens.iter().map(|token| Some(known(token)? as u32));
            return tokens.collect::<Option<_>>().with_context(|| {
                let shown = folder.show(file);
                format!("cannot run {shown}: `eos_token_id` is {stated}, which the model lacks")
            });
        }
        Ok(Vec::new())
    }

    /// A model with random weights that computes in `dtype`, and that drops this share of its
    /// attention weights while it trains.
    pub fn init(&self, dtype: DType, dropout: f64, device: &Device) -> Result<Llama> {
        let (vocabulary, width) = (self.vocab_size, self.hidden_size);
        let embed = EmbeddingBagConfig::new(vocabulary, width)
            .with_mode(BagMode::Sum)
            .with_initializer(Initializer::Normal {
                mean: 0.0,
                std: 0.02,
            });
        let head = LinearConfig::new(width, vocabulary).with_bias(false);
        Ok(Llama {
            decoder: self.decoder(dropout)?.init(device),
            embed: embed.init(device),
            head: (!self.tie_word_embeddings).then(|| head.init(device)),
            dtype,
        })
    }
}

impl Llama {
    /// The model with these weights.
    pub fn load(self, mut weights: Weights) -> Result<Self> {
        let tensors = &mut weights.tensors;
        // Old files hold the rotary frequencies, which follow from the config.
        tensors.retain(|name, _| !name.ends_with("rotary_emb.inv_freq"));
        if self.head.is_none()
            && let Some(head) = tensors.remove("lm_head.weight")
        {
            // A file may hold a tied table under either of its names, or under both.
            let table = tensors.entry("model.embed_tokens.weight".into());
            let table = table.or_insert_with(|| head.clone());
            ensure!(
                *head.to_bytes()? == *table.to_bytes()?,
                "`tie_word_embeddings` is true, but `lm_head.weight` differs from the embedding"
            );
        }
        weights.load(self, NAMES)
    }

    fn embed(&self, tokens: &Ids) -> Tensor<2> {
        self.embed.forward_as(tokens, 1, self.dtype)
    }
}

impl LanguageModel for Llama {
    type State = KvCache;

    fn head(&self) -> Tensor<2> {
        match &self.head {
            Some(head) => head.weight.val(),
            None => self.embed.weight.val().transpose(),
        }
    }

    fn forward(&self, tokens: &Ids, segments: &Segments) -> Tensor<2> {
        self.decoder.forward(self.embed(tokens), segments)
    }

    fn start(&self) -> KvCache {
        KvCache::new(1)
    }

    fn forward_after(&self, tokens: &Ids, cache: &mut KvCache) -> Tensor<2> {
        cache.advance(&Segments::single(tokens.len(), &tokens.device()));
        self.decoder.forward_cached(self.embed(tokens), cache)
    }
}
