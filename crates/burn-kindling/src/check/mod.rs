//! Refusing a call before it launches or allocates anything. Under Fusion a kernel's own error
//! would surface only at some later read, far from its cause, and a failed allocation aborts the
//! process.
//!
//! `op` is always the function or layer that the user called. So an op that a layer runs has a
//! `named_` form, which takes the name to refuse under.

pub(crate) mod dims;
pub(crate) mod freshness;
pub(crate) mod memory;
pub(crate) mod types;

use std::fmt::Display;

use burn::tensor::{DType, Device, Int, Tensor, TensorData, kind::Basic};
use kindling_kernels::Launcher;

use crate::Segments;
use crate::backend::{cube_client, is_accelerated};

/// The most elements in a tensor, so that its size in bytes fits an `isize` in any type.
pub(crate) const MAX_ELEMENTS: usize = isize::MAX as usize / 8;

/// Panics with `op`'s name and the cause, if there is one.
#[track_caller]
pub(crate) fn require<T>(op: &str, result: Result<T, impl Display>) -> T {
    match result {
        Ok(value) => value,
        Err(cause) => panic!("{op}: {cause}"),
    }
}

/// The elements in `shape`. An empty shape is held to the limit too, since its strides are products
/// of its other sizes.
#[track_caller]
pub(crate) fn element_count(op: &str, shape: &[usize]) -> usize {
    let product = |count: usize, &size: &usize| count.saturating_mul(size.max(1));
    let count = shape.iter().fold(1, product);
    assert!(
        count <= MAX_ELEMENTS,
        "{op}: shape {shape:?} is too large: its sizes multiply to more than the limit of {MAX_ELEMENTS}"
    );
    if shape.contains(&0) { 0 } else { count }
}

/// Whether `op` on `x` runs our kernels. Panics if the device cannot compute in the type of `x`, or
/// cannot index `x` or a result of `elements`.
#[track_caller]
pub(crate) fn runs_kernels<const D: usize, K: Basic>(
    op: &str,
    x: &Tensor<D, K>,
    elements: usize,
) -> bool {
    let device = x.device();
    require(op, types::computable(&device, x.dtype()));
    addressable(op, &device, elements.max(element_count(op, &x.dims())));
    is_accelerated(&device)
}

/// As [`runs_kernels`], and checks that there is memory for a result of `shape` in the type of `x`.
#[track_caller]
pub(crate) fn runs_kernels_for<const D: usize, K: Basic>(
    op: &str,
    x: &Tensor<D, K>,
    shape: &[usize],
) -> bool {
    let elements = element_count(op, shape);
    let accelerated = runs_kernels(op, x, elements);
    let bytes = memory::bytes(x.dtype().size(), elements);
    if !accelerated {
        // The least that a stock path takes: a dense copy of `x`, and one step before the result.
        let input = memory::bytes(x.dtype().size(), x.shape().num_elements());
        result_fits(op, shape, memory::on_host(input + 2 * bytes));
    } else if bytes > memory::SMALL_BUFFER {
        result_fits(op, shape, memory::on_device(&x.device(), bytes));
    }
    accelerated
}

/// As [`runs_kernels_for`], and checks that `segments` are on the device of `x`.
#[track_caller]
pub(crate) fn runs_ragged_kernels<const D: usize, K: Basic>(
    op: &str,
    x: &Tensor<D, K>,
    segments: &Segments,
    shape: &[usize],
) -> bool {
    same_device(op, "segments", &segments.device(), &x.device());
    runs_kernels_for(op, x, shape)
}

/// Checks that `device` can make a tensor of `shape` beside an op's main result, or in another
/// type.
#[track_caller]
pub(crate) fn other_result(op: &str, device: &Device, dtype: DType, shape: &[usize]) {
    let elements = element_count(op, shape);
    addressable(op, device, elements);
    let bytes = memory::bytes(dtype.size(), elements);
    result_fits(op, shape, memory::on_device(device, bytes));
}

#[track_caller]
fn result_fits(op: &str, shape: &[usize], room: Result<(), memory::Shortage>) {
    if let Err(shortage) = room {
        panic!("{op}: a result of shape {shape:?} is too large: {shortage}");
    }
}

/// Checks that kernels on `device` can index this many elements.
#[track_caller]
pub(crate) fn addressable(op: &str, device: &Device, elements: usize) {
    if elements > i32::MAX as usize
        && let Some(client) = cube_client(device)
    {
        require(op, Launcher::new(&client).check_addressable(elements));
    }
}

#[track_caller]
pub(crate) fn same_device(op: &str, argument: &str, found: &Device, expected: &Device) {
    assert!(
        found == expected,
        "{op}: `{argument}` is on {found:?}, but the input is on {expected:?}"
    );
}

/// The device's integer type, for a result of `shape` whose elements each number one of `count`
/// things.
#[track_caller]
pub(crate) fn index_dtype(op: &str, device: &Device, count: usize, shape: &[usize]) -> DType {
    // Burn lets a device be configured only with types that it has.
    let dtype = DType::from(device.settings().int_dtype);
    let value_bits = dtype.size() * 8 - usize::from(dtype.is_int());
    assert!(
        count as u128 <= 1 << value_bits,
        "{op}: the integer type of {device:?}, {dtype:?}, cannot index {count} elements"
    );
    other_result(op, device, dtype, shape);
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
    beside(op, argument, tensor, input, shape, false);
}

/// As [`companion`], for a parameter, which may also be f32 beside an f16 or bf16 `input`. Its
/// gradient must have its own type.
#[track_caller]
pub(crate) fn parameter<const D: usize, const P: usize>(
    op: &str,
    argument: &str,
    tensor: &Tensor<P>,
    input: &Tensor<D>,
    shape: &[usize],
) {
    let may_be_f32 = types::is_half(input.dtype());
    beside(op, argument, tensor, input, shape, may_be_f32);
}

#[track_caller]
fn beside<const D: usize, const P: usize>(
    op: &str,
    argument: &str,
    tensor: &Tensor<P>,
    input: &Tensor<D>,
    shape: &[usize],
    may_be_f32: bool,
) {
    let (found, dtype, needed) = (tensor.dims(), tensor.dtype(), input.dtype());
    assert!(
        found == *shape,
        "{op}: `{argument}` has shape {found:?}, but {shape:?} is needed"
    );
    if dtype != needed && !(may_be_f32 && dtype == DType::F32) {
        // Do not ask for a type that would be refused in its turn.
        require(op, types::computable(&input.device(), needed));
        require(op, types::computable(&tensor.device(), dtype));
        let or_f32 = if may_be_f32 { " or F32" } else { "" };
        panic!("{op}: `{argument}` has type {dtype:?}, but {needed:?}{or_f32} is needed");
    }
    same_device(op, argument, &tensor.device(), &input.device());
}

/// Checks that `tensor` holds one integer for each of `rows` rows, where `device` can read it.
#[track_caller]
pub(crate) fn per_row(
    op: &str,
    argument: &str,
    tensor: &Tensor<1, Int>,
    rows: usize,
    device: &Device,
) {
    let [found] = tensor.dims();
    assert!(
        found == rows,
        "{op}: `{argument}` has {found} elements, but there are {rows} rows"
    );
    same_device(op, argument, &tensor.device(), device);
    require(op, types::computable(device, tensor.dtype()));
}

/// Reads `tensor` back. If that fails for a type that the device lacks, the type is the cause
/// given.
pub(crate) fn read<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> Result<TensorData, String> {
    let (device, dtype) = (tensor.device(), tensor.dtype());
    tensor.try_into_data().map_err(|error| {
        let lacking = types::computable(&device, dtype).err();
        lacking.unwrap_or_else(|| error.to_string())
    })
}

/// The integers in `data`, of any type. Burn panics at one that does not fit the type it is read
/// as.
pub(crate) fn integers(data: &TensorData) -> Box<dyn Iterator<Item = i128> + '_> {
    match data.dtype() {
        DType::U64 => Box::new(data.iter::<u64>().map(i128::from)),
        _ => Box::new(data.iter::<i64>().map(i128::from)),
    }
}
