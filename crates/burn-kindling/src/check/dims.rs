//! Dims as the caller wrote them.

use burn::tensor::AsIndex;

/// `dim` as a signed number, or `None` if it does not fit one.
///
/// Burn casts, which turns `usize::MAX` into -1, the last dim. `Debug` is the only other view of
/// the value that `AsIndex` gives, and it shows whether a negative index came from a positive
/// number.
pub(crate) fn signed(dim: impl AsIndex) -> Option<isize> {
    let index = dim.as_index();
    let wrapped = index < 0 && format!("{dim:?}").parse::<u64>().is_ok();
    (!wrapped).then_some(index)
}

/// The position of `dim` in `shape`. A negative one counts from the last.
pub(crate) fn resolve(dim: impl AsIndex, shape: &[usize]) -> Result<usize, String> {
    let position = signed(dim).and_then(|index| match index {
        0.. => Some(index.unsigned_abs()),
        _ => shape.len().checked_add_signed(index),
    });
    position
        .filter(|&position| position < shape.len())
        .ok_or_else(|| format!("dim {dim:?} is out of range for shape {shape:?}"))
}
