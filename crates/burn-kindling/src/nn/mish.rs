use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::nn::{Linear, LinearConfig};
use burn::tensor::{Device, Tensor};
use serde::{Deserialize, Serialize};

use super::parameters::{check_linear_sizes, project};
use crate::mish::{DEFAULT_THRESHOLD, named_mish};

const LAYER: &str = "Mish";

/// Configuration of a [`Mish`] layer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct MishConfig {
    /// The width of the input.
    pub d_input: usize,
    /// The width of the output.
    pub d_output: usize,
    /// From here up, the activation is the identity.
    #[serde(with = "kindling_kernels::any_float")]
    pub threshold: f64,
}

super::impl_config!(MishConfig);

impl MishConfig {
    /// Configures a layer with these widths and a threshold of 20.
    ///
    /// ```
    /// # use burn_kindling::nn::MishConfig;
    /// assert_eq!(MishConfig::new(8, 4).threshold, 20.0);
    /// ```
    pub fn new(d_input: usize, d_output: usize) -> Self {
        Self {
            d_input,
            d_output,
            threshold: DEFAULT_THRESHOLD,
        }
    }

    /// Sets [`Self::threshold`].
    ///
    /// ```
    /// # use burn_kindling::nn::MishConfig;
    /// assert_eq!(MishConfig::new(8, 4).with_threshold(5.0).threshold, 5.0);
    /// ```
    pub fn with_threshold(self, threshold: f64) -> Self {
        Self { threshold, ..self }
    }

    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// Panics if the parameters are [too large](crate#limits) for the device.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::nn::MishConfig;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(MishConfig::new(8, 4).init(&device).linear.weight.dims(), [8, 4]);
    /// ```
    #[track_caller]
    pub fn init(&self, device: &Device) -> Mish {
        check_linear_sizes(LAYER, device, [self.d_input, self.d_output], 1);
        Mish {
            linear: LinearConfig::new(self.d_input, self.d_output).init(device),
            threshold: self.threshold,
        }
    }
}

/// A linear layer followed by [`mish`](crate::mish()). It is a smooth alternative to
/// [`Maxout`](super::Maxout).
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct Mish {
    /// The linear layer.
    pub linear: Linear,
    threshold: f64,
}

impl Mish {
    /// Maps `x`, of shape `[..., d_input]`, to shape `[..., d_output]`.
    ///
    /// # Panics
    ///
    /// Panics if the width, type or device of `x` does not match the layer, or if the threshold is
    /// NaN.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::module::Param;
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::nn::MishConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let mut layer = MishConfig::new(2, 1).init(&device);
    /// layer.linear.weight = Param::from_tensor(Tensor::from_floats([[1.0], [-1.0]], &device));
    /// layer.linear.bias = None;
    ///
    /// // The linear layer gives 3 - 2, and mish(1) is 0.8651.
    /// let y = layer.forward(Tensor::<2>::from_floats([[3.0, 2.0]], &device));
    /// assert!((y.into_scalar::<f32>() - 0.8651).abs() < 1e-4);
    /// ```
    #[track_caller]
    pub fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        named_mish(LAYER, project(LAYER, &self.linear, x), self.threshold)
    }
}

impl ModuleDisplay for Mish {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let [d_input, d_output] = self.linear.weight.shape().dims();
        content
            .add("d_input", &d_input)
            .add("d_output", &d_output)
            .add("threshold", &self.threshold)
            .optional()
    }
}
