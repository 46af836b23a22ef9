//! The gated MLP of a transformer.

use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::nn::Linear;
use burn::tensor::{Device, Tensor};

use super::checkpointing::Checkpointing;
use crate::linear::Fork;
use crate::nn::on_one_line;
use crate::nn::parameters::{check_linear_sizes, linear, project};
use crate::{geglu, geglu_tanh, gelu, gelu_tanh, swiglu, swish};

const LAYER: &str = "GatedMlp";

/// The activation of a [`GatedMlp`] or of an [`EncoderBlock`](super::EncoderBlock).
#[derive(Config, Debug, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum MlpActivation {
    /// `x * sigmoid(x)`, which is also called swish.
    Silu,
    /// GELU, by the error function.
    Gelu,
    /// GELU, by its approximation with tanh.
    GeluTanh,
}

impl MlpActivation {
    pub(super) fn apply(self, x: Tensor<2>) -> Tensor<2> {
        match self {
            Self::Silu => swish(x),
            Self::Gelu => gelu(x),
            Self::GeluTanh => gelu_tanh(x),
        }
    }

    fn gate<const D: usize>(self, gate: Tensor<D>, up: Tensor<D>) -> Tensor<D> {
        match self {
            Self::Silu => swiglu(gate, up),
            Self::Gelu => geglu(gate, up),
            Self::GeluTanh => geglu_tanh(gate, up),
        }
    }
}

/// Configuration of a [`GatedMlp`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct GatedMlpConfig {
    /// The width of the input and of the output.
    pub d_model: usize,
    /// The width of the gate.
    pub d_hidden: usize,
    /// The activation of the gate.
    #[config(default = "MlpActivation::Silu")]
    pub activation: MlpActivation,
    /// Whether the three linear layers have a bias.
    #[config(default = false)]
    pub bias: bool,
}

impl GatedMlpConfig {
    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// Panics if the parameters are [too large](crate#limits) for the device.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::nn::GatedMlpConfig;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(GatedMlpConfig::new(8, 20).init(&device).down.weight.dims(), [20, 8]);
    /// ```
    #[track_caller]
    pub fn init(&self, device: &Device) -> GatedMlp {
        self.named_init(LAYER, 1, device)
    }

    /// Checks that the device has room for `copies` of the layer.
    #[track_caller]
    pub(super) fn named_init(&self, layer: &str, copies: usize, device: &Device) -> GatedMlp {
        let (outer, inner) = (self.d_model, self.d_hidden);
        check_linear_sizes(layer, device, [outer, inner], copies.saturating_mul(3));
        let linear = |inputs, outputs| linear(inputs, outputs, self.bias, device);
        GatedMlp {
            gate: linear(outer, inner),
            up: linear(outer, inner),
            down: linear(inner, outer),
            activation: self.activation,
        }
    }
}

/// The MLP `down(activation(gate(x)) * up(x))`, which with its default activation is SwiGLU.
///
/// The parameters may stay f32 beside an f16 or bf16 input.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct GatedMlp {
    /// The linear layer whose result goes through the activation.
    pub gate: Linear,
    /// The linear layer whose result is gated.
    pub up: Linear,
    /// The linear layer that maps their product to the result.
    pub down: Linear,
    #[module(skip)]
    activation: MlpActivation,
}

impl GatedMlp {
    /// Maps each row of `x`, of shape `[..., d_model]`, to a row of the same width.
    ///
    /// # Panics
    ///
    /// Panics if the width, type or device of `x` does not match the layer.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::module::Param;
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::nn::GatedMlpConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let mut mlp = GatedMlpConfig::new(1, 1).init(&device);
    /// let weight = |value| Param::from_tensor(Tensor::<2>::full([1, 1], value, &device));
    /// (mlp.gate.weight, mlp.up.weight, mlp.down.weight) = (weight(1.0), weight(2.0), weight(5.0));
    /// // The silu of 1 is 0.7311.
    /// let y: f32 = mlp.forward(Tensor::<2>::ones([1, 1], &device)).into_scalar();
    /// assert!((y - 7.311).abs() < 1e-3);
    /// ```
    #[track_caller]
    pub fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        self.named_forward(LAYER, x)
    }

    #[track_caller]
    pub(super) fn named_forward<const D: usize>(&self, layer: &str, x: Tensor<D>) -> Tensor<D> {
        let mut x = Fork::new(x);
        let [gate, up] = [
            project(layer, &self.gate, &mut x),
            project(layer, &self.up, &mut x),
        ];
        drop(x);
        let checkpointing = Checkpointing::around(&gate);
        let [gate, up] = [gate, up].map(|input| checkpointing.enter(input));
        let hidden = checkpointing.leave(self.activation.gate(gate, up));
        project(layer, &self.down, hidden)
    }
}

impl ModuleDisplay for GatedMlp {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let [d_model, d_hidden] = self.gate.weight.shape().dims();
        content
            .add("d_model", &d_model)
            .add("d_hidden", &d_hidden)
            .add_debug_attribute("activation", &self.activation)
            .optional()
    }
}
