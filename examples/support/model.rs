//! The network behind every example: embed, encode, pool if asked, classify.

use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::{Dropout, DropoutConfig, LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn::prelude::*;
use burn::train::{ClassificationOutput, InferenceStep, TrainOutput, TrainStep};
use burn_kindling::nn::{
    HashEmbed, HashEmbedConfig, Maxout, MaxoutConfig, Pooling, SegmentPool, SegmentPoolConfig,
    WindowActivation, WindowEncoder, WindowEncoderConfig,
};

use crate::batch::{Batch, Sequences};
use crate::features::FEATURE_COUNT;

const LABEL_SMOOTHING: f32 = 0.1;

/// The shape of a [`Classifier`].
#[derive(Config, Debug)]
pub struct ClassifierConfig {
    /// How many classes there are to choose from.
    pub classes: usize,
    /// Rows of the embedding table.
    #[config(default = 16384)]
    pub table_rows: usize,
    /// Width of one feature's embedding.
    #[config(default = 64)]
    pub feature_width: usize,
    /// Width of a token in the encoder.
    #[config(default = 96)]
    pub width: usize,
    /// Encoder blocks. Each lets a token see one token further on either side.
    #[config(default = 4)]
    pub depth: usize,
    /// The encoder's activation.
    #[config(default = "WindowActivation::Maxout { pieces: 3 }")]
    pub activation: WindowActivation,
    /// How a sequence's tokens become one row. With none, each token is classified.
    #[config(default = "Vec::new()")]
    pub pooling: Vec<Pooling>,
}

impl ClassifierConfig {
    /// A model with random weights, which applies `dropout` while it trains.
    pub fn init(&self, dropout: f64, device: &Device) -> Classifier {
        let pool = SegmentPoolConfig::new(self.pooling.clone());
        let head_width = self.width * self.pooling.len().max(1);
        Classifier {
            embed: HashEmbedConfig::new(self.table_rows, self.feature_width).init(device),
            mix: MaxoutConfig::new(FEATURE_COUNT * self.feature_width, self.width).init(device),
            norm: LayerNormConfig::new(self.width).init(device),
            encoder: WindowEncoderConfig::new(self.width)
                .with_depth(self.depth)
                .with_window(1)
                .with_activation(self.activation)
                .with_dropout(dropout)
                .init(device),
            pool: (!self.pooling.is_empty()).then(|| pool.init()),
            head: LinearConfig::new(head_width, self.classes).init(device),
            dropout: DropoutConfig::new(dropout).init(),
        }
    }
}

/// Classifies each token of a ragged batch or, with pooling, each sequence.
#[derive(Module, Debug)]
pub struct Classifier {
    embed: HashEmbed,
    mix: Maxout,
    norm: LayerNorm,
    encoder: WindowEncoder,
    pool: Option<SegmentPool>,
    head: Linear,
    dropout: Dropout,
}

impl Classifier {
    /// The logits: `[tokens, classes]`, or with pooling `[sequences, classes]`.
    pub fn forward(&self, sequences: Sequences) -> Tensor<2> {
        let Sequences { features, segments } = sequences;
        let x = self.dropout.forward(self.embed.forward(features));
        let x = self.norm.forward(self.mix.forward(x));
        let x = self.encoder.forward(x, &segments);
        let x = match &self.pool {
            Some(pool) => pool.forward(x, &segments),
            None => x,
        };
        self.head.forward(self.dropout.forward(x))
    }

    /// How many rows of logits a sequence of this many tokens gets.
    pub fn predictions_for(&self, tokens: usize) -> usize {
        if self.pool.is_some() { 1 } else { tokens }
    }

    fn score(&self, batch: Batch) -> ClassificationOutput {
        let logits = self.forward(batch.sequences);
        let loss = CrossEntropyLossConfig::new()
            .with_smoothing(Some(LABEL_SMOOTHING))
            .init(&logits.device())
            .forward(logits.clone(), batch.targets.clone());
        ClassificationOutput::new(loss, logits, batch.targets)
    }
}

impl TrainStep for Classifier {
    type Input = Batch;
    type Output = ClassificationOutput;

    fn step(&self, batch: Batch) -> TrainOutput<ClassificationOutput> {
        let output = self.score(batch);
        TrainOutput::new(self, output.loss.backward(), output)
    }
}

impl InferenceStep for Classifier {
    type Input = Batch;
    type Output = ClassificationOutput;

    fn step(&self, batch: Batch) -> ClassificationOutput {
        self.score(batch)
    }
}
