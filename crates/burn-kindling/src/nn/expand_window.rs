use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::tensor::Tensor;

use crate::Segments;
use crate::check::MAX_ELEMENTS;
use crate::ragged::named_seq2col;

const LAYER: &str = "ExpandWindow";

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
    /// # Panics
    ///
    /// Panics if `window` is so large that no tensor could hold one window.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn_kindling::nn::ExpandWindowConfig;
    /// let layer = ExpandWindowConfig::new(2).init();
    /// assert_eq!(layer.to_string(), "ExpandWindow {window: 2}");
    /// ```
    #[track_caller]
    pub fn init(&self) -> ExpandWindow {
        window_rows(LAYER, self.window);
        ExpandWindow {
            window: self.window,
        }
    }
}

/// A layer that puts each row beside its neighbours within its segment, as
/// [`seq2col`](crate::seq2col) does. It has no parameters.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct ExpandWindow {
    window: usize,
}

impl ExpandWindow {
    /// Turns `x`, of shape `[rows, width]`, into windows of shape
    /// `[rows, (2 * window + 1) * width]`.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`seq2col`](crate::seq2col).
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{Segments, nn::ExpandWindowConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// let x = Tensor::<2>::from_floats([[1.0], [2.0], [3.0]], &device);
    /// let windows = ExpandWindowConfig::new(1).init().forward(x, &segments);
    /// let windows = windows.into_data().try_to_vec::<f32>()?;
    /// assert_eq!(windows, [0.0, 1.0, 2.0, 1.0, 2.0, 0.0, 0.0, 3.0, 0.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward(&self, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
        named_seq2col(LAYER, x, segments, self.window)
    }
}

/// The rows in a window that takes `window` neighbours on each side.
#[track_caller]
pub(super) fn window_rows(layer: &str, window: usize) -> usize {
    let rows = window.saturating_mul(2).saturating_add(1);
    assert!(
        rows <= MAX_ELEMENTS,
        "{layer}: `window` ({window}) is too large"
    );
    rows
}

impl ModuleDisplay for ExpandWindow {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        content.add("window", &self.window).optional()
    }
}
