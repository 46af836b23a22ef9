//! The tagger in stock Burn, with the same parameters under the same names.
//!
//! Each op is the version that trains fastest in the op benchmark. Lookups are `gather`, whose
//! gradient is parallel; that of `select` and `Embedding` is serial.

use burn::module::Param;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::{
    Dropout, DropoutConfig, Embedding, EmbeddingConfig, LayerNorm, LayerNormConfig, Linear,
    LinearConfig,
};
use burn::prelude::*;
use burn::tensor::DType;
use burn_kindling::nn::HashEmbedConfig;
use kindling_support::training::Batch;
use tagger::features::FEATURE_COUNT;
use tagger::{TextModel, TextModelConfig};

use super::super::recipe::RECIPE;
use super::super::split_k::Projection;
use super::super::trainer::Model;

const PIECES: usize = 3;
/// A word and its two neighbours.
const SLOTS: usize = 3;

/// A batch with every index and mask made ahead, the hashing included.
pub struct StockBatch {
    /// `[words * features, hashes]`: the table rows that each id sums.
    pub rows: Tensor<2, Int>,
    /// `[words * SLOTS, 1]`: the word in each slot of each window.
    pub sources: Tensor<2, Int>,
    /// `[words * SLOTS, 1]`: whether that slot is outside the sentence.
    pub outside: Tensor<2, Bool>,
    pub targets: Tensor<1, Int>,
}

impl StockBatch {
    /// `batch` is on the host. If `projection` needs more words, its first few are repeated as a
    /// last sentence, which has no targets.
    pub fn new(
        batch: &Batch<TextModel>,
        config: &TextModelConfig,
        projection: Projection,
        device: &Device,
    ) -> Self {
        let (mut ids, segments) = (batch.sequences.features.clone(), &batch.sequences.segments);
        let padding = projection.padded(segments.rows()) - segments.rows();
        if padding > 0 {
            ids = Tensor::cat(vec![ids.clone(), ids.narrow(0, 0, padding)], 0);
        }
        let hasher = HashEmbedConfig::new(config.table_rows, 1).init(&ids.device());
        let rows = hasher.rows_of(ids).flatten::<2>(0, 1);

        let (mut sources, mut outside, mut start) = (Vec::new(), Vec::new(), 0);
        for &length in segments.lengths().iter().chain([&padding]) {
            let sentence = start..start + length as i32;
            for word in sentence.clone() {
                for source in word - 1..=word + 1 {
                    let inside = sentence.contains(&source);
                    // Any word would do when masked, but one for all would jam the gradient's adds.
                    sources.push(if inside { source } else { word });
                    outside.push(!inside);
                }
            }
            start = sentence.end;
        }
        // Uploaded flat, because on CUDA Burn pads narrow rows.
        let [bags, hashes] = rows.dims();
        let rows = Tensor::<1, Int>::from_data(rows.flatten::<1>(0, 1).into_data(), device);
        Self {
            rows: rows.reshape([bags, hashes]),
            sources: Tensor::<1, Int>::from_data(sources.as_slice(), device).unsqueeze_dim(1),
            outside: Tensor::<1, Bool>::from_data(outside.as_slice(), device).unsqueeze_dim(1),
            targets: Tensor::from_data(batch.targets.to_data(), device),
        }
    }

    fn embedded(&self, table: &Param<Tensor<2>>) -> Tensor<2> {
        let ([bags, hashes], [_, width]) = (self.rows.dims(), table.shape().dims());
        let rows = self.rows.clone().reshape([bags * hashes, 1]);
        let vectors = table.val().gather(0, rows.expand([bags * hashes, width]));
        let sums = vectors.reshape([bags, hashes, width]).sum_dim(1);
        sums.reshape([bags / FEATURE_COUNT, FEATURE_COUNT * width])
    }

    fn windows(&self, x: Tensor<2>) -> Tensor<2> {
        let [words, width] = x.dims();
        let shape = [words * SLOTS, width];
        x.gather(0, self.sources.clone().expand(shape))
            .mask_fill(self.outside.clone().expand(shape), 0)
            .reshape([words, SLOTS * width])
    }
}

#[derive(Module, Debug)]
pub struct StockTagger {
    embed: Embedding,
    mix: Mix,
    norm: LayerNorm,
    encoder: Encoder,
    head: Linear,
    dropout: Dropout,
    #[module(skip)]
    projection: Projection,
    /// The type of the activations. The norms and the loss compute in f32.
    #[module(skip)]
    dtype: DType,
}

#[derive(Module, Debug)]
struct Mix {
    linear: Linear,
}

#[derive(Module, Debug)]
struct Encoder {
    blocks: Vec<Block>,
}

#[derive(Module, Debug)]
struct Block {
    linear: Linear,
    norm: LayerNorm,
}

impl StockTagger {
    pub fn new(
        config: &TextModelConfig,
        projection: Projection,
        dropout: f64,
        dtype: DType,
        device: &Device,
    ) -> Self {
        let to_pieces = |from| LinearConfig::new(from, PIECES * config.width).init(device);
        let norm = || LayerNormConfig::new(config.width).init(device);
        let block = |_| Block {
            linear: to_pieces(SLOTS * config.width),
            norm: norm(),
        };
        Self {
            embed: EmbeddingConfig::new(config.table_rows, config.feature_width).init(device),
            mix: Mix {
                linear: to_pieces(FEATURE_COUNT * config.feature_width),
            },
            norm: norm(),
            encoder: Encoder {
                blocks: (0..config.depth).map(block).collect(),
            },
            head: LinearConfig::new(config.width, config.classes).init(device),
            dropout: DropoutConfig::new(dropout).init(),
            projection,
            dtype,
        }
    }
}

impl Model for StockTagger {
    type Batch = StockBatch;

    fn loss(&self, batch: &StockBatch) -> Tensor<1> {
        let linear = |layer, x| self.projection.apply(layer, x);
        let norm =
            |layer: &LayerNorm, x: Tensor<2>| layer.forward(x.cast(DType::F32)).cast(self.dtype);
        let x = self
            .dropout
            .forward(batch.embedded(&self.embed.weight).cast(self.dtype));
        let mut x = norm(&self.norm, maxout(linear(&self.mix.linear, x)));
        for block in &self.encoder.blocks {
            let update = maxout(linear(&block.linear, batch.windows(x.clone())));
            x = x + self.dropout.forward(norm(&block.norm, update));
        }
        let mut logits = linear(&self.head, self.dropout.forward(x));
        let [words] = batch.targets.dims();
        if logits.dims()[0] > words {
            logits = logits.narrow(0, 0, words);
        }
        CrossEntropyLossConfig::new()
            .with_smoothing(RECIPE.label_smoothing)
            .init(&logits.device())
            .forward(logits.cast(DType::F32), batch.targets.clone())
    }
}

fn maxout(x: Tensor<2>) -> Tensor<2> {
    let [words, wide] = x.dims();
    let grouped = x.reshape([words, wide / PIECES, PIECES]);
    grouped.max_dim(2).reshape([words, wide / PIECES])
}
