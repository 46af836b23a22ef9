//! Refusing a call before it launches anything. Under Fusion a kernel's own error would surface
//! only at some later read, far from its cause.

use std::fmt::Display;

use burn::tensor::{DType, Device, Tensor, TensorData, kind::Basic};
use kindling_kernels::Launcher;

use crate::Segments;
use crate::backend::{cube_client, is_accelerated};

/// Panics with `op`'s name and the cause, if there is one.
#[track_caller]
pub(crate) fn require<T>(op: &str, result: Result<T, impl Display>) -> T {
    match result {
        Ok(value) => value,
        Err(cause) => panic!("{op}: {cause}"),
    }
}

/// Whether `op` on `x` runs our kernels. Panics if they cannot index `x` or a result of `elements`.
#[track_caller]
pub(crate) fn runs_kernels<const D: usize, K: Basic>(
    op: &str,
    x: &Tensor<D, K>,
    elements: usize,
) -> bool {
    let dtype = x.dtype();
    assert!(
        dtype.is_float() || dtype.is_int() || dtype.is_uint(),
        "{op}: tensors of type {dtype:?} are not supported; dequantize first"
    );
    runs_kernels_on(op, &x.device(), elements.max(x.shape().num_elements()))
}

/// As [`runs_kernels`], and checks that `segments` are on the device of `x`.
#[track_caller]
pub(crate) fn runs_ragged_kernels<const D: usize>(
    op: &str,
    x: &Tensor<D>,
    segments: &Segments,
    elements: usize,
) -> bool {
    same_device(op, "segments", &segments.device(), &x.device());
    runs_kernels(op, x, elements)
}

/// As [`runs_kernels`], for an op that has no input tensor.
#[track_caller]
pub(crate) fn runs_kernels_on(op: &str, device: &Device, elements: usize) -> bool {
    if elements > i32::MAX as usize
        && let Some(client) = cube_client(device)
    {
        require(op, Launcher::new(&client).check_addressable(elements));
    }
    is_accelerated(device)
}

#[track_caller]
pub(crate) fn same_device(op: &str, argument: &str, found: &Device, expected: &Device) {
    assert!(
        found == expected,
        "{op}: `{argument}` is on {found:?}, but the input is on {expected:?}"
    );
}

/// The device's integer type, which must be able to number `count` things.
#[track_caller]
pub(crate) fn index_dtype(op: &str, device: &Device, count: usize) -> DType {
    let dtype = DType::from(device.settings().int_dtype);
    let value_bits = dtype.size() * 8 - usize::from(dtype.is_int());
    assert!(
        count as u128 <= 1 << value_bits,
        "{op}: the device's integer type, {dtype:?}, cannot index {count} elements"
    );
    dtype
}

/// Checks that `tensor` has `shape`, and the type and device of the op's main `input`.
#[track_caller]
pub(crate) fn companion<const D: usize, const P: usize>(
    op: &str,
    argument: &str,
    tensor: &Tensor<P>,
    input: &Tensor<D>,
    shape: &[usize],
) {
    let (found, dtype) = (tensor.dims(), tensor.dtype());
    assert!(
        found == *shape,
        "{op}: `{argument}` has shape {found:?}, but {shape:?} is needed"
    );
    assert!(
        dtype == input.dtype(),
        "{op}: `{argument}` has type {dtype:?}, but {:?} is needed",
        input.dtype()
    );
    same_device(op, argument, &tensor.device(), &input.device());
}

/// The integers in `data`, of any type. Burn panics at one that does not fit the type it is read as.
pub(crate) fn integers(data: &TensorData) -> Box<dyn Iterator<Item = i128> + '_> {
    match data.dtype() {
        DType::U64 => Box::new(data.iter::<u64>().map(i128::from)),
        _ => Box::new(data.iter::<i64>().map(i128::from)),
    }
}
