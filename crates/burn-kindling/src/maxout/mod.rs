//! The maxout activation.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::{Int, Tensor};
use kindling_kernels::maxout::output_shape;

use crate::check::{index_dtype, require, runs_kernels};
use backend::MaxoutOps;

/// The largest of each `pieces` adjacent elements of the last dim, which shrinks by that factor.
///
/// NaN wins, the first piece wins a tie, and the winner takes the whole gradient.
///
/// # Panics
///
/// If `pieces` is 0, or does not divide the last dim.
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([1.0, 5.0, 7.0, 2.0], &device);
/// assert_eq!(burn_kindling::maxout(x, 2).into_data().to_vec::<f32>().unwrap(), [5.0, 7.0]);
/// ```
#[track_caller]
pub fn maxout<const D: usize>(x: Tensor<D>, pieces: usize) -> Tensor<D> {
    require("maxout", output_shape(&x.dims(), pieces));
    if runs_kernels("maxout", &x, 0) {
        Tensor::from_dispatch(Dispatch::maxout(x.into_dispatch(), pieces))
    } else {
        stock::maxout_with_indices(x, pieces).0
    }
}

/// As [`maxout`], with the number of each winning piece, from 0 to `pieces - 1`.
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
    require(OP, output_shape(&x.dims(), pieces));
    let index = index_dtype(OP, &x.device(), pieces);
    if runs_kernels(OP, &x, 0) {
        let (maxima, winners) = Dispatch::maxout_with_indices(x.into_dispatch(), pieces, index);
        (
            Tensor::from_dispatch(maxima),
            Tensor::from_dispatch(winners),
        )
    } else {
        stock::maxout_with_indices(x, pieces)
    }
}
