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

/// The softmax down each column of `x`, within each segment. The shape stays `[rows, width]`.
///
/// An element of -inf gives 0, even if all in its segment's column are, so -inf masks a row out. A
/// weight of 0 passes no gradient on, not even an infinite one. NaN or +inf makes its segment's
/// column NaN.
///
/// # Panics
///
/// If `segments` has another number of rows than `x`, or is on another device.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_softmax};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 2], &device).unwrap();
/// let scores = Tensor::<2>::from_floats([[900.0], [900.0], [f32::NEG_INFINITY], [3.0]], &device);
/// let weights = segment_softmax(scores, &segments);
/// assert_eq!(weights.into_data().to_vec::<f32>().unwrap(), [0.5, 0.5, 0.0, 1.0]);
/// ```
#[doc(alias = "scatter_softmax", alias = "softmax_sequences")]
#[track_caller]
pub fn segment_softmax(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    const OP: &str = "segment_softmax";
    let width = require(OP, segments.counts().packed_width("x", &x.dims()));
    if runs_ragged_kernels(OP, &x, segments, segments.rows() * width) {
        Tensor::from_dispatch(Dispatch::segment_softmax(
            x.into_dispatch(),
            segments.bounds(),
        ))
    } else {
        stock::softmax(x, segments)
    }
}
