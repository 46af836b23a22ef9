//! Ops on ragged sequences: the rows of many sequences, concatenated as one `[rows, width]` matrix.

mod ends;
mod gather;
mod padding;
mod policy;
mod pool;
mod seq2col;
mod softmax;

pub use crate::primitives::pooling::Pooling;
pub use crate::primitives::segments::{DeviceSegments, SegmentCounts, SegmentTable};
pub use ends::{end_rows, end_rows_backward};
pub use gather::End;
pub use padding::{pad, padded_shape, padding_mask, unpad, unpadded_shape};
pub use pool::{broadcast, pool, pool_backward, pool_with_indices};
pub use seq2col::{seq2col, seq2col_backward, seq2col_shape};
pub use softmax::{softmax, softmax_backward};
