//! The mish activation.

use burn::tensor::Tensor;
use kindling_kernels::activation::Pointwise;

use crate::pointwise::named_pointwise;

pub(crate) const DEFAULT_THRESHOLD: f64 = 20.0;

/// Applies the mish activation, `x * tanh(softplus(x))`, to each element.
///
/// The result keeps its relative precision far below zero, and is 0 at negative infinity. From 20
/// up it is `x` itself. The backward pass keeps only `x`.
///
/// ```
/// # use burn::tensor::Tensor;
/// # use burn_kindling::mish;
/// # let device = burn::tensor::Device::flex();
/// let x = Tensor::<1>::from_floats([-1.0, 0.0, 1.0, 200.0], &device);
/// let expected = Tensor::from_floats([-0.3034, 0.0, 0.8651, 200.0], &device);
/// assert!(mish(x).all_close(expected, None, Some(1e-4)));
/// ```
#[track_caller]
pub fn mish<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    named_mish("mish", x, DEFAULT_THRESHOLD)
}

/// Like [`mish`], but returns `x` itself, with a slope of 1, wherever `x` is at least `threshold`.
///
/// # Panics
///
/// Panics if `threshold` is NaN.
///
/// # Examples
///
/// ```
/// # let device = burn::tensor::Device::flex();
/// let x = burn::tensor::Tensor::<1>::from_floats([1.0], &device);
/// assert_eq!(burn_kindling::mish_with_threshold(x, 1.0).into_scalar::<f32>(), 1.0);
/// ```
#[track_caller]
pub fn mish_with_threshold<const D: usize>(x: Tensor<D>, threshold: f64) -> Tensor<D> {
    named_mish("mish_with_threshold", x, threshold)
}

#[track_caller]
pub(crate) fn named_mish<const D: usize>(op: &str, x: Tensor<D>, threshold: f64) -> Tensor<D> {
    assert!(!threshold.is_nan(), "{op}: `threshold` is NaN");
    named_pointwise(op, x, None, Pointwise::Mish { threshold })
}
