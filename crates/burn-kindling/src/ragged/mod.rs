//! Ops on ragged sequences: the rows of many sequences, concatenated with no padding.

pub(crate) mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod gather;
mod segments;
mod softmax;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::{Int, Tensor};
use kindling_kernels::ragged::{Pooling, seq2col_shape};

use crate::check::{index_dtype, require, runs_ragged_kernels};
use backend::RaggedOps;
pub use gather::{PadOptions, pad, padding_mask, segment_first, segment_last, unpad};
pub use segments::{Segments, SegmentsError};
pub use softmax::segment_softmax;

/// Puts each row beside its neighbours: `[rows, width]` becomes `[rows, (2 * window + 1) * width]`.
///
/// Row `t` holds rows `t - window ..= t + window`, with zeros for those outside its own segment.
///
/// # Panics
///
/// If `segments` has another number of rows than `x`, or is on another device.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, seq2col};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[1.0], [2.0], [3.0]], &device);
/// let windows = seq2col(x, &segments, 1).into_data().to_vec::<f32>().unwrap();
/// assert_eq!(windows, [0.0, 1.0, 2.0, 1.0, 2.0, 0.0, 0.0, 3.0, 0.0]);
/// ```
#[doc(alias = "expand_window")]
#[track_caller]
pub fn seq2col(x: Tensor<2>, segments: &Segments, window: usize) -> Tensor<2> {
    const OP: &str = "seq2col";
    let [rows, wide] = require(OP, seq2col_shape(&x.dims(), &segments.counts(), window));
    if runs_ragged_kernels(OP, &x, segments, rows * wide) {
        Tensor::from_dispatch(Dispatch::seq2col(
            x.into_dispatch(),
            segments.bounds(),
            window,
        ))
    } else {
        stock::seq2col(x, segments, window)
    }
}

/// Sums each segment's rows: `[rows, width]` becomes `[segments, width]`. An empty one gives 0.
///
/// # Panics
///
/// If `segments` has another number of rows than `x`, or is on another device.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_sum};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
/// assert_eq!(segment_sum(x, &segments).into_data().to_vec::<f32>().unwrap(), [6.0, 0.0, 9.0]);
/// ```
#[doc(alias = "sum_pool")]
#[track_caller]
pub fn segment_sum(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    pool("segment_sum", x, segments, Pooling::Sum)
}

/// As [`segment_sum`], but the mean. An empty segment gives 0.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_mean};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
/// assert_eq!(segment_mean(x, &segments).into_data().to_vec::<f32>().unwrap(), [3.0, 0.0, 9.0]);
/// ```
#[doc(alias = "mean_pool")]
#[track_caller]
pub fn segment_mean(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    pool("segment_mean", x, segments, Pooling::Mean)
}

/// As [`segment_sum`], but the maximum. An empty segment gives 0.
///
/// NaN wins, the first row wins a tie, and the winner takes the whole gradient.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_max};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[-3.0], [-1.0], [9.0]], &device);
/// assert_eq!(segment_max(x, &segments).into_data().to_vec::<f32>().unwrap(), [-1.0, 0.0, 9.0]);
/// ```
#[doc(alias = "max_pool")]
#[track_caller]
pub fn segment_max(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    pool("segment_max", x, segments, Pooling::Max)
}

/// As [`segment_max`], with each winner's row, counted from its segment's start, or -1 if empty.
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

/// As [`segment_max`], but the minimum. NaN wins here too.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_min};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[3.0], [1.0], [9.0]], &device);
/// assert_eq!(segment_min(x, &segments).into_data().to_vec::<f32>().unwrap(), [1.0, 0.0, 9.0]);
/// ```
#[doc(alias = "min_pool")]
#[track_caller]
pub fn segment_min(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    pool("segment_min", x, segments, Pooling::Min)
}

/// As [`segment_min`], with each winner's row, counted from its segment's start, or -1 if empty.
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

/// Gives each row its segment's row of `x`: `[segments, width]` becomes `[rows, width]`.
///
/// # Panics
///
/// If `x` does not have one row for each segment, or is on another device.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_broadcast};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
/// let rows = segment_broadcast(x, &segments);
/// assert_eq!(rows.into_data().to_vec::<f32>().unwrap(), [2.0, 2.0, 9.0]);
/// ```
#[doc(alias = "repeat_interleave")]
#[track_caller]
pub fn segment_broadcast(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    const OP: &str = "segment_broadcast";
    let [rows, width] = require(OP, segments.counts().broadcast_shape("x", &x.dims()));
    if runs_ragged_kernels(OP, &x, segments, rows * width) {
        Tensor::from_dispatch(Dispatch::segment_broadcast(
            x.into_dispatch(),
            segments.bounds(),
        ))
    } else {
        stock::broadcast(x, segments)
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
    let index = index_dtype(op, &x.device(), segments.longest());
    if accelerated {
        let (winners, rows) =
            Dispatch::segment_winners(x.into_dispatch(), segments.bounds(), pooling, index);
        (Tensor::from_dispatch(winners), Tensor::from_dispatch(rows))
    } else {
        stock::winners(x, segments, pooling)
    }
}

#[track_caller]
fn pool(op: &str, x: Tensor<2>, segments: &Segments, pooling: Pooling) -> Tensor<2> {
    if pools_with_kernels(op, &x, segments) {
        Tensor::from_dispatch(Dispatch::segment_pool(
            x.into_dispatch(),
            segments.bounds(),
            pooling,
        ))
    } else {
        match pooling {
            Pooling::Sum => stock::sum(x, segments),
            Pooling::Mean => stock::mean(x, segments),
            Pooling::Max | Pooling::Min => stock::winners(x, segments, pooling).0,
            other => unreachable!("no public function pools by {other:?}"),
        }
    }
}

#[track_caller]
fn pools_with_kernels(op: &str, x: &Tensor<2>, segments: &Segments) -> bool {
    let width = require(op, segments.counts().packed_width("x", &x.dims()));
    runs_ragged_kernels(op, x, segments, segments.len().saturating_mul(width))
}
