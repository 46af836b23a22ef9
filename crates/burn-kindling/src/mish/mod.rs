//! The mish activation.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::Tensor;

use crate::check::runs_kernels;
use backend::MishOps;

pub(crate) const DEFAULT_THRESHOLD: f64 = 20.0;

/// `x * tanh(softplus(x))`, accurate far into the negative tail. Backward keeps only `x`.
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([0.0, 200.0], &device);
/// assert_eq!(burn_kindling::mish(x).into_data().to_vec::<f32>().unwrap(), [0.0, 200.0]);
/// ```
#[track_caller]
pub fn mish<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    mish_with_threshold(x, DEFAULT_THRESHOLD)
}

/// As [`mish`], but `x` itself, with slope 1, from `threshold` up.
///
/// # Panics
///
/// If `threshold` is NaN.
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([1.0], &device);
/// assert_eq!(burn_kindling::mish_with_threshold(x, 1.0).into_scalar::<f32>(), 1.0);
/// ```
#[track_caller]
pub fn mish_with_threshold<const D: usize>(x: Tensor<D>, threshold: f64) -> Tensor<D> {
    assert!(!threshold.is_nan(), "mish: `threshold` is NaN");
    if runs_kernels("mish", &x, 0) {
        Tensor::from_dispatch(Dispatch::kindling_mish(x.into_dispatch(), threshold))
    } else {
        stock::mish(x, threshold)
    }
}
