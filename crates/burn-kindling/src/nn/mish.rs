use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::nn::{Linear, LinearConfig};
use burn::tensor::{Device, Tensor};

use super::project;
use crate::mish_with_threshold;

/// Configuration of a [`Mish`] layer.
#[derive(Config, Debug)]
pub struct MishConfig {
    /// The width of the input.
    pub d_input: usize,
    /// The width of the output.
    pub d_output: usize,
    /// From here up, the activation is the identity.
    #[config(default = 20.0)]
    pub threshold: f64,
}

impl MishConfig {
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
