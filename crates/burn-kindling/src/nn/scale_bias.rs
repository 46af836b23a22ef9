use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay, Param};
use burn::nn::{BatchNorm, Initializer};
use burn::tensor::{Device, Tensor};

use super::parameters::{check_sizes, check_type, floats};
use crate::check::{require, types};
use crate::elementwise::named_scale_bias;

const LAYER: &str = "ScaleBias";

/// Configuration of a [`ScaleBias`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct ScaleBiasConfig {
    /// The number of channels.
    pub channels: usize,
    /// The dim that the channels run along. A negative one counts from the last.
    #[config(default = 1)]
    pub dim: isize,
    /// Whether there is a bias.
    #[config(default = true)]
    pub bias: bool,
}

impl ScaleBiasConfig {
    /// Builds the layer, which starts out as the identity.
    ///
    /// # Panics
    ///
    /// Panics if the parameters are [too large](crate#limits) for the device.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::nn::ScaleBiasConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let layer = ScaleBiasConfig::new(2).with_bias(false).init(&device);
    /// assert_eq!(layer.weight.val().into_data().try_to_vec::<f32>()?, [1.0, 1.0]);
    /// assert!(layer.bias.is_none());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn init(&self, device: &Device) -> ScaleBias {
        check_sizes(
            LAYER,
            device,
            &[&[self.channels]],
            1 + usize::from(self.bias),
        );
        ScaleBias {
            weight: Initializer::Ones.init([self.channels], device),
            bias: self
                .bias
                .then(|| Initializer::Zeros.init([self.channels], device)),
            dim: self.dim,
        }
    }
}

/// A layer that learns a scale and a bias for each channel, and applies them with
/// [`scale_bias`](crate::scale_bias).
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct ScaleBias {
    /// The scale, `[channels]`.
    pub weight: Param<Tensor<1>>,
    /// The bias, `[channels]`.
    pub bias: Option<Param<Tensor<1>>>,
    #[module(skip)]
    dim: isize,
}

impl ScaleBias {
    /// Folds a trained batch norm into one scale and one bias for each channel, using its running
    /// statistics. The layer then computes what `norm` does in inference.
    ///
    /// To load such a layer after saving it, build one with `ScaleBiasConfig::new(channels)`.
    ///
    /// ```
    /// # use burn::module::RunningState;
    /// # use burn::nn::BatchNormConfig;
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::nn::ScaleBias;
    /// # let device = burn::tensor::Device::flex();
    /// let mut norm = BatchNormConfig::new(1).with_epsilon(1.0).init(&device);
    /// norm.running_mean = RunningState::new(Tensor::from_floats([10.0], &device));
    /// norm.running_var = RunningState::new(Tensor::from_floats([3.0], &device));
    ///
    /// // The layer computes (x - 10) / sqrt(3 + 1).
    /// let layer = ScaleBias::from_batch_norm(&norm);
    /// let y = layer.forward(Tensor::<2>::from_floats([[10.0], [16.0]], &device));
    /// assert_eq!(y.into_data().try_to_vec::<f32>()?, [0.0, 3.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn from_batch_norm(norm: &BatchNorm) -> Self {
        let gamma = floats(&norm.gamma);
        require(LAYER, types::computable(&gamma.device(), gamma.dtype()));
        let weight = gamma / (norm.running_var.value_sync() + norm.epsilon).sqrt();
        let bias = norm.beta.val() - norm.running_mean.value_sync() * weight.clone();
        Self {
            weight: Param::from_tensor(weight.detach()),
            bias: Some(Param::from_tensor(bias.detach())),
            dim: 1,
        }
    }

    /// Scales and shifts each channel of `x`, which keeps its shape and type. A layer in f32 also
    /// takes an f16 or bf16 `x`.
    ///
    /// # Panics
    ///
    /// Panics if `x` lacks the configured dim or has another number of channels along it, or if its
    /// type or device does not match the layer.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::module::Param;
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::nn::ScaleBiasConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let mut layer = ScaleBiasConfig::new(2).init(&device);
    /// layer.weight = Param::from_tensor(Tensor::from_floats([10.0, 100.0], &device));
    /// let scaled = layer.forward(Tensor::<2>::from_floats([[1.0, 2.0]], &device));
    /// assert_eq!(scaled.into_data().try_to_vec::<f32>()?, [10.0, 200.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        let (weight, bias) = (floats(&self.weight), self.bias.as_ref().map(floats));
        check_type(LAYER, &x, &weight);
        named_scale_bias(LAYER, x, weight, bias, self.dim)
    }
}

impl ModuleDisplay for ScaleBias {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let [channels] = self.weight.shape().dims();
        content
            .add("channels", &channels)
            .add_debug_attribute("dim", &self.dim)
            .add("bias", &self.bias.is_some())
            .optional()
    }
}
