use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay, Param};
use burn::nn::{Dropout, DropoutConfig, LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn::tensor::{Device, Tensor, module};
use kindling_kernels::norm::WIDEST_ROW;

use super::{check_width, floats, is_quantized};
use crate::{Activation, NormOptions, Segments, activation_norm, seq2col, window_linear};

/// Configuration of a [`WindowEncoder`].
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct WindowEncoderConfig {
    /// The width of the input and of the output.
    pub width: usize,
    /// The number of blocks.
    #[config(default = 4)]
    pub depth: usize,
    /// The neighbours that each block takes on each side.
    #[config(default = 1)]
    pub window: usize,
    /// The activation.
    #[config(default = "Activation::Maxout { pieces: 3 }")]
    pub activation: Activation,
    /// The probability of dropping each value of a block's update while training.
    #[config(default = 0.1)]
    pub dropout: f64,
}

impl WindowEncoderConfig {
    /// Builds the encoder.
    ///
    /// # Panics
    ///
    /// If maxout has no pieces, `width` times the pieces is over 65,536, or `dropout` is not at
    /// least 0 and below 1.
    ///
    /// ```
    /// # use burn_kindling::{Activation, nn::WindowEncoderConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let config = WindowEncoderConfig::new(8).with_depth(2).with_activation(Activation::Mish);
    /// assert_eq!(config.init(&device).blocks.len(), 2);
    /// ```
    #[track_caller]
    pub fn init(&self, device: &Device) -> WindowEncoder {
        let pieces = self.activation.pieces();
        assert!(
            pieces > 0,
            "WindowEncoder: `pieces` must be at least 1, not 0"
        );
        assert!(
            self.width <= WIDEST_ROW / pieces,
            "WindowEncoder: `width` times `pieces` must be at most {WIDEST_ROW}, not {} times {pieces}",
            self.width
        );
        let linear = LinearConfig::new((2 * self.window + 1) * self.width, pieces * self.width);
        let block = |_| WindowBlock {
            linear: linear.init(device),
            norm: LayerNormConfig::new(self.width).init(device),
        };
        WindowEncoder {
            blocks: (0..self.depth).map(block).collect(),
            dropout: DropoutConfig::new(self.dropout).init(),
            width: self.width,
            window: self.window,
            activation: self.activation,
        }
    }
}

/// The parameters of one block of a [`WindowEncoder`].
#[derive(Module, Debug)]
#[non_exhaustive]
pub struct WindowBlock {
    /// From a window of rows to the activation's input.
    pub linear: Linear,
    /// Private, because only its parameters are used: another epsilon would be ignored.
    norm: LayerNorm,
}

/// A convolutional encoder for packed sequences. Each block computes
/// `x + dropout(norm(activation(linear(seq2col(x)))))`, so a row sees `depth * window` rows each
/// way, and never past the ends of its segment.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct WindowEncoder {
    /// The blocks, in order.
    pub blocks: Vec<WindowBlock>,
    dropout: Dropout,
    width: usize,
    window: usize,
    #[module(skip)]
    activation: Activation,
}

impl WindowEncoder {
    /// `[rows, width]` to `[rows, width]`.
    ///
    /// # Panics
    ///
    /// If `x` has another width, or `segments` another number of rows.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{Segments, nn::WindowEncoderConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let encoder = WindowEncoderConfig::new(8).init(&device);
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// assert_eq!(encoder.forward(Tensor::ones([3, 8], &device), &segments).dims(), [3, 8]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward(&self, mut x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        let width = self.width;
        check_width("WindowEncoder", &x, width);
        for WindowBlock { linear, norm } in &self.blocks {
            let weight = linear.weight.val();
            let mixed = if is_quantized(&weight) {
                module::linear(seq2col(x.clone(), segments, self.window), weight, None)
            } else {
                window_linear(x.clone(), weight, segments, self.window)
            };
            let or_zeros = |parameter: Option<&Param<Tensor<1>>>, len| match parameter {
                Some(parameter) => floats(parameter),
                None => Tensor::zeros([len], (&x.device(), x.dtype())),
            };
            let bias = or_zeros(linear.bias.as_ref(), mixed.dims()[1]);
            let [gamma, beta] =
                [Some(&norm.gamma), norm.beta.as_ref()].map(|own| or_zeros(own, width));

            // As Burn's own dropout would decide, from the norm's result.
            let tracked = mixed.device().is_autodiff() || gamma.device().is_autodiff();
            let drops = tracked && self.dropout.training.is_enabled();
            let dropout = if drops { self.dropout.prob } else { 0.0 };
            let options = NormOptions::new(self.activation).with_dropout(dropout);
            x = activation_norm(mixed, bias, gamma, beta, Some(x), options);
        }
        x
    }
}

impl ModuleDisplay for WindowEncoder {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        content
            .add("width", &self.width)
            .add("depth", &self.blocks.len())
            .add("window", &self.window)
            .add_debug_attribute("activation", &self.activation)
            .add("dropout", &self.dropout.prob)
            .optional()
    }
}
