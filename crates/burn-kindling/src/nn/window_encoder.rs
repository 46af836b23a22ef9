use std::cell::OnceCell;

use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::nn::{Dropout, DropoutConfig, LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn::tensor::{Device, Tensor, module};
use kindling_kernels::norm::WIDEST_ROW;

use super::expand_window::window_rows;
use super::parameters::{
    check_linear_sizes, check_stock_linear, check_type, check_width, floats, is_quantized,
};
use crate::check::memory;
use crate::linear::{Fork, maxout_of, named_window_maxout};
use crate::norm::named_activation_norm;
use crate::ragged::named_seq2col;
use crate::{Activation, NormOptions, Segments};

const LAYER: &str = "WindowEncoder";
/// Roughly what a block takes on the host before its parameters are allocated.
const BLOCK_BYTES: usize = 4096;
const IDENTITY: Activation = Activation::Maxout { pieces: 1 };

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
    /// Panics if maxout has no pieces, if `width` times the pieces is more than 65,536, or if
    /// `dropout` is not at least 0 and below 1. It also panics if the parameters are [too
    /// large](crate#limits) for the device.
    ///
    /// # Examples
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
        super::check_nonzero(LAYER, "pieces", pieces);
        assert!(
            self.width <= WIDEST_ROW / pieces,
            "{LAYER}: `width` times `pieces` must be at most {WIDEST_ROW}, not {} times {pieces}",
            self.width
        );
        let Self {
            width,
            depth,
            window,
            dropout,
            ..
        } = *self;
        assert!(
            (0.0..1.0).contains(&dropout),
            "{LAYER}: `dropout` must be at least 0 and below 1, not {dropout}"
        );
        let Some(inputs) = window_rows(LAYER, window).checked_mul(width) else {
            panic!("{LAYER}: `window` ({window}) is too large for a `width` of {width}");
        };
        if let Err(shortage) = memory::on_host(memory::bytes(BLOCK_BYTES, depth)) {
            panic!("{LAYER}: `depth` ({depth}) is too large: {shortage}");
        }
        if depth > 0 {
            check_linear_sizes(LAYER, device, [inputs, pieces * width], depth);
        }
        let linear = LinearConfig::new(inputs, pieces * width);
        let block = |_| WindowBlock {
            linear: linear.init(device),
            norm: LayerNormConfig::new(width).init(device),
        };
        WindowEncoder {
            blocks: (0..depth).map(block).collect(),
            dropout: DropoutConfig::new(dropout).init(),
            width,
            window,
            activation: self.activation,
        }
    }
}

/// The parameters of one block of a [`WindowEncoder`].
#[derive(Module, Debug)]
#[non_exhaustive]
pub struct WindowBlock {
    /// The linear layer that maps a window of rows to the activation's input.
    pub linear: Linear,
    /// Private, because only its parameters are used: another epsilon would be ignored.
    norm: LayerNorm,
}

/// A convolutional encoder for packed sequences.
///
/// Each block computes `x + dropout(norm(activation(linear(seq2col(x)))))`. So a row of the result
/// depends on up to `depth * window` rows on each side of it, and never on a row of another
/// segment. As with Burn's `Dropout`, values are dropped only under autodiff.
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
    /// Encodes `x`, of shape `[rows, width]`, into a tensor of the same shape.
    ///
    /// # Panics
    ///
    /// Panics if the width, type or device of `x` does not match the layer, or if `segments` does
    /// not have exactly the rows of `x`.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{Segments, nn::WindowEncoderConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let encoder = WindowEncoderConfig::new(2).with_depth(1).init(&device);
    /// let x = Tensor::<2>::from_floats([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], &device);
    /// let together = encoder.forward(x.clone(), &Segments::from_lengths(&[2, 1], &device)?);
    /// assert_eq!(together.dims(), [3, 2]);
    ///
    /// // The first sequence gives the same result without the second beside it.
    /// let alone = encoder.forward(x.narrow(0, 0, 2), &Segments::single(2, &device));
    /// assert!(alone.all_close(together.narrow(0, 0, 2), None, Some(1e-3)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward(&self, mut x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        let width = self.width;
        check_width(LAYER, &x, width);
        let zeros = OnceCell::new();
        for WindowBlock { linear, norm } in &self.blocks {
            let (weight, bias) = (linear.weight.val(), linear.bias.as_ref().map(floats));
            check_type(LAYER, &x, &weight);
            // A maxout is best done as the matmul stores, and any other activation as the norm loads.
            let (early_bias, pieces, bias, activation) = match self.activation {
                Activation::Maxout { pieces } => (bias, pieces, None, IDENTITY),
                pointwise => (None, 1, bias, pointwise),
            };
            let mut fork = Fork::new(x.clone());
            let mixed = if is_quantized(&weight) {
                let windows = named_seq2col(LAYER, x.clone(), segments, self.window);
                check_stock_linear(LAYER, &windows, &weight);
                maxout_of(LAYER, module::linear(windows, weight, early_bias), pieces)
            } else {
                let (x, window) = ((&mut fork).into(), self.window);
                named_window_maxout(LAYER, x, weight, early_bias, segments, window, pieces)
            };
            let gamma = floats(&norm.gamma);
            let [bias, beta] = [bias, norm.beta.as_ref().map(floats)].map(|own| {
                let make = || Tensor::zeros([width], (&x.device(), gamma.dtype()));
                own.unwrap_or_else(|| zeros.get_or_init(make).clone())
            });

            // As Burn's own dropout would decide, from the norm's result.
            let tracked = mixed.device().is_autodiff() || gamma.device().is_autodiff();
            let drops = tracked && self.dropout.training.is_enabled();
            let dropout = if drops { self.dropout.prob } else { 0.0 };
            let options = NormOptions::new(activation).with_dropout(dropout);
            x = fork.into_rest();
            x = named_activation_norm(LAYER, mixed, [bias, gamma, beta], Some(x), options);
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
