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
