//! The maxout activation.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
pub(crate) mod stock;

use burn::backend::Dispatch;
use burn::tensor::{Int, Tensor, TensorData};
use kindling_kernels::maxout::output_shape;

use crate::check::{index_dtype, require, runs_kernels_for};
use backend::MaxoutOps;

/// Keeps the largest of every `pieces` adjacent elements along the last dim.
///
/// An input of shape `[..., n * pieces]` gives a result of shape `[..., n]`. A NaN counts as the
/// largest value, and the first piece wins a tie. The piece that wins takes the whole gradient.
///
/// # Panics
///
/// Panics if `pieces` is 0, or does not divide the size of the last dim.
///
/// # Examples
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([1.0, 5.0, 7.0, 2.0], &device);
/// assert_eq!(burn_kindling::maxout(x, 2).into_data().try_to_vec::<f32>().unwrap(), [5.0, 7.0]);
/// ```
#[track_caller]
pub fn maxout<const D: usize>(x: Tensor<D>, pieces: usize) -> Tensor<D> {
    named_maxout("maxout", x, pieces)
}

#[track_caller]
pub(crate) fn named_maxout<const D: usize>(op: &str, x: Tensor<D>, pieces: usize) -> Tensor<D> {
    let shape = require(op, output_shape(&x.dims(), pieces));
    if runs_kernels_for(op, &x, &shape) {
        Tensor::from_dispatch(Dispatch::maxout(x.into_dispatch(), pieces))
    } else {
        stock::maxout(op, x, pieces).0
    }
}

/// Like [`maxout`], but also returns which piece won in each group, from 0 to `pieces - 1`.
///
/// # Panics
///
/// Panics in the same cases as [`maxout`], and if the device's integer type cannot hold
/// `pieces - 1`.
///
/// # Examples
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([1.0, 5.0, 7.0, 2.0], &device);
/// let (_, winners) = burn_kindling::maxout_with_indices(x, 2);
/// assert_eq!(winners.into_data().iter::<i64>().collect::<Vec<_>>(), [1, 0]);
/// ```
#[track_caller]
pub fn maxout_with_indices<const D: usize>(
    x: Tensor<D>,
    pieces: usize,
) -> (Tensor<D>, Tensor<D, Int>) {
    const OP: &str = "maxout_with_indices";
    let shape = require(OP, output_shape(&x.dims(), pieces));
    let accelerated = runs_kernels_for(OP, &x, &shape);
    let index = index_dtype(OP, &x.device(), pieces, &shape);
    if accelerated {
        let (maxima, winners) = Dispatch::maxout_with_indices(x.into_dispatch(), pieces, index);
        (
            Tensor::from_dispatch(maxima),
            Tensor::from_dispatch(winners),
        )
    } else {
        let (maxima, winners) = stock::maxout(OP, x, pieces);
        let winners = winners.iter().map(|&piece| piece as i64).collect();
        let (data, device) = (TensorData::new(winners, shape), maxima.device());
        (maxima, Tensor::from_data(data, (&device, index)))
    }
}
