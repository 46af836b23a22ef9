//! Pieces shared by the paths that serve backends without CubeCL.

use burn::tensor::{Bool, DType, Tensor};

use crate::check::memory;

/// The bytes of one index on the host, whose vector may have grown to twice its length.
pub(crate) const INDEX: usize = 2 * size_of::<i64>();

/// The bytes of one element of `dtype` while a stock path computes with it.
pub(crate) fn working_size(dtype: DType) -> usize {
    dtype.size().max(size_of::<f32>())
}

/// Checks that the host has memory for a stock path's intermediate tensors. `peak` lists what is
/// alive at once, as pairs of the bytes for each element and the number of elements. Each path's
/// figures are its measured peak on Flex, rounded up, for inputs that are views and so get copied.
#[track_caller]
pub(crate) fn check_scratch(op: &str, peak: &[(usize, usize)]) {
    let bytes = peak.iter().map(|&(size, count)| memory::bytes(size, count));
    if let Err(shortage) = memory::on_host(bytes.sum()) {
        let elements = peak.iter().map(|&(_, count)| count).max().unwrap_or(0);
        panic!("{op}: {elements} elements are too large a job for stock ops: {shortage}");
    }
}

/// Runs `op` on halves as f32, and rounds its result once.
pub(crate) fn in_full_precision<const D: usize, const R: usize>(
    x: Tensor<D>,
    op: impl FnOnce(Tensor<D>) -> Tensor<R>,
) -> Tensor<R> {
    let dtype = x.dtype();
    op(widen(x)).cast(dtype)
}

pub(crate) fn widen<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    match x.dtype() {
        DType::F16 | DType::BF16 => x.cast(DType::F32),
        _ => x,
    }
}

/// Two parameters in one type, which is f32 if only one of them was kept in f32.
pub(crate) fn alike<const D: usize, const E: usize>(
    first: Tensor<D>,
    second: Option<Tensor<E>>,
) -> (Tensor<D>, Option<Tensor<E>>) {
    match second {
        Some(second) if second.dtype() != first.dtype() => (widen(first), Some(widen(second))),
        _ => (first, second),
    }
}

/// Zeros of `shape` that depend on `x`, for when one of the two has no elements. Many stock ops
/// refuse empty tensors, and plain zeros would leave `x` without a gradient.
pub(crate) fn degenerate<const D: usize, const R: usize>(
    x: Tensor<D>,
    shape: [usize; R],
) -> Tensor<R> {
    let (device, dtype) = (x.device(), x.dtype());
    let unseen = Tensor::<D, Bool>::full(x.shape(), true, &device);
    Tensor::zeros(shape, (&device, dtype)) + x.mask_fill(unseen, 0).sum().reshape([1; R])
}

/// Marks where `candidate` replaces `current` as an extremum: NaN wins, and `current` wins a tie.
pub(crate) fn replaces_extremum<const D: usize>(
    candidate: Tensor<D>,
    current: Tensor<D>,
    beats: fn(Tensor<D>, Tensor<D>) -> Tensor<D, Bool>,
) -> Tensor<D, Bool> {
    let first_nan = candidate
        .clone()
        .is_nan()
        .bool_and(current.clone().is_nan().bool_not());
    beats(candidate, current).bool_or(first_nan)
}
