use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::tensor::Tensor;

use crate::{Segments, seq2col};

/// Configuration of an [`ExpandWindow`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct ExpandWindowConfig {
    /// The neighbours taken on each side.
    pub window: usize,
}

impl ExpandWindowConfig {
    /// Builds the layer.
    ///
    /// ```
    /// # use burn_kindling::nn::ExpandWindowConfig;
    /// let layer = ExpandWindowConfig::new(2).init();
    /// assert_eq!(layer.to_string(), "ExpandWindow {window: 2}");
    /// ```
    pub fn init(&self) -> ExpandWindow {
        ExpandWindow {
            window: self.window,
        }
    }
}

/// Puts each row beside its neighbours within its segment: [`seq2col`] as a layer.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct ExpandWindow {
    window: usize,
}

impl ExpandWindow {
    /// `[rows, width]` to `[rows, (2 * window + 1) * width]`.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{Segments, nn::ExpandWindowConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// let x = Tensor::<2>::from_floats([[1.0], [2.0], [3.0]], &device);
    /// let windows = ExpandWindowConfig::new(1).init().forward(x, &segments);
    /// let windows = windows.into_data().to_vec::<f32>()?;
    /// assert_eq!(windows, [0.0, 1.0, 2.0, 1.0, 2.0, 0.0, 0.0, 3.0, 0.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        seq2col(x, segments, self.window)
    }
}

impl ModuleDisplay for ExpandWindow {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        content.add("window", &self.window).optional()
    }
}
