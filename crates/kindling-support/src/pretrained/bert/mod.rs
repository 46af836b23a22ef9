//! BERT, and the sentence encoders that are built on it, such as all-MiniLM-L6-v2.

mod config;
mod sentence;

use anyhow::Result;
use burn::nn::{LayerNorm, LayerNormConfig};
use burn::prelude::*;
use burn::tensor::DType;
use burn_kindling::nn::{EmbeddingBag, EmbeddingBagConfig, EncoderBlock};
use burn_kindling::{BagMode, Ids, Segments, add_layer_norm};

pub use self::config::BertConfig;
pub use self::sentence::SentenceConfig;
use super::ModelConfig;
use crate::hub::{ModelFolder, Names, Weights};

/// Where `BertModel` has each layer of a [`Bert`].
#[rustfmt::skip]
pub const NAMES: Names = Names(&[
    ["words",                     "embeddings.word_embeddings"],
    ["positions",                 "embeddings.position_embeddings"],
    ["types",                     "embeddings.token_type_embeddings"],
    ["norm",                      "embeddings.LayerNorm"],
    ["blocks.#.attention.query",  "encoder.layer.#.attention.self.query"],
    ["blocks.#.attention.key",    "encoder.layer.#.attention.self.key"],
    ["blocks.#.attention.value",  "encoder.layer.#.attention.self.value"],
    ["blocks.#.attention.output", "encoder.layer.#.attention.output.dense"],
    ["blocks.#.attention_norm",   "encoder.layer.#.attention.output.LayerNorm"],
    ["blocks.#.up",               "encoder.layer.#.intermediate.dense"],
    ["blocks.#.down",             "encoder.layer.#.output.dense"],
    ["blocks.#.mlp_norm",         "encoder.layer.#.output.LayerNorm"],
]);

/// Where a model with a head has its BERT.
const BODY: &str = "bert.";
/// The layer that feeds a classifier, and the numbers from 0 that old files hold.
const UNUSED: [&str; 2] = ["pooler.", "embeddings.position_ids"];

/// Three embeddings and a stack of [`EncoderBlock`]s, with no dropout.
#[derive(Module, Debug)]
pub struct Bert {
    words: EmbeddingBag,
    positions: EmbeddingBag,
    types: EmbeddingBag,
    norm: LayerNorm,
    blocks: Vec<EncoderBlock>,
    epsilon: f64,
    #[module(skip)]
    dtype: DType,
}

impl BertConfig {
    /// Reads a model's `config.json`.
    pub fn read(folder: &ModelFolder) -> Result<Self> {
        ModelConfig::read(folder)
    }

    /// A model with random weights that computes in `dtype`.
    pub fn init(&self, dtype: DType, device: &Device) -> Result<Bert> {
        let (block, width) = (self.block()?, self.hidden_size);
        let table = |rows| {
            EmbeddingBagConfig::new(rows, width)
                .with_mode(BagMode::Sum)
                .init(device)
        };
        Ok(Bert {
            words: table(self.vocab_size),
            positions: table(self.max_position_embeddings),
            types: table(self.type_vocab_size),
            norm: LayerNormConfig::new(width).init(device),
            blocks: (0..self.num_hidden_layers)
                .map(|_| block.init(device))
                .collect(),
            epsilon: block.epsilon,
            dtype,
        })
    }
}

impl Bert {
    /// The model with these weights, which may be those of a model with a head.
    pub fn load(self, mut weights: Weights) -> Result<Self> {
        let has_head = weights.tensors.keys().any(|name| name.starts_with(BODY));
        let body = if has_head { BODY } else { "" };
        let tensors = std::mem::take(&mut weights.tensors).into_iter();
        weights.tensors = tensors
            .filter_map(|(name, tensor)| Some((name.strip_prefix(body)?.to_owned(), tensor)))
            .filter(|(name, _)| !UNUSED.iter().any(|start| name.starts_with(start)))
            .collect();
        weights.load(self, NAMES)
    }

    /// A row for each token of `texts`, and where each text lies among the rows.
    pub fn forward(&self, texts: &[Vec<u32>]) -> Result<(Tensor<2>, Segments)> {
        let device = self.words.weight.lazy_device();
        let segments =
            Segments::from_lengths(&Vec::from_iter(texts.iter().map(Vec::len)), &device)?;
        let look_up = |table: &EmbeddingBag, ids: Vec<usize>| -> Result<Tensor<2>> {
            Ok(table.forward(&Ids::from_slice(&ids, table.rows(), &device)?, 1))
        };
        let tokens = texts.iter().flatten().map(|&token| token as usize);
        let positions = texts.iter().flat_map(|text| 0..text.len());
        // A text that is not one of a pair has the first type.
        let words = look_up(&self.words, tokens.collect())? + look_up(&self.types, vec![0])?;
        let positions = look_up(&self.positions, positions.collect())?;

        let (weight, bias) = (
            self.norm.gamma.val(),
            self.norm.beta.as_ref().map(|bias| bias.val()),
        );
        let (x, _) = add_layer_norm(words, positions, weight, bias, self.epsilon);
        let encode = |x, block: &EncoderBlock| block.forward(x, &segments);
        Ok((
            self.blocks.iter().fold(x.cast(self.dtype), encode),
            segments,
        ))
    }
}
