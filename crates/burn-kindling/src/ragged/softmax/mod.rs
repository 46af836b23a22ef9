//! Softmax within each segment, and its logarithmic forms.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::Tensor;
use kindling_kernels::ragged::SoftmaxForm;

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

/// The logarithm of [`segment_softmax`], which stays finite where the weight itself rounds to 0.
///
/// A score of negative infinity gives negative infinity, even if every score in that column of the
/// segment is. A NaN or a positive infinity makes that column of its segment NaN.
///
/// # Panics
///
/// Panics in the same cases as [`segment_softmax`].
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_log_softmax};
/// # let device = Device::flex();
/// let scores = Tensor::<2>::from_floats([[0.0], [-104.0]], &device);
/// let logs = segment_log_softmax(scores, &Segments::single(2, &device));
/// assert_eq!(logs.into_data().try_to_vec::<f32>().unwrap(), [0.0, -104.0]);
/// ```
#[doc(alias = "scatter_log_softmax")]
#[track_caller]
pub fn segment_log_softmax(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    softmax_form("segment_log_softmax", x, segments, SoftmaxForm::Logs)
}

/// Takes `ln(sum(exp(x)))` down each column of each segment, without overflow.
///
/// `x` has shape `[rows, width]`, and the result has shape `[segments, width]`. An empty segment
/// gives negative infinity, as does a column of nothing else, and neither passes a gradient on. A
/// NaN or a positive infinity gives NaN.
///
/// # Panics
///
/// Panics in the same cases as [`segment_softmax`].
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_logsumexp};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[900.0], [-900.0]], &device);
/// let sums = segment_logsumexp(x, &segments).into_data().try_to_vec::<f32>().unwrap();
/// assert_eq!(sums, [900.0, f32::NEG_INFINITY]);
/// ```
#[doc(alias = "scatter_logsumexp")]
#[track_caller]
pub fn segment_logsumexp(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    softmax_form("segment_logsumexp", x, segments, SoftmaxForm::LogSum)
}

#[track_caller]
pub(crate) fn named_softmax(op: &str, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    softmax_form(op, x, segments, SoftmaxForm::Weights)
}

#[track_caller]
pub(super) fn softmax_form(
    op: &str,
    x: Tensor<2>,
    segments: &Segments,
    form: SoftmaxForm,
) -> Tensor<2> {
    let counts = segments.counts();
    let width = require(op, counts.packed_width("x", &x.dims()));
    if runs_ragged_kernels(op, &x, segments, &[form.rows(&counts), width]) {
        Tensor::from_dispatch(Dispatch::segment_softmax(
            x.into_dispatch(),
            segments.bounds(),
            form,
        ))
    } else {
        stock::softmax(op, x, segments, form)
    }
}
