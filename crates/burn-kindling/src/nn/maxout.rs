use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::nn::{Linear, LinearConfig};
use burn::tensor::{Device, Tensor};

use super::project;
use crate::maxout;

/// Configuration of a [`Maxout`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct MaxoutConfig {
    /// The width of the input.
    pub d_input: usize,
    /// The width of the output.
    pub d_output: usize,
    /// The linear pieces that each output is the maximum of.
    #[config(default = 3)]
    pub pieces: usize,
}

impl MaxoutConfig {
    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// If `pieces` is 0.
    ///
    /// ```
    /// # use burn_kindling::nn::MaxoutConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let layer = MaxoutConfig::new(8, 4).with_pieces(2).init(&device);
    /// assert_eq!(layer.linear.weight.dims(), [8, 4 * 2]);
    /// ```
    #[track_caller]
    pub fn init(&self, device: &Device) -> Maxout {
        assert!(
            self.pieces > 0,
            "Maxout: `pieces` must be at least 1, not 0"
        );
        Maxout {
            linear: LinearConfig::new(self.d_input, self.d_output * self.pieces).init(device),
            pieces: self.pieces,
        }
    }
}

/// A linear layer followed by [`maxout`].
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct Maxout {
    /// Gives `d_output * pieces` values, with each output's pieces adjacent.
    pub linear: Linear,
    pieces: usize,
}

impl Maxout {
    /// `[..., d_input]` to `[..., d_output]`.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::nn::MaxoutConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let layer = MaxoutConfig::new(8, 4).init(&device);
    /// assert_eq!(layer.forward(Tensor::<3>::ones([2, 5, 8], &device)).dims(), [2, 5, 4]);
    /// ```
    #[track_caller]
    pub fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        maxout(project("Maxout", &self.linear, x), self.pieces)
    }
}

impl ModuleDisplay for Maxout {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let [d_input, all_pieces] = self.linear.weight.shape().dims();
        content
            .add("d_input", &d_input)
            .add("d_output", &(all_pieces / self.pieces))
            .add("pieces", &self.pieces)
            .optional()
    }
}
