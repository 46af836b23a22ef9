//! The RMS norm and the layer norm, of a tensor or of a sum.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::Tensor;
use kindling_kernels::norm::plain::PlainNorm;

use crate::backend::direct::{run, run_pair};
use crate::check::{companion, parameter, require, runs_kernels_for};
use crate::stock::alike;
use backend::PlainNormOps;
use stock::{Norm, NormOfSum};

/// Computes `x / sqrt(mean(x^2) + epsilon) * weight`, with the mean taken over the last dim.
///
/// `weight` has the length of that dim, and may stay f32 beside an f16 or bf16 `x`. The backward
/// pass keeps only `x` and the weight.
///
/// # Panics
///
/// Panics if the shape, type or device of `weight` does not match `x`, if `epsilon` is negative or
/// not finite, or if the last dim is longer than 65,536.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let x = Tensor::<2>::from_floats([[2.0, -2.0], [8.0, 8.0]], &device);
/// let weight = Tensor::from_floats([1.0, 10.0], &device);
/// let y = burn_kindling::rms_norm(x, weight, 0.0);
/// assert_eq!(y.into_data().try_to_vec::<f32>().unwrap(), [1.0, -10.0, 1.0, 10.0]);
/// ```
#[track_caller]
pub fn rms_norm<const D: usize>(x: Tensor<D>, weight: Tensor<1>, epsilon: f64) -> Tensor<D> {
    named_rms_norm("rms_norm", x, weight, epsilon)
}

/// Computes `(x - mean) / sqrt(variance + epsilon) * weight + bias` over the last dim.
///
/// The parameters have the length of that dim, and may stay f32 beside an f16 or bf16 `x`. A row
/// loses no precision to a large mean, and a constant row gives exactly the bias.
///
/// # Panics
///
/// Panics in the same cases as [`rms_norm`], and if `bias` does not match `x`.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let x = Tensor::<2>::from_floats([[1000.0, 1004.0]], &device);
/// let (weight, bias) = (Tensor::full([2], 2.0, &device), Tensor::full([2], 10.0, &device));
/// let y = burn_kindling::layer_norm(x, weight, Some(bias), 0.0);
/// assert_eq!(y.into_data().try_to_vec::<f32>().unwrap(), [8.0, 12.0]);
/// ```
#[track_caller]
pub fn layer_norm<const D: usize>(
    x: Tensor<D>,
    weight: Tensor<1>,
    bias: Option<Tensor<1>>,
    epsilon: f64,
) -> Tensor<D> {
    named_layer_norm("layer_norm", x, weight, bias, epsilon)
}

/// Returns the [`rms_norm`] of `x + residual`, and then that sum, from one pass over memory.
///
/// In a transformer that normalizes before each sublayer, the sum is the next residual. Both
/// results are differentiable, and one kernel joins their gradients.
///
/// # Panics
///
/// Panics in the same cases as [`rms_norm`], and if the shape, type or device of `residual` is not
/// that of `x`.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let x = Tensor::<1>::from_floats([1.0, -5.0], &device);
/// let residual = Tensor::from_floats([3.0, 1.0], &device);
/// let (y, sum) = burn_kindling::add_rms_norm(x, residual, Tensor::ones([2], &device), 0.0);
/// assert_eq!(sum.into_data().try_to_vec::<f32>().unwrap(), [4.0, -4.0]);
/// assert_eq!(y.into_data().try_to_vec::<f32>().unwrap(), [1.0, -1.0]);
/// ```
#[track_caller]
pub fn add_rms_norm<const D: usize>(
    x: Tensor<D>,
    residual: Tensor<D>,
    weight: Tensor<1>,
    epsilon: f64,
) -> (Tensor<D>, Tensor<D>) {
    named_add_rms_norm("add_rms_norm", x, residual, weight, epsilon)
}

/// Returns the [`layer_norm`] of `x + residual`, and then that sum, as [`add_rms_norm`] does.
///
/// # Panics
///
/// Panics in the same cases as [`layer_norm`] and [`add_rms_norm`].
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let x = Tensor::<1>::from_floats([1.0, 5.0], &device);
/// let (residual, weight) = (Tensor::ones([2], &device), Tensor::ones([2], &device));
/// let (y, sum) = burn_kindling::add_layer_norm(x, residual, weight, None, 0.0);
/// assert_eq!(sum.into_data().try_to_vec::<f32>().unwrap(), [2.0, 6.0]);
/// assert_eq!(y.into_data().try_to_vec::<f32>().unwrap(), [-1.0, 1.0]);
/// ```
#[track_caller]
pub fn add_layer_norm<const D: usize>(
    x: Tensor<D>,
    residual: Tensor<D>,
    weight: Tensor<1>,
    bias: Option<Tensor<1>>,
    epsilon: f64,
) -> (Tensor<D>, Tensor<D>) {
    named_add_layer_norm("add_layer_norm", x, residual, weight, bias, epsilon)
}

#[track_caller]
pub(crate) fn named_rms_norm<const D: usize>(
    op: &str,
    x: Tensor<D>,
    weight: Tensor<1>,
    epsilon: f64,
) -> Tensor<D> {
    normalize(op, x, weight, None, PlainNorm::rms(epsilon))
}

#[track_caller]
pub(crate) fn named_layer_norm<const D: usize>(
    op: &str,
    x: Tensor<D>,
    weight: Tensor<1>,
    bias: Option<Tensor<1>>,
    epsilon: f64,
) -> Tensor<D> {
    normalize(op, x, weight, bias, PlainNorm::layer(epsilon))
}

#[track_caller]
pub(crate) fn named_add_rms_norm<const D: usize>(
    op: &str,
    x: Tensor<D>,
    residual: Tensor<D>,
    weight: Tensor<1>,
    epsilon: f64,
) -> (Tensor<D>, Tensor<D>) {
    normalize_sum(op, x, residual, weight, None, PlainNorm::rms(epsilon))
}

#[track_caller]
pub(crate) fn named_add_layer_norm<const D: usize>(
    op: &str,
    x: Tensor<D>,
    residual: Tensor<D>,
    weight: Tensor<1>,
    bias: Option<Tensor<1>>,
    epsilon: f64,
) -> (Tensor<D>, Tensor<D>) {
    normalize_sum(op, x, residual, weight, bias, PlainNorm::layer(epsilon))
}

#[track_caller]
fn normalize<const D: usize>(
    op: &str,
    x: Tensor<D>,
    weight: Tensor<1>,
    bias: Option<Tensor<1>>,
    norm: PlainNorm,
) -> Tensor<D> {
    let (weight, bias) = checked(op, &x, weight, bias, &norm);
    let result = (x.dims(), x.dtype());
    if !runs_kernels_for(op, &x, &x.dims()) {
        return run(
            op,
            Norm(norm),
            [x.into(), weight.into(), bias.into()],
            result,
        );
    }
    let (x, weight) = (x.into_dispatch(), weight.into_dispatch());
    Tensor::from_dispatch(Dispatch::plain_norm(x, weight, bias.into(), norm))
}

#[track_caller]
fn normalize_sum<const D: usize>(
    op: &str,
    x: Tensor<D>,
    residual: Tensor<D>,
    weight: Tensor<1>,
    bias: Option<Tensor<1>>,
    norm: PlainNorm,
) -> (Tensor<D>, Tensor<D>) {
    let (weight, bias) = checked(op, &x, weight, bias, &norm);
    let (shape, dtype) = (x.dims(), x.dtype());
    companion(op, "residual", &residual, &x, &shape);
    if !runs_kernels_for(op, &x, &shape) {
        let inputs = [x.into(), weight.into(), bias.into(), residual.into()];
        let loops = NormOfSum {
            norm: Norm(norm),
            dtype,
        };
        return run_pair(op, loops, inputs, (shape, dtype), (shape, dtype));
    }
    let [x, residual] = [x, residual].map(Tensor::into_dispatch);
    let (y, sum) =
        Dispatch::plain_norm_of_sum(x, residual, weight.into_dispatch(), bias.into(), norm);
    (Tensor::from_dispatch(y), Tensor::from_dispatch(sum))
}

/// The parameters, in one type.
#[track_caller]
fn checked<const D: usize>(
    op: &str,
    x: &Tensor<D>,
    weight: Tensor<1>,
    bias: Option<Tensor<1>>,
    norm: &PlainNorm,
) -> (Tensor<1>, Option<Tensor<1>>) {
    let width = require(op, norm.width(&x.dims()));
    parameter(op, "weight", &weight, x, &[width]);
    if let Some(bias) = &bias {
        parameter(op, "bias", bias, x, &[width]);
    }
    alike(weight, bias)
}
