//! Ops on ragged sequences: the rows of many sequences, concatenated as one `[rows, width]` matrix.

pub(crate) mod matrix;
mod pool;
mod seq2col;
mod table;

pub use pool::{Pooling, pool, pool_backward, pool_max_with_indices};
pub use seq2col::{seq2col, seq2col_backward, seq2col_shape};
pub(crate) use table::Boundaries;
pub use table::{DeviceSegments, SegmentCounts, SegmentTable};
