//! The first or the last row of each segment.

use super::gather::{End, Route, gather};
use crate::launch::{KernelError, Launcher, TensorHandle, check};
use crate::primitives::segments::DeviceSegments;

/// The row of `x` at one end of each segment, or zeros if that is empty.
///
/// ```
/// # use kindling_kernels::{KernelError, Launcher, TensorHandle};
/// # use kindling_kernels::ragged::{DeviceSegments, End, end_rows};
/// /// With lengths `[2, 1]`, turns `[[1], [2], [3]]` into `[[2], [3]]`.
/// fn last_rows(
///     launcher: &Launcher,
///     x: &TensorHandle,
///     segments: &DeviceSegments,
/// ) -> Result<TensorHandle, KernelError> {
///     end_rows(launcher, x, segments, End::Last)
/// }
/// ```
pub fn end_rows(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: &DeviceSegments,
    end: End,
) -> Result<TensorHandle, KernelError> {
    check::float("x", x)?;
    let columns = segments.counts.packed_width("x", x.shape())?;
    let shape = [segments.counts.segments(), columns];
    check::elements(&shape)?;
    gather(launcher, x, segments, Route::FromEnd(end), &shape, 0.0)
}

/// The gradient of [`end_rows`] with respect to `x`, given that of its result.
///
/// ```
/// # use kindling_kernels::{KernelError, Launcher, TensorHandle};
/// # use kindling_kernels::ragged::{DeviceSegments, End, end_rows_backward};
/// /// With lengths `[2, 1]`, turns `[[5], [6]]` into `[[0], [5], [6]]`.
/// fn last_rows_gradient(
///     launcher: &Launcher,
///     grad: &TensorHandle,
///     segments: &DeviceSegments,
/// ) -> Result<TensorHandle, KernelError> {
///     // The forward pass was `end_rows(launcher, x, segments, End::Last)`.
///     end_rows_backward(launcher, grad, segments, End::Last)
/// }
/// ```
pub fn end_rows_backward(
    launcher: &Launcher,
    grad: &TensorHandle,
    segments: &DeviceSegments,
    end: End,
) -> Result<TensorHandle, KernelError> {
    check::float("grad", grad)?;
    let shape = segments.counts.broadcast_shape("grad", grad.shape())?;
    gather(launcher, grad, segments, Route::ToEnd(end), &shape, 0.0)
}
