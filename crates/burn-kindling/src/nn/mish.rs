use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::nn::{Linear, LinearConfig};
use burn::tensor::{Device, Tensor};
use serde::{Deserialize, Serialize};

use super::project;
use crate::mish::DEFAULT_THRESHOLD;
use crate::mish_with_threshold;

/// Configuration of a [`Mish`] layer.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    pub fn new(d_input: usize, d_output: usize) -> Self {
        Self {
            d_input,
            d_output,
            threshold: DEFAULT_THRESHOLD,
        }
    }

    /// Sets [`Self::threshold`].
    pub fn with_threshold(self, threshold: f64) -> Self {
        Self { threshold, ..self }
    }

    /// Builds the layer.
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
    #[track_caller]
    pub fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        mish_with_threshold(project(&self.linear, x), self.threshold)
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
