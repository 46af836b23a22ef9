//! Pooling each segment to one row.

mod backward;
mod bursts;
mod chunks;
mod forward;
mod narrow;
mod partial;
mod plan;
mod ranges;
mod results;

pub use backward::pool_backward;
pub use forward::{pool, pool_with_indices};

use super::DeviceSegments;
use crate::launch::check;
use crate::{KernelError, Launcher, TensorHandle};

/// How a segment's rows become one. An empty segment always gives zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Pooling {
    /// The sum of each column.
    Sum,
    /// The mean of each column.
    Mean,
    /// The maximum of each column. NaN wins, and the first row wins a tie.
    Max,
    /// The minimum of each column. NaN wins, and the first row wins a tie.
    Min,
}

impl Pooling {
    /// Whether each result is one row's value, so that it has an index.
    #[doc(hidden)]
    pub fn has_winner(self) -> bool {
        matches!(self, Self::Max | Self::Min)
    }
}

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
