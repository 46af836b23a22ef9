//! Pooling each segment to one row.

mod backward;

mod chunks;
mod forward;
mod narrow;
mod partial;
mod plan;
mod prefetch;
mod ranges;
mod results;

pub use backward::pool_backward;
pub use forward::{pool, pool_with_indices};

use crate::launch::{KernelError, Launcher, TensorHandle, check};
use crate::primitives::pooling::Pooling;
use crate::primitives::segments::DeviceSegments;

/// Repeats each row of `x`, `[segments, width]`, for every row of its segment, which gives `[rows,
/// width]`.
///
/// This and pooling with [`Pooling::Sum`] are each other's gradient.
///
/// ```
/// # use kindling_kernels::ragged::broadcast;
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let segments = device.segments(&[2, 1]);
/// let x = device.floats(&[2, 1], &[7.0, 8.0]);
/// let repeated = broadcast(launcher, &x, &segments)?;
/// assert_eq!(device.read(&repeated), [7.0, 7.0, 8.0]);
/// # Ok(()) });
/// ```
pub fn broadcast(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: &DeviceSegments,
) -> Result<TensorHandle, KernelError> {
    check::float("x", x)?;
    segments.counts.broadcast_shape("x", x.shape())?;
    pool_backward(launcher, x, None, segments, Pooling::Sum)
}
