//! Unfolding images into their patches, and folding patches back into images.
//!
//! [`im2col`] slides a window over each image and lays out the pixels under it as one column. That
//! turns any operation on neighbourhoods, such as a convolution or local attention, into an
//! operation on columns. [`col2im`] puts each column back where it came from, and adds up the
//! values where patches overlap. Each of the two is the other's gradient. PyTorch calls them
//! `unfold` and `fold`.
//!
//! [`PatchOptions`] sets the size of the window, its stride, its dilation and the padding.
//! [`im2col1d`] and [`col2im1d`] do the same for signals, and [`im2col3d`] and [`col2im3d`] for
//! volumes.
//!
//! # Examples
//!
//! A window of 2 by 2 fits this image in two places. Folding the patches back counts the middle
//! column twice, because both of them cover it.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_kindling::patches::{PatchOptions, col2im, im2col};
//!
//! let device = Device::flex();
//! let image = Tensor::<4>::from_floats([[[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]]], &device);
//! let options = PatchOptions::new([2, 2]);
//!
//! // The two columns are [1, 2, 4, 5] and [2, 3, 5, 6].
//! let columns = im2col(image, options.clone());
//! assert_eq!(columns.dims(), [1, 4, 2]);
//! assert_eq!(columns.to_data().try_to_vec::<f32>()?, [1.0, 2.0, 2.0, 3.0, 4.0, 5.0, 5.0, 6.0]);
//!
//! let folded = col2im(columns, [2, 3], options);
//! assert_eq!(folded.into_data().try_to_vec::<f32>()?, [1.0, 4.0, 3.0, 4.0, 10.0, 6.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod options;
mod stock;

use std::array;

use burn::backend::Dispatch;
use burn::tensor::Tensor;

use crate::backend::direct;
use crate::check::{require, runs_kernels_for};
use backend::PatchOps;
pub use options::PatchOptions;
use stock::{Fold, Unfold};

/// Lays out each patch of each image as a column.
///
/// `x` has shape `[batch, channels, height, width]`. For a kernel of `kh` by `kw` that fits in `oh`
/// by `ow` positions, the result has shape `[batch, channels * kh * kw, oh * ow]`.
/// [`PatchOptions::positions`] gives `oh` and `ow`. The result is contiguous, so reshaping it to
/// `[batch, channels, kh, kw, oh, ow]` costs nothing.
///
/// # Panics
///
/// Panics if a kernel size, stride or dilation is 0 or more than 2^30, if a side of the padded
/// image is more than 2^30, or if the kernel does not fit the padded image. It also panics if the
/// result is [too large](crate#limits).
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{PatchOptions, im2col};
/// # let device = Device::flex();
/// let image = Tensor::<4>::from_floats([[[[1.0, 2.0, 3.0]]]], &device);
/// let columns = im2col(image, PatchOptions::new([1, 2]));
/// assert_eq!(columns.into_data().try_to_vec::<f32>().unwrap(), [1.0, 2.0, 2.0, 3.0]);
/// ```
#[doc(alias = "unfold")]
#[track_caller]
pub fn im2col(x: Tensor<4>, options: PatchOptions) -> Tensor<3> {
    named_im2col("im2col", x, &options)
}

/// Puts each column back as a patch of an image, and adds up the values where patches overlap.
///
/// `size` is the height and the width of the image, and the result has shape
/// `[batch, channels, height, width]`. Values that fall on the padding are dropped. This is the
/// adjoint of [`im2col`], and is its inverse only if every pixel lies in exactly one patch.
///
/// # Panics
///
/// Panics in the same cases as [`im2col`], and if `columns` does not have the shape that `im2col`
/// gives for an image of this size.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{PatchOptions, col2im};
/// # let device = Device::flex();
/// let columns = Tensor::<3>::from_floats([[[1.0, 2.0], [2.0, 3.0]]], &device);
/// let image = col2im(columns, [1, 3], PatchOptions::new([1, 2]));
/// assert_eq!(image.into_data().try_to_vec::<f32>().unwrap(), [1.0, 4.0, 3.0]);
/// ```
#[doc(alias = "fold")]
#[track_caller]
pub fn col2im(columns: Tensor<3>, size: [usize; 2], options: PatchOptions) -> Tensor<4> {
    named_col2im("col2im", columns, size, &options)
}

/// As [`im2col`], for signals of shape `[batch, channels, length]`. For a kernel of `k` that fits in
/// `n` positions, the result has shape `[batch, channels * k, n]`.
///
/// # Panics
///
/// Panics in the same cases as [`im2col`].
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{PatchOptions, im2col1d};
/// # let device = Device::flex();
/// let signal = Tensor::<3>::from_floats([[[1.0, 2.0, 3.0, 4.0]]], &device);
/// let frames = im2col1d(signal, PatchOptions::new([2]).with_stride([2]));
/// frames.to_data().assert_eq(&[[[1, 3], [2, 4]]].into(), false);
/// ```
#[track_caller]
pub fn im2col1d(x: Tensor<3>, options: PatchOptions<1>) -> Tensor<3> {
    named_im2col("im2col1d", x, &options)
}

/// As [`col2im`], for signals. The result has shape `[batch, channels, length]`, and `size` holds
/// that length. This is also known as overlap-add.
///
/// # Panics
///
/// Panics in the same cases as [`col2im`].
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{PatchOptions, col2im1d};
/// # let device = Device::flex();
/// let frames = Tensor::<3>::from_floats([[[1.0, 10.0], [2.0, 20.0]]], &device);
/// let signal = col2im1d(frames, [3], PatchOptions::new([2]));
/// signal.to_data().assert_eq(&[[[1, 12, 20]]].into(), false);
/// ```
#[track_caller]
pub fn col2im1d(columns: Tensor<3>, size: [usize; 1], options: PatchOptions<1>) -> Tensor<3> {
    named_col2im("col2im1d", columns, size, &options)
}

/// As [`im2col`], for volumes of shape `[batch, channels, depth, height, width]`. The result has
/// shape `[batch, channels * kd * kh * kw, od * oh * ow]`.
///
/// # Panics
///
/// Panics in the same cases as [`im2col`].
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{PatchOptions, im2col3d};
/// # let device = Device::flex();
/// // Three frames of one row, and patches that span two frames.
/// let video = Tensor::<1>::from_floats([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], &device);
/// let columns = im2col3d(video.reshape([1, 1, 3, 1, 2]), PatchOptions::new([2, 1, 2]));
/// columns.to_data().assert_eq(&[[[1, 3], [2, 4], [3, 5], [4, 6]]].into(), false);
/// ```
#[track_caller]
pub fn im2col3d(x: Tensor<5>, options: PatchOptions<3>) -> Tensor<3> {
    named_im2col("im2col3d", x, &options)
}

/// As [`col2im`], for volumes. `size` is their depth, height and width, and the result has shape
/// `[batch, channels, depth, height, width]`.
///
/// # Panics
///
/// Panics in the same cases as [`col2im`].
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{PatchOptions, col2im3d};
/// # let device = Device::flex();
/// let columns = Tensor::<3>::ones([1, 2, 2], &device);
/// let counts = col2im3d(columns, [3, 1, 1], PatchOptions::new([2, 1, 1]));
/// counts.reshape([3]).to_data().assert_eq(&[1, 2, 1].into(), false);
/// ```
#[track_caller]
pub fn col2im3d(columns: Tensor<3>, size: [usize; 3], options: PatchOptions<3>) -> Tensor<5> {
    named_col2im("col2im3d", columns, size, &options)
}

/// `D` is `N + 2`.
#[track_caller]
pub(crate) fn named_im2col<const D: usize, const N: usize>(
    op: &str,
    x: Tensor<D>,
    options: &PatchOptions<N>,
) -> Tensor<3> {
    let (dims, pad_value) = (x.dims(), options.pad_value);
    let geometry = require(op, options.geometry(array::from_fn(|axis| dims[2 + axis])));
    let shape = require(op, geometry.columns_shape(&dims));
    if runs_kernels_for(op, &x, &shape) {
        Tensor::from_dispatch(Dispatch::im2col(x.into_dispatch(), geometry, pad_value))
    } else {
        let result = (shape, x.dtype());
        direct::run(
            op,
            Unfold {
                geometry,
                pad_value,
            },
            [x.into()],
            result,
        )
    }
}

/// `D` is `N + 2`.
#[track_caller]
pub(crate) fn named_col2im<const D: usize, const N: usize>(
    op: &str,
    columns: Tensor<3>,
    size: [usize; N],
    options: &PatchOptions<N>,
) -> Tensor<D> {
    let geometry = require(op, options.geometry(size));
    let shape = require(op, geometry.folded_shape(&columns.dims()));
    if runs_kernels_for(op, &columns, &shape) {
        Tensor::from_dispatch(Dispatch::col2im(columns.into_dispatch(), geometry))
    } else {
        let result = (array::from_fn(|dim| shape[dim]), columns.dtype());
        direct::run(op, Fold(geometry), [columns.into()], result)
    }
}
