use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay, Param};
use burn::nn::{BatchNorm, Initializer};
use burn::tensor::{Device, Tensor};

use super::floats;
use crate::{scale, scale_bias};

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
    /// ```
    /// # use burn_kindling::nn::ScaleBiasConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let layer = ScaleBiasConfig::new(2).with_bias(false).init(&device);
    /// assert_eq!(layer.weight.val().into_data().to_vec::<f32>()?, [1.0, 1.0]);
    /// assert!(layer.bias.is_none());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn init(&self, device: &Device) -> ScaleBias {
        ScaleBias {
            weight: Initializer::Ones.init([self.channels], device),
            bias: self
                .bias
                .then(|| Initializer::Zeros.init([self.channels], device)),
            dim: self.dim,
        }
    }
}

/// A learnt scale and bias for each channel: [`scale_bias`] as a layer.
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
    /// The layer that computes what `norm` does in inference, from its running statistics.
    /// `ScaleBiasConfig::new(channels)` gives one that its saved form loads into.
    ///
    /// ```
    /// # use burn_kindling::nn::ScaleBias;
    /// # use burn::tensor::Tensor;
    /// # let device = burn::tensor::Device::flex();
    /// let norm = burn::nn::BatchNormConfig::new(3).init(&device);
    /// let x = Tensor::<4>::ones([1, 3, 2, 2], &device);
    /// let folded = ScaleBias::from_batch_norm(&norm).forward(x.clone());
    /// assert!(folded.all_close(norm.forward(x), Some(1e-6), None));
    /// ```
    pub fn from_batch_norm(norm: &BatchNorm) -> Self {
        let weight = norm.gamma.val() / (norm.running_var.value_sync() + norm.epsilon).sqrt();
        let bias = norm.beta.val() - norm.running_mean.value_sync() * weight.clone();
        Self {
            weight: Param::from_tensor(weight.detach()),
            bias: Some(Param::from_tensor(bias.detach())),
            dim: 1,
        }
    }

    /// Scales and shifts `x`, which keeps its shape.
    ///
    /// ```
    /// # use burn::module::Param;
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::nn::ScaleBiasConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let mut layer = ScaleBiasConfig::new(2).init(&device);
    /// layer.weight = Param::from_tensor(Tensor::from_floats([10.0, 100.0], &device));
    /// let scaled = layer.forward(Tensor::<2>::from_floats([[1.0, 2.0]], &device));
    /// assert_eq!(scaled.into_data().to_vec::<f32>()?, [10.0, 200.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        match &self.bias {
            Some(bias) => scale_bias(x, floats(&self.weight), floats(bias), self.dim),
            None => scale(x, floats(&self.weight), self.dim),
        }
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
