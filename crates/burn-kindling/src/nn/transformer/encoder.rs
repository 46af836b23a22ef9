//! The block of a transformer encoder.

use burn::config::Config;
use burn::module::Module;
use burn::nn::{LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn::tensor::{Device, Tensor};

use super::attention::Context;
use super::{MlpActivation, PackedAttention, PackedAttentionConfig, check_input, check_positive};
use crate::Segments;
use crate::dropout::check_probability;
use crate::nn::parameters::{check_linear_sizes, floats, project};
use crate::nn::{FusedDropout, FusedDropoutConfig};
use crate::norm::{named_add_layer_norm, named_layer_norm};

const LAYER: &str = "EncoderBlock";

/// Configuration of an [`EncoderBlock`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct EncoderBlockConfig {
    /// The attention, whose `d_model` is the block's width.
    pub attention: PackedAttentionConfig,
    /// The width within the MLP.
    pub d_hidden: usize,
    /// The activation of the MLP.
    #[config(default = "MlpActivation::Gelu")]
    pub activation: MlpActivation,
    /// Whether each norm comes before its branch, and not after the residual addition.
    #[config(default = false)]
    pub norm_first: bool,
    /// What the norms add to the variance.
    #[config(default = 1e-5)]
    pub epsilon: f64,
    /// The probability of dropping each value of a branch's result while training.
    #[config(default = 0.0)]
    pub dropout: f64,
}

impl EncoderBlockConfig {
    /// Builds the block. [`EncoderBlock`] has an example.
    ///
    /// # Panics
    ///
    /// Panics if `epsilon` is not above 0, if `dropout` is not at least 0 and below 1, or if the
    /// parameters are [too large](crate#limits) for the device. It also panics where
    /// [`PackedAttentionConfig::init`] would.
    #[track_caller]
    pub fn init(&self, device: &Device) -> EncoderBlock {
        let (outer, inner) = (self.attention.d_model, self.d_hidden);
        check_positive(LAYER, "epsilon", self.epsilon);
        check_probability(LAYER, "dropout", self.dropout);
        check_linear_sizes(LAYER, device, [outer, inner], 2);
        let norm = LayerNormConfig::new(outer).with_epsilon(self.epsilon);
        EncoderBlock {
            attention: self.attention.named_init(LAYER, 1, device),
            up: LinearConfig::new(outer, inner).init(device),
            down: LinearConfig::new(inner, outer).init(device),
            attention_norm: norm.init(device),
            mlp_norm: norm.init(device),
            dropout: FusedDropoutConfig::new(self.dropout).init(),
            activation: self.activation,
            norm_first: self.norm_first,
            epsilon: self.epsilon,
        }
    }
}

/// A block of a transformer encoder, as BERT has them.
///
/// It has two branches, the attention and then the MLP `down(activation(up(x)))`. Each turns `x`
/// into `norm(x + dropout(branch(x)))`, or with `norm_first` into `x + dropout(branch(norm(x)))`.
/// The parameters may stay f32 beside an f16 or bf16 input.
///
/// # Examples
///
/// ```
/// use burn::tensor::{Distribution, Tensor};
/// use burn_kindling::Segments;
/// use burn_kindling::nn::{EncoderBlockConfig, PackedAttentionConfig};
///
/// # let device = burn::tensor::Device::flex();
/// let block = EncoderBlockConfig::new(PackedAttentionConfig::new(8, 2), 32).init(&device);
/// let x = Tensor::<2>::random([5, 8], Distribution::Default, &device);
/// let together = block.forward(x.clone(), &Segments::from_lengths(&[2, 3], &device)?);
///
/// // The first sequence gives the same result without the second beside it.
/// let alone = block.forward(x.narrow(0, 0, 2), &Segments::single(2, &device));
/// assert!(alone.all_close(together.narrow(0, 0, 2), None, Some(1e-4)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Module, Debug)]
pub struct EncoderBlock {
    /// The attention.
    pub attention: PackedAttention,
    /// The MLP's first linear layer.
    pub up: Linear,
    /// The MLP's second linear layer.
    pub down: Linear,
    /// The norms are private, because only their parameters are used: Burn hides their epsilon.
    attention_norm: LayerNorm,
    mlp_norm: LayerNorm,
    dropout: FusedDropout,
    #[module(skip)]
    activation: MlpActivation,
    norm_first: bool,
    epsilon: f64,
}

impl EncoderBlock {
    /// Maps `x`, of shape `[rows, d_model]`, to a tensor of the same shape.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`PackedAttention::forward`].
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        check_input(LAYER, &x, &self.attention_norm.gamma);
        if self.norm_first {
            let norm = &self.attention_norm;
            let bias = norm.beta.as_ref().map(floats);
            let normed =
                named_layer_norm(LAYER, x.clone(), floats(&norm.gamma), bias, self.epsilon);
            let (normed, x) = self.add_norm(self.attend(normed, segments), x, &self.mlp_norm);
            x + self.mlp(normed)
        } else {
            let (x, _) = self.add_norm(self.attend(x.clone(), segments), x, &self.attention_norm);
            self.add_norm(self.mlp(x.clone()), x, &self.mlp_norm).0
        }
    }

    #[track_caller]
    fn attend(&self, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        let context = &mut Context::Packed(segments);
        self.dropout
            .forward(self.attention.named_forward(LAYER, x, context))
    }

    #[track_caller]
    fn mlp(&self, x: Tensor<2>) -> Tensor<2> {
        let hidden = self.activation.apply(project(LAYER, &self.up, x));
        self.dropout.forward(project(LAYER, &self.down, hidden))
    }

    /// The norm of the sum, and the sum.
    #[track_caller]
    fn add_norm(
        &self,
        update: Tensor<2>,
        x: Tensor<2>,
        norm: &LayerNorm,
    ) -> (Tensor<2>, Tensor<2>) {
        let bias = norm.beta.as_ref().map(floats);
        named_add_layer_norm(LAYER, update, x, floats(&norm.gamma), bias, self.epsilon)
    }
}
