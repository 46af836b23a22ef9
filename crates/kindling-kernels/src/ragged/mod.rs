//! Ops on ragged sequences: the rows of many sequences, concatenated as one `[rows, width]` matrix.

mod ends;
mod gather;
pub(crate) mod matrix;
mod padding;
mod pool;
mod seq2col;
mod softmax;
mod table;

pub use ends::{End, end_rows, end_rows_backward};
pub use padding::{pad, padded_shape, padding_mask, unpad, unpadded_shape};
pub use pool::{Pooling, broadcast, pool, pool_backward, pool_with_indices};
pub use seq2col::{seq2col, seq2col_backward, seq2col_shape};
pub use softmax::{softmax, softmax_backward};
pub(crate) use table::Boundaries;
pub use table::{DeviceSegments, SegmentCounts, SegmentTable};
