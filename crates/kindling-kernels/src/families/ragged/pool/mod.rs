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

/// Gives each row its segment's row of `x`. This and [`Pooling::Sum`] are each other's gradient.
///
/// ```
/// # use kindling_kernels::{KernelError, Launcher, TensorHandle};
/// # use kindling_kernels::ragged::{DeviceSegments, Pooling, broadcast, pool};
/// /// With lengths `[2, 1]`, turns `[[1], [3], [5]]` into `[[2], [2], [5]]`.
/// fn mean_at_each_row(
///     launcher: &Launcher,
///     x: &TensorHandle,
///     segments: &DeviceSegments,
/// ) -> Result<TensorHandle, KernelError> {
///     let means = pool(launcher, x, segments, Pooling::Mean)?;
///     broadcast(launcher, &means, segments)
/// }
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
