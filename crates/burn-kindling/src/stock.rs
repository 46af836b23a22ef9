//! Pieces shared by the paths that serve backends without CubeCL, all built from stock ops.

use burn::tensor::{Bool, DType, Device, Int, Tensor, TensorData};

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

pub(crate) fn indices(values: impl Iterator<Item = usize>, device: &Device) -> Tensor<1, Int> {
    let values: Vec<i64> = values.map(|value| value as i64).collect();
    let len = values.len();
    Tensor::from_data(TensorData::new(values, [len]), device)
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

/// Marks the elements that hold their group's maximum, which is its NaNs if it has any.
/// `group_max` gives each element the maximum of its group, and never sees a NaN.
pub(crate) fn holds_maximum<const D: usize>(
    x: Tensor<D>,
    group_max: impl Fn(Tensor<D>) -> Tensor<D>,
) -> Tensor<D, Bool> {
    let x = widen(x.detach());
    let nan = x.clone().is_nan();
    let group_has_nan = group_max(x.zeros_like().mask_fill(nan.clone(), 1)).greater_elem(0);
    let numbers = x.mask_fill(nan.clone(), 0);
    let largest = numbers.clone().equal(group_max(numbers));
    nan.bool_or(largest.bool_and(group_has_nan.bool_not()))
}

/// Marks where `challenger` takes over from `holder` as an extremum: NaN wins, and the holder keeps
/// a tie.
pub(crate) fn displaces<const D: usize>(
    challenger: Tensor<D>,
    holder: Tensor<D>,
    beats: fn(Tensor<D>, Tensor<D>) -> Tensor<D, Bool>,
) -> Tensor<D, Bool> {
    let first_nan = challenger
        .clone()
        .is_nan()
        .bool_and(holder.clone().is_nan().bool_not());
    beats(challenger, holder).bool_or(first_nan)
}
