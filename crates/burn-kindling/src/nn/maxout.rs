use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::nn::{Linear, LinearConfig};
use burn::tensor::{Device, Tensor};

use super::parameters::{check_linear_sizes, project_with_maxout};

const LAYER: &str = "Maxout";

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
    /// Panics if `pieces` is 0, or if the parameters are [too large](crate#limits) for the device.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::nn::MaxoutConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let layer = MaxoutConfig::new(8, 4).with_pieces(2).init(&device);
    /// assert_eq!(layer.linear.weight.dims(), [8, 4 * 2]);
    /// ```
    #[track_caller]
    pub fn init(&self, device: &Device) -> Maxout {
        super::check_nonzero(LAYER, "pieces", self.pieces);
        let (d_output, pieces) = (self.d_output, self.pieces);
        let Some(outputs) = d_output.checked_mul(pieces) else {
            panic!("{LAYER}: `d_output` times `pieces` is too large: {d_output} times {pieces}");
        };
        check_linear_sizes(LAYER, device, [self.d_input, outputs], 1);
        Maxout {
            linear: LinearConfig::new(self.d_input, outputs).init(device),
            pieces,
        }
    }
}

/// A linear layer followed by [`maxout`](crate::maxout()). Each output is the largest of several
/// linear functions of the input.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct Maxout {
    /// The linear layer. It gives `d_output * pieces` values, in which the pieces of each output
    /// are adjacent.
    pub linear: Linear,
    pieces: usize,
}

impl Maxout {
    /// Maps `x`, of shape `[..., d_input]`, to shape `[..., d_output]`.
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
    /// # use burn_kindling::nn::MaxoutConfig;
    /// # let device = burn::tensor::Device::flex();
    /// let mut layer = MaxoutConfig::new(1, 1).with_pieces(2).init(&device);
    /// // The larger of x and -x is the absolute value.
    /// layer.linear.weight = Param::from_tensor(Tensor::from_floats([[1.0, -1.0]], &device));
    /// layer.linear.bias = None;
    ///
    /// let y = layer.forward(Tensor::<2>::from_floats([[-3.0], [2.0]], &device));
    /// assert_eq!(y.into_data().try_to_vec::<f32>()?, [3.0, 2.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        project_with_maxout(LAYER, &self.linear, x.into(), self.pieces)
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
