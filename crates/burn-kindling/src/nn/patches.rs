use burn::config::Config;
use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::tensor::Tensor;

use crate::PatchOptions;
use crate::check::require;
use crate::patches::{named_col2im, named_im2col};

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
    /// # Panics
    ///
    /// Panics if the options fit no image, as when a kernel size is 0 or more than 2^30.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PatchOptions, nn::UnfoldConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let layer = UnfoldConfig::new(PatchOptions::new([2, 2])).init();
    /// assert_eq!(layer.forward(Tensor::ones([1, 3, 4, 4], &device)).dims(), [1, 12, 9]);
    /// ```
    #[track_caller]
    pub fn init(&self) -> Unfold {
        require("Unfold", self.options.check());
        Unfold {
            options: self.options.clone(),
        }
    }
}

/// A layer that lays out each patch of an image as a column, as [`im2col`](crate::im2col) does. It
/// has no parameters.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct Unfold {
    #[module(skip)]
    options: PatchOptions,
}

impl Unfold {
    /// Turns images of shape `[batch, channels, height, width]` into columns of shape
    /// `[batch, channels * kernel pixels, patches]`.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`im2col`](crate::im2col).
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PatchOptions, nn::UnfoldConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let layer = UnfoldConfig::new(PatchOptions::new([1, 2])).init();
    /// let columns = layer.forward(Tensor::from_floats([[[[1.0, 2.0, 3.0]]]], &device));
    /// assert_eq!(columns.into_data().try_to_vec::<f32>()?, [1.0, 2.0, 2.0, 3.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward(&self, x: Tensor<4>) -> Tensor<3> {
        named_im2col("Unfold", x, &self.options)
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
    /// Panics if the options do not fit an image of that size.
    ///
    /// # Examples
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
        require("Fold", self.options.geometry(self.size));
        Fold {
            size: self.size,
            options: self.options.clone(),
        }
    }
}

/// A layer that adds columns of patches back into an image, as [`col2im`](crate::col2im) does. It
/// has no parameters.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct Fold {
    size: [usize; 2],
    #[module(skip)]
    options: PatchOptions,
}

impl Fold {
    /// Turns columns of shape `[batch, channels * kernel pixels, patches]` into images of shape
    /// `[batch, channels, height, width]`.
    ///
    /// # Panics
    ///
    /// Panics in the same cases as [`col2im`](crate::col2im).
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PatchOptions, nn::FoldConfig};
    /// # let device = burn::tensor::Device::flex();
    /// let layer = FoldConfig::new([1, 3], PatchOptions::new([1, 2])).init();
    /// let overlaps = layer.forward(Tensor::ones([1, 2, 2], &device));
    /// assert_eq!(overlaps.into_data().try_to_vec::<f32>()?, [1.0, 2.0, 1.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn forward(&self, columns: Tensor<3>) -> Tensor<4> {
        named_col2im("Fold", columns, self.size, &self.options)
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
