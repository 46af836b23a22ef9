//! Unfolding images into their patches, and folding them back.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod options;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::Tensor;

use crate::check::{require, runs_kernels};
use backend::PatchOps;
pub use options::PatchOptions;

/// Lays each patch out as a column: `[B, C, H, W]` becomes `[B, C * kh * kw, oH * oW]`.
///
/// The result is dense, so reshaping it to `[B, C, kh, kw, oH, oW]` is free.
///
/// # Panics
///
/// If a kernel size, stride or dilation is 0, or the kernel does not fit the padded image.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{PatchOptions, im2col};
/// # let device = Device::flex();
/// let image = Tensor::<4>::from_floats([[[[1.0, 2.0, 3.0]]]], &device);
/// let columns = im2col(image, PatchOptions::new([1, 2]));
/// assert_eq!(columns.into_data().to_vec::<f32>().unwrap(), [1.0, 2.0, 2.0, 3.0]);
/// ```
#[doc(alias = "unfold")]
#[track_caller]
pub fn im2col(x: Tensor<4>, options: PatchOptions) -> Tensor<3> {
    let [.., height, width] = x.dims();
    let geometry = require("im2col", options.geometry([height, width]));
    let shape = require("im2col", geometry.columns_shape(&x.dims()));
    if runs_kernels("im2col", &x, shape.iter().product()) {
        Tensor::from_dispatch(Dispatch::im2col(
            x.into_dispatch(),
            geometry,
            options.pad_value,
        ))
    } else {
        stock::im2col(x, &geometry, options.pad_value, shape)
    }
}

/// Puts each column back as a patch of an image of `size`, and sums where patches overlap.
/// It is the adjoint of [`im2col`].
///
/// # Panics
///
/// As [`im2col`] does, and if `columns` is not the shape that it gives for such an image.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{PatchOptions, col2im};
/// # let device = Device::flex();
/// let columns = Tensor::<3>::from_floats([[[1.0, 2.0], [2.0, 3.0]]], &device);
/// let image = col2im(columns, [1, 3], PatchOptions::new([1, 2]));
/// assert_eq!(image.into_data().to_vec::<f32>().unwrap(), [1.0, 4.0, 3.0]);
/// ```
#[doc(alias = "fold")]
#[track_caller]
pub fn col2im(columns: Tensor<3>, size: [usize; 2], options: PatchOptions) -> Tensor<4> {
    let geometry = require("col2im", options.geometry(size));
    let shape = require("col2im", geometry.images_shape(&columns.dims()));
    if runs_kernels("col2im", &columns, shape.iter().product()) {
        Tensor::from_dispatch(Dispatch::col2im(columns.into_dispatch(), geometry))
    } else {
        stock::col2im(columns, &geometry, shape)
    }
}
