//! Ops on batches of sequences that have different lengths, with no padding.
//!
//! A packed batch holds the rows of all its sequences end to end, in one tensor of shape
//! `[rows, width]`. A [`Segments`] records how many rows belong to each sequence. Make it once for
//! a batch, and pass it to every op. No op here lets a value cross from one segment into another.
//!
//! ```text
//! rows:      the  cat  sat  go  we  won
//! segments:  |---- 3 ----|  |1| |- 2 -|
//! ```
//!
//! | To do this | Use |
//! |---|---|
//! | Pool each sequence to one row | [`segment_sum`], [`segment_mean`], [`segment_max`], [`segment_min`] |
//! | Take one row of each sequence | [`segment_first`], [`segment_last`] |
//! | Give each row a value of its sequence | [`segment_broadcast`] |
//! | Turn scores into weights within each sequence | [`segment_softmax`], [`segment_log_softmax`], [`segment_logsumexp`] |
//! | Put each row beside its neighbours | [`seq2col`], [`seq2col_with_reach`] |
//! | Call a layer that needs a padded batch | [`pad`], [`padding_mask`], [`unpad`] |
//! | Do these on other ranks, or on `Int` and `Bool` tensors | [`RaggedExt`], [`RaggedFloatExt`] |
//! | Make a new batch from some of the sequences | [`Selection`] |
//!
//! The same `Segments` also restarts a [scan](crate::scans), groups ids into
//! [bags](crate::embedding), and bounds a [convolution](crate::window_linear).
//!
//! # Examples
//!
//! This subtracts each sequence's own mean from its rows.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_kindling::ragged::{Segments, segment_broadcast, segment_mean};
//!
//! let device = Device::flex();
//! let segments = Segments::from_lengths(&[3, 2], &device)?;
//! let x = Tensor::<2>::from_floats([[1.0], [2.0], [6.0], [10.0], [20.0]], &device);
//!
//! let means = segment_mean(x.clone(), &segments);
//! assert_eq!(means.to_data().try_to_vec::<f32>()?, [3.0, 15.0]);
//!
//! let centred = x - segment_broadcast(means, &segments);
//! assert_eq!(centred.into_data().try_to_vec::<f32>()?, [-2.0, -1.0, 3.0, -5.0, 5.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod extension;
mod gather;
pub(crate) mod ranks;
mod segments;
mod softmax;
pub(crate) mod stock;

use burn::backend::Dispatch;
use burn::tensor::{Int, Tensor};
pub use kindling_kernels::ragged::Pooling;
use kindling_kernels::ragged::Reach;

use crate::check::{index_dtype, require, runs_ragged_kernels};
use backend::RaggedOps;
pub use extension::{RaggedExt, RaggedFloatExt};
pub use gather::{
    PadOptions, pad, padding_mask, padding_mask_truncated, segment_first, segment_last, unpad,
    unpad_truncated,
};
pub use segments::{Segments, SegmentsError, Selection};
pub(crate) use softmax::named_softmax;
pub use softmax::{segment_log_softmax, segment_logsumexp, segment_softmax};

/// Puts each row side by side with the `window` rows before it and the `window` rows after it.
///
/// `x` has shape `[rows, width]`, and the result has shape `[rows, (2 * window + 1) * width]`. Row
/// `t` of the result holds rows `t - window` to `t + window` of `x`, with zeros in place of any
/// that lie outside the segment of row `t`.
///
/// # Panics
///
/// Panics if `segments` does not have exactly the rows of `x`, or is on another device. It also
/// panics if the result is [too large](crate#limits).
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, seq2col};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[1.0], [2.0], [3.0]], &device);
/// let windows = seq2col(x, &segments, 1).into_data().try_to_vec::<f32>().unwrap();
/// assert_eq!(windows, [0.0, 1.0, 2.0, 1.0, 2.0, 0.0, 0.0, 3.0, 0.0]);
/// ```
#[doc(alias = "expand_window")]
#[track_caller]
pub fn seq2col(x: Tensor<2>, segments: &Segments, window: usize) -> Tensor<2> {
    named_seq2col("seq2col", x, segments, window)
}

/// Like [`seq2col`], with `before` rows before each row and `after` rows after it. With `after` at 0
/// the window is causal.
///
/// The result has shape `[rows, (before + 1 + after) * width]`.
///
/// # Panics
///
/// Panics in the same cases as [`seq2col`].
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, seq2col_with_reach};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[1.0], [2.0], [3.0]], &device);
/// let causal = seq2col_with_reach(x, &segments, 1, 0);
/// assert_eq!(causal.into_data().try_to_vec::<f32>().unwrap(), [0.0, 1.0, 1.0, 2.0, 0.0, 3.0]);
/// ```
#[track_caller]
pub fn seq2col_with_reach(
    x: Tensor<2>,
    segments: &Segments,
    before: usize,
    after: usize,
) -> Tensor<2> {
    named_windows("seq2col_with_reach", x, segments, Reach { before, after })
}

#[track_caller]
pub(crate) fn named_seq2col(
    op: &str,
    x: Tensor<2>,
    segments: &Segments,
    window: usize,
) -> Tensor<2> {
    named_windows(op, x, segments, Reach::even(window))
}

#[track_caller]
fn named_windows(op: &str, x: Tensor<2>, segments: &Segments, reach: Reach) -> Tensor<2> {
    let shape = require(op, reach.shape(&x.dims(), &segments.counts()));
    if runs_ragged_kernels(op, &x, segments, &shape) {
        Tensor::from_dispatch(Dispatch::seq2col(
            x.into_dispatch(),
            segments.bounds(),
            reach,
        ))
    } else {
        stock::seq2col(op, x, segments, reach)
    }
}

/// Adds up the rows of each segment.
///
/// `x` has shape `[rows, width]`, and the result has shape `[segments, width]`. An empty segment
/// gives zeros.
///
/// # Panics
///
/// Panics if `segments` does not have exactly the rows of `x`, or is on another device.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_sum};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
/// assert_eq!(segment_sum(x, &segments).into_data().try_to_vec::<f32>().unwrap(), [6.0, 0.0, 9.0]);
/// ```
#[doc(alias = "sum_pool")]
#[track_caller]
pub fn segment_sum(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    named_pool("segment_sum", x, segments, Pooling::Sum)
}

/// Averages the rows of each segment.
///
/// `x` has shape `[rows, width]`, and the result has shape `[segments, width]`. An empty segment
/// gives zeros.
///
/// # Panics
///
/// Panics if `segments` does not have exactly the rows of `x`, or is on another device.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_mean};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
/// assert_eq!(segment_mean(x, &segments).into_data().try_to_vec::<f32>().unwrap(), [3.0, 0.0, 9.0]);
/// ```
#[doc(alias = "mean_pool")]
#[track_caller]
pub fn segment_mean(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    named_pool("segment_mean", x, segments, Pooling::Mean)
}

/// Finds the largest value in each column of each segment.
///
/// `x` has shape `[rows, width]`, and the result has shape `[segments, width]`. An empty segment
/// gives zeros. A NaN wins over any number, and the first row wins a tie. The row that wins takes
/// the whole gradient.
///
/// # Panics
///
/// Panics if `segments` does not have exactly the rows of `x`, or is on another device.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_max};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[-3.0], [-1.0], [9.0]], &device);
/// assert_eq!(segment_max(x, &segments).into_data().try_to_vec::<f32>().unwrap(), [-1.0, 0.0, 9.0]);
/// ```
#[doc(alias = "max_pool")]
#[track_caller]
pub fn segment_max(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    named_pool("segment_max", x, segments, Pooling::Max)
}

/// Like [`segment_max`], but also returns the row that each value came from.
///
/// Rows are counted from the start of their segment, and an empty segment gives -1.
///
/// # Panics
///
/// Panics in the same cases as [`segment_max`], and if the device's integer type cannot number the
/// rows of the longest segment.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_max_with_indices};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[-3.0], [-1.0], [9.0]], &device);
/// let (_, rows) = segment_max_with_indices(x, &segments);
/// assert_eq!(rows.into_data().iter::<i64>().collect::<Vec<_>>(), [1, -1, 0]);
/// ```
#[track_caller]
pub fn segment_max_with_indices(x: Tensor<2>, segments: &Segments) -> (Tensor<2>, Tensor<2, Int>) {
    pool_with_indices("segment_max_with_indices", x, segments, Pooling::Max)
}

/// Finds the smallest value in each column of each segment.
///
/// `x` has shape `[rows, width]`, and the result has shape `[segments, width]`. An empty segment
/// gives zeros. A NaN wins over any number, and the first row wins a tie. The row that wins takes
/// the whole gradient.
///
/// # Panics
///
/// Panics if `segments` does not have exactly the rows of `x`, or is on another device.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_min};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[3.0], [1.0], [9.0]], &device);
/// assert_eq!(segment_min(x, &segments).into_data().try_to_vec::<f32>().unwrap(), [1.0, 0.0, 9.0]);
/// ```
#[doc(alias = "min_pool")]
#[track_caller]
pub fn segment_min(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    named_pool("segment_min", x, segments, Pooling::Min)
}

/// Like [`segment_min`], but also returns the row that each value came from.
///
/// Rows are counted from the start of their segment, and an empty segment gives -1.
///
/// # Panics
///
/// Panics in the same cases as [`segment_min`], and if the device's integer type cannot number the
/// rows of the longest segment.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_min_with_indices};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[3.0], [1.0], [9.0]], &device);
/// let (_, rows) = segment_min_with_indices(x, &segments);
/// assert_eq!(rows.into_data().iter::<i64>().collect::<Vec<_>>(), [1, -1, 0]);
/// ```
#[track_caller]
pub fn segment_min_with_indices(x: Tensor<2>, segments: &Segments) -> (Tensor<2>, Tensor<2, Int>) {
    pool_with_indices("segment_min_with_indices", x, segments, Pooling::Min)
}

/// Repeats each row of `x` once for every row of its segment.
///
/// `x` has shape `[segments, width]`, and the result has shape `[rows, width]`. Use it to bring a
/// pooled value back to the rows that it came from.
///
/// # Panics
///
/// Panics if `x` does not have one row for each segment, if it is on another device, or if the
/// result is [too large](crate#limits).
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_broadcast};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
/// let rows = segment_broadcast(x, &segments);
/// assert_eq!(rows.into_data().try_to_vec::<f32>().unwrap(), [2.0, 2.0, 9.0]);
/// ```
#[doc(alias = "repeat_interleave")]
#[track_caller]
pub fn segment_broadcast(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    named_broadcast("segment_broadcast", x, segments)
}

#[track_caller]
fn named_broadcast(op: &str, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    let accelerated = runs_ragged_kernels(op, &x, segments, &[segments.rows(), x.dims()[1]]);
    require(op, segments.counts().broadcast_shape("x", &x.dims()));
    if accelerated {
        Tensor::from_dispatch(Dispatch::segment_broadcast(
            x.into_dispatch(),
            segments.bounds(),
        ))
    } else {
        stock::broadcast(op, x, segments)
    }
}

#[track_caller]
fn pool_with_indices(
    op: &str,
    x: Tensor<2>,
    segments: &Segments,
    pooling: Pooling,
) -> (Tensor<2>, Tensor<2, Int>) {
    let accelerated = pools_with_kernels(op, &x, segments);
    let index = index_dtype(
        op,
        &x.device(),
        segments.counts().longest(),
        &[segments.len(), x.dims()[1]],
    );
    if accelerated {
        let (winners, rows) =
            Dispatch::segment_winners(x.into_dispatch(), segments.bounds(), pooling, index);
        (Tensor::from_dispatch(winners), Tensor::from_dispatch(rows))
    } else {
        let (winners, positions) = stock::pool(op, x, segments, pooling);
        let [_, width] = winners.dims();
        (winners, stock::winners(&positions, segments, width, index))
    }
}

#[track_caller]
pub(crate) fn named_pool(
    op: &str,
    x: Tensor<2>,
    segments: &Segments,
    pooling: Pooling,
) -> Tensor<2> {
    if pools_with_kernels(op, &x, segments) {
        Tensor::from_dispatch(Dispatch::segment_pool(
            x.into_dispatch(),
            segments.bounds(),
            pooling,
        ))
    } else {
        match pooling {
            Pooling::Sum | Pooling::Mean | Pooling::Max | Pooling::Min => {
                stock::pool(op, x, segments, pooling).0
            }
            other => panic!("{op}: {other:?} needs a newer burn-kindling"),
        }
    }
}

#[track_caller]
fn pools_with_kernels(op: &str, x: &Tensor<2>, segments: &Segments) -> bool {
    let width = require(op, segments.counts().packed_width("x", &x.dims()));
    runs_ragged_kernels(op, x, segments, &[segments.len(), width])
}
