//! Pooling each segment to one row.

mod backward;
mod chunks;
mod forward;
mod narrow;
mod partial;
mod plan;
mod ranges;
mod results;

pub use backward::pool_backward;
pub use forward::{pool, pool_max_with_indices};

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
}
