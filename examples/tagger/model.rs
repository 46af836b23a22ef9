//! The network behind `tagger` and `intent`: embed, encode, pool if asked, classify.

use burn::module::Param;
use burn::nn::{LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::DType;
use burn_kindling::nn::{
    FusedDropout, FusedDropoutConfig, HashEmbed, HashEmbedConfig, Maxout, MaxoutConfig, Pooling,
    SegmentPool, SegmentPoolConfig, WindowEncoder, WindowEncoderConfig,
};
use burn_kindling::{Activation, NormOptions, SegmentsError, activation_norm, linear};
use kindling_support::training::{FromPacked, Network};

use crate::batch::Sequences;
use crate::features::{FEATURE_COUNT, Features};

/// The shape of a [`TextModel`].
#[derive(Config, Debug)]
pub struct TextModelConfig {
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
    #[config(default = "Activation::Maxout { pieces: 3 }")]
    pub activation: Activation,
    /// How a sequence's tokens become one row. With none, each token is classified.
    #[config(default = "Vec::new()")]
    pub pooling: Vec<Pooling>,
}

/// Classifies each token of a ragged batch or, with pooling, each sequence.
#[derive(Module, Debug)]
pub struct TextModel {
    embed: HashEmbed,
    mix: Maxout,
    norm: LayerNorm,
    encoder: WindowEncoder,
    pool: Option<SegmentPool>,
    head: Linear,
    dropout: FusedDropout,
    /// The type of the activations.
    #[module(skip)]
    dtype: DType,
}

impl Network for TextModel {
    type Config = TextModelConfig;
    type Token = Features;
    type Input = Sequences;

    const FROM_PACKED: Option<FromPacked<Sequences>> =
        Some(|features, segments| Sequences { features, segments });

    fn new(config: &TextModelConfig, dropout: f64, device: &Device) -> Self {
        let pool = SegmentPoolConfig::new(config.pooling.clone());
        let head_width = config.width * config.pooling.len().max(1);
        Self {
            embed: HashEmbedConfig::new(config.table_rows, config.feature_width).init(device),
            mix: MaxoutConfig::new(FEATURE_COUNT * config.feature_width, config.width).init(device),
            norm: LayerNormConfig::new(config.width).init(device),
            encoder: WindowEncoderConfig::new(config.width)
                .with_depth(config.depth)
                .with_window(1)
                .with_activation(config.activation)
                .with_dropout(dropout)
                .init(device),
            pool: (!config.pooling.is_empty()).then(|| pool.init(device)),
            head: LinearConfig::new(head_width, config.classes).init(device),
            dropout: FusedDropoutConfig::new(dropout).init(),
            dtype: DType::F32,
        }
    }

    fn in_precision(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    fn upload(sentences: &[&[Features]], device: &Device) -> Result<Sequences, SegmentsError> {
        Sequences::pack(sentences, device)
    }

    fn forward(&self, Sequences { features, segments }: Sequences) -> Tensor<2> {
        // Every later op computes in the type of its input, whatever that of its weights.
        let x = self
            .dropout
            .forward(self.embed.forward_as(features, self.dtype));
        // `norm(mix(x))`, with the bias, the maxout and the norm in one kernel.
        let (mix, norm) = (&self.mix.linear, &self.norm);
        let [bias, gamma, beta] = [present(&mix.bias), norm.gamma.val(), present(&norm.beta)];
        let pieces = bias.dims()[0] / gamma.dims()[0];
        let options = NormOptions::new(Activation::Maxout { pieces });
        let x = activation_norm(
            linear(x, mix.weight.val(), None),
            bias,
            gamma,
            beta,
            None,
            options,
        );
        // Each word sees its neighbours, up to the ends of its own sentence.
        let x = self.encoder.forward(x, &segments);
        let x = match &self.pool {
            Some(pool) => pool.forward(x, &segments),
            None => x,
        };
        let (x, head) = (self.dropout.forward(x), &self.head);
        linear(x, head.weight.val(), Some(present(&head.bias)))
    }

    fn predictions_for(&self, tokens: usize) -> usize {
        if self.pool.is_some() { 1 } else { tokens }
    }
}

fn present(bias: &Option<Param<Tensor<1>>>) -> Tensor<1> {
    bias.as_ref()
        .expect("every layer is built with its bias")
        .val()
}
