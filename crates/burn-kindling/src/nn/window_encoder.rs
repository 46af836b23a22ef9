use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::nn::{Dropout, DropoutConfig, LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn::tensor::{Device, Tensor};
use serde::{Deserialize, Serialize};

use crate::{Segments, maxout, mish, seq2col};

/// The activation in a [`WindowEncoder`]'s blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum WindowActivation {
    /// [`maxout`].
    Maxout {
        /// The linear pieces that each output is the maximum of.
        pieces: usize,
    },
    /// [`mish`].
    Mish,
}

/// Configuration of a [`WindowEncoder`].
#[derive(Config, Debug)]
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
    #[config(default = "WindowActivation::Maxout { pieces: 3 }")]
    pub activation: WindowActivation,
    /// The probability of dropping each value of a block's update while training.
    #[config(default = 0.1)]
    pub dropout: f64,
}

impl WindowEncoderConfig {
    /// Builds the encoder.
    ///
    /// # Panics
    ///
    /// If maxout has no pieces, or `dropout` is not a probability.
    pub fn init(&self, device: &Device) -> WindowEncoder {
        let pieces = match self.activation {
            WindowActivation::Maxout { pieces } => pieces,
            WindowActivation::Mish => 1,
        };
        assert!(
            pieces > 0,
            "WindowEncoder: `pieces` must be at least 1, not 0"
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
    /// Normalises the activation's output.
    pub norm: LayerNorm,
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
    activation: WindowActivation,
}

impl WindowEncoder {
    /// `[rows, width]` to `[rows, width]`.
    ///
    /// # Panics
    ///
    /// If `x` has another width, or `segments` another number of rows.
    #[track_caller]
    pub fn forward(&self, mut x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        let (found, width) = (x.dims()[1], self.width);
        assert!(
            found == width,
            "WindowEncoder: `x` has width {found}, but {width} is needed"
        );
        for block in &self.blocks {
            let mixed = block
                .linear
                .forward(seq2col(x.clone(), segments, self.window));
            let activated = match self.activation {
                WindowActivation::Maxout { pieces } => maxout(mixed, pieces),
                WindowActivation::Mish => mish(mixed),
            };
            x = x + self.dropout.forward(block.norm.forward(activated));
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
