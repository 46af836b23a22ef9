//! The first or the last row of each segment.

use super::gather::{End, Route, gather};
use crate::launch::{KernelError, Launcher, TensorHandle, check};
use crate::primitives::segments::DeviceSegments;

/// Picks the first or the last row of each segment of `x`. An empty segment gives zeros.
///
/// ```
/// # use kindling_kernels::ragged::{End, end_rows, end_rows_backward};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let segments = device.segments(&[2, 1]);
/// let x = device.floats(&[3, 1], &[1.0, 2.0, 3.0]);
/// let last = end_rows(launcher, &x, &segments, End::Last)?;
/// assert_eq!(device.read(&last), [2.0, 3.0]);
///
/// // Only the rows that were picked get a gradient.
/// let grad = device.floats(&[2, 1], &[5.0, 6.0]);
/// let x_grad = end_rows_backward(launcher, &grad, &segments, End::Last)?;
/// assert_eq!(device.read(&x_grad), [0.0, 5.0, 6.0]);
/// # Ok(()) });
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

/// The gradient of [`end_rows`] with respect to `x`, given the gradient of its result.
///
/// The example of [`end_rows`] shows both passes.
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
