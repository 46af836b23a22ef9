//! Ops on `[rows, width]` arrays whose rows fall into segments of the given lengths.

mod batch;
mod broadcast;
mod ends;
pub mod oracle;
mod padding;
mod pool;
mod seq2col;
mod softmax;

pub(crate) use batch::Batch;
pub(crate) use broadcast::segment_broadcast;
pub(crate) use ends::{segment_first, segment_last};
pub(crate) use padding::{pad, unpad};
pub(crate) use pool::{segment_max, segment_mean, segment_min, segment_sum};
pub(crate) use seq2col::{Seq2col, seq2col};
pub(crate) use softmax::{segment_log_softmax, segment_logsumexp, segment_softmax};
