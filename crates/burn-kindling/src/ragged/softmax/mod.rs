//! Softmax within each segment.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::Tensor;

use super::Segments;
use crate::check::{require, runs_ragged_kernels};
use backend::SoftmaxOps;

/// Takes the softmax down each column of each segment, so that those values add up to 1.
///
/// `x` and the result both have shape `[rows, width]`. For attention pooling, multiply the rows by
/// these weights and pass them to [`segment_sum`](super::segment_sum).
///
/// A score of negative infinity masks its row: it gives a weight of 0, even if every score in that
/// column of the segment is masked. A weight of 0 passes no gradient on, not even an infinite one.
/// A NaN or a positive infinity makes that column of its segment NaN.
///
/// # Panics
///
/// Panics if `segments` does not have exactly the rows of `x`, or is on another device.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_softmax};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 2], &device).unwrap();
/// let scores = Tensor::<2>::from_floats([[900.0], [900.0], [f32::NEG_INFINITY], [3.0]], &device);
/// let weights = segment_softmax(scores, &segments);
/// assert_eq!(weights.into_data().try_to_vec::<f32>().unwrap(), [0.5, 0.5, 0.0, 1.0]);
/// ```
#[doc(alias = "scatter_softmax", alias = "softmax_sequences")]
#[track_caller]
pub fn segment_softmax(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    named_softmax("segment_softmax", x, segments)
}

#[track_caller]
pub(crate) fn named_softmax(op: &str, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    require(op, segments.counts().packed_width("x", &x.dims()));
    if runs_ragged_kernels(op, &x, segments, &x.dims()) {
        Tensor::from_dispatch(Dispatch::segment_softmax(
            x.into_dispatch(),
            segments.bounds(),
        ))
    } else {
        stock::softmax(op, x, segments)
    }
}
