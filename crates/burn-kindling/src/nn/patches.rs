use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::tensor::Tensor;

use crate::{PatchOptions, col2im, im2col};

/// Configuration of an [`Unfold`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct UnfoldConfig {
    /// Where the patches fall.
    pub options: PatchOptions,
}

impl UnfoldConfig {
    /// Builds the layer.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PatchOptions, nn::UnfoldConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let layer = UnfoldConfig::new(PatchOptions::new([2, 2])).init();
    /// assert_eq!(layer.forward(Tensor::ones([1, 3, 4, 4], &device)).dims(), [1, 12, 9]);
    /// ```
    pub fn init(&self) -> Unfold {
        Unfold {
            options: self.options.clone(),
        }
    }
}

/// Lays each patch of an image out as a column: [`im2col`] as a layer.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct Unfold {
    #[module(skip)]
    options: PatchOptions,
}

impl Unfold {
    /// `[B, C, H, W]` to `[B, C * kh * kw, oH * oW]`.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PatchOptions, nn::UnfoldConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let layer = UnfoldConfig::new(PatchOptions::new([1, 2])).init();
    /// let columns = layer.forward(Tensor::from_floats([[[[1.0, 2.0, 3.0]]]], &device));
    /// assert_eq!(columns.into_data().to_vec::<f32>()?, [1.0, 2.0, 2.0, 3.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward(&self, x: Tensor<4>) -> Tensor<3> {
        im2col(x, self.options.clone())
    }
}

impl ModuleDisplay for Unfold {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        content
            .add_debug_attribute("options", &self.options)
            .optional()
    }
}

/// Configuration of a [`Fold`] layer.
#[derive(Config, Debug)]
#[non_exhaustive]
pub struct FoldConfig {
    /// The height and width of the image.
    pub size: [usize; 2],
    /// Where the patches fall.
    pub options: PatchOptions,
}

impl FoldConfig {
    /// Builds the layer.
    ///
    /// # Panics
    ///
    /// If the options do not fit an image of that size.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PatchOptions, nn::FoldConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let layer = FoldConfig::new([4, 4], PatchOptions::new([2, 2])).init();
    /// assert_eq!(layer.forward(Tensor::ones([1, 12, 9], &device)).dims(), [1, 3, 4, 4]);
    /// ```
    #[track_caller]
    pub fn init(&self) -> Fold {
        self.options.positions(self.size);
        Fold {
            size: self.size,
            options: self.options.clone(),
        }
    }
}

/// Sums columns back into an image: [`col2im`] as a layer.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct Fold {
    size: [usize; 2],
    #[module(skip)]
    options: PatchOptions,
}

impl Fold {
    /// `[B, C * kh * kw, oH * oW]` to `[B, C, H, W]`.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PatchOptions, nn::FoldConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let layer = FoldConfig::new([1, 3], PatchOptions::new([1, 2])).init();
    /// let overlaps = layer.forward(Tensor::ones([1, 2, 2], &device));
    /// assert_eq!(overlaps.into_data().to_vec::<f32>()?, [1.0, 2.0, 1.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward(&self, columns: Tensor<3>) -> Tensor<4> {
        col2im(columns, self.size, self.options.clone())
    }
}

impl ModuleDisplay for Fold {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        content
            .add_debug_attribute("size", &self.size)
            .add_debug_attribute("options", &self.options)
            .optional()
    }
}
