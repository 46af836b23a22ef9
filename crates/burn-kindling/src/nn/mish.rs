use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::nn::{Linear, LinearConfig};
use burn::tensor::{Device, Tensor};
use serde::{Deserialize, Serialize};

use super::project;
use crate::mish::DEFAULT_THRESHOLD;
use crate::mish_with_threshold;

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
    /// With a threshold of 20.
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
    /// ```
    /// # use burn_kindling::nn::MishConfig;
    /// # let device = burn::tensor::Device::flex();
    /// assert_eq!(MishConfig::new(8, 4).init(&device).linear.weight.dims(), [8, 4]);
    /// ```
    pub fn init(&self, device: &Device) -> Mish {
        Mish {
            linear: LinearConfig::new(self.d_input, self.d_output).init(device),
            threshold: self.threshold,
        }
    }
}

/// A linear layer followed by [`mish`](crate::mish): the smooth counterpart of [`Maxout`](super::Maxout).
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct Mish {
    /// The linear layer.
    pub linear: Linear,
    threshold: f64,
}

impl Mish {
    /// `[..., d_input]` to `[..., d_output]`.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::nn::MishConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let layer = MishConfig::new(8, 4).init(&device);
    /// assert_eq!(layer.forward(Tensor::<3>::ones([2, 5, 8], &device)).dims(), [2, 5, 4]);
    /// ```
    #[track_caller]
    pub fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        mish_with_threshold(project("Mish", &self.linear, x), self.threshold)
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
