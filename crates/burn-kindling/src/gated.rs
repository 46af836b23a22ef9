//! The gated activations of a transformer's feed-forward block.

use burn::tensor::Tensor;
use kindling_kernels::activation::Pointwise;

use crate::pointwise::named_pointwise;

/// Computes `swish(gate) * up`, the activation of Llama's feed-forward block.
///
/// The two tensors may be the halves of one projection, since any strides will do. The backward
/// pass keeps only those two, and gives both gradients from one kernel.
///
/// # Panics
///
/// Panics if the shape, type or device of `up` is not that of `gate`.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let gate = Tensor::<1>::from_floats([0.0, 1.0], &device);
/// let up = Tensor::from_floats([10.0, 10.0], &device);
/// let expected = Tensor::from_floats([0.0, 7.3106], &device);
/// assert!(burn_kindling::swiglu(gate, up).all_close(expected, None, Some(1e-4)));
/// ```
#[track_caller]
pub fn swiglu<const D: usize>(gate: Tensor<D>, up: Tensor<D>) -> Tensor<D> {
    named_swiglu("swiglu", gate, up)
}

#[track_caller]
pub(crate) fn named_swiglu<const D: usize>(op: &str, gate: Tensor<D>, up: Tensor<D>) -> Tensor<D> {
    named_pointwise(op, gate, Some(up), Pointwise::Swish)
}

/// Computes `gelu(gate) * up`, with the exact [`gelu`](crate::gelu). See [`swiglu`].
///
/// # Panics
///
/// Panics if the shape, type or device of `up` is not that of `gate`.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let gate = Tensor::<1>::from_floats([0.0, 1.0], &device);
/// let up = Tensor::from_floats([10.0, 10.0], &device);
/// let expected = Tensor::from_floats([0.0, 8.4134], &device);
/// assert!(burn_kindling::geglu(gate, up).all_close(expected, None, Some(1e-4)));
/// ```
#[track_caller]
pub fn geglu<const D: usize>(gate: Tensor<D>, up: Tensor<D>) -> Tensor<D> {
    named_geglu("geglu", gate, up)
}

#[track_caller]
pub(crate) fn named_geglu<const D: usize>(op: &str, gate: Tensor<D>, up: Tensor<D>) -> Tensor<D> {
    named_pointwise(op, gate, Some(up), Pointwise::Gelu)
}

/// Computes `gelu_tanh(gate) * up`, the activation of Gemma's feed-forward block. See [`swiglu`].
///
/// # Panics
///
/// Panics if the shape, type or device of `up` is not that of `gate`.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # let device = Device::flex();
/// let gate = Tensor::<1>::from_floats([0.0, 1.0], &device);
/// let up = Tensor::from_floats([10.0, 10.0], &device);
/// let expected = Tensor::from_floats([0.0, 8.4119], &device);
/// assert!(burn_kindling::geglu_tanh(gate, up).all_close(expected, None, Some(1e-4)));
/// ```
#[track_caller]
pub fn geglu_tanh<const D: usize>(gate: Tensor<D>, up: Tensor<D>) -> Tensor<D> {
    named_geglu_tanh("geglu_tanh", gate, up)
}

#[track_caller]
pub(crate) fn named_geglu_tanh<const D: usize>(
    op: &str,
    gate: Tensor<D>,
    up: Tensor<D>,
) -> Tensor<D> {
    named_pointwise(op, gate, Some(up), Pointwise::GeluTanh)
}
