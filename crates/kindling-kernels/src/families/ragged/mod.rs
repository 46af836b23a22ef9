//! Ops on ragged sequences, which are sequences of different lengths stored without padding.
//!
//! The rows of all the sequences stand end to end in one `[rows, width]` matrix, and the rows of
//! one sequence are called a *segment*. Describe their lengths with a [`SegmentTable`], upload it
//! once, and pass the resulting [`DeviceSegments`] to each op.

mod copy;
mod ends;
mod gather;
mod padding;
mod policy;
mod pool;
mod properties;
mod seq2col;
mod softmax;

pub use crate::primitives::pooling::Pooling;
#[doc(hidden)]
pub use crate::primitives::segments::{Description, build_table};
pub use crate::primitives::segments::{DeviceSegments, SegmentCounts, SegmentTable};
#[doc(hidden)]
pub use copy::{RowCopy, copy_rows};
pub use ends::{end_rows, end_rows_backward};
pub use gather::End;
#[doc(hidden)]
pub use padding::truncated_padding_mask;
pub use padding::{pad, padded_shape, padding_mask, unpad, unpadded_shape};
pub use pool::{broadcast, pool, pool_backward, pool_with_indices};
#[doc(hidden)]
pub use properties::{Property, property};
#[doc(hidden)]
pub use seq2col::{Reach, windows, windows_backward};
pub use seq2col::{seq2col, seq2col_backward, seq2col_shape};
#[doc(hidden)]
pub use softmax::{SoftmaxForm, softmax_form, softmax_form_backward};
pub use softmax::{softmax, softmax_backward};
