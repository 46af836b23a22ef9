//! Ops that copy whole rows: a segment's ends, and to and from a padded batch.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod options;
mod padding;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::{Tensor, kind::Basic};
use kindling_kernels::ragged::{End, RowCopy};

use super::Segments;
use crate::check::{require, runs_ragged_kernels};
use backend::{GatherOps, UntrackedOps};
pub use options::PadOptions;
pub(super) use padding::{named_pad, named_unpad};
pub use padding::{pad, padding_mask, padding_mask_truncated, unpad, unpad_truncated};

/// Takes the first row of each segment.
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
/// # use burn_kindling::{Segments, segment_first};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
/// assert_eq!(segment_first(x, &segments).into_data().try_to_vec::<f32>().unwrap(), [2.0, 0.0, 9.0]);
/// ```
#[doc(alias = "reduce_first")]
#[track_caller]
pub fn segment_first(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    copy_rows("segment_first", x, segments, RowCopy::FromEnd(End::First))
}

/// Takes the last row of each segment, such as the final state of a recurrence.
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
/// # use burn_kindling::{Segments, segment_last};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
/// assert_eq!(segment_last(x, &segments).into_data().try_to_vec::<f32>().unwrap(), [4.0, 0.0, 9.0]);
/// ```
#[doc(alias = "reduce_last")]
#[track_caller]
pub fn segment_last(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    copy_rows("segment_last", x, segments, RowCopy::FromEnd(End::Last))
}

#[track_caller]
pub(super) fn copy_rows<const D: usize, const R: usize, K: Basic>(
    op: &str,
    x: Tensor<D, K>,
    segments: &Segments,
    copy: RowCopy,
) -> Tensor<R, K> {
    let shape = require(op, copy.shape(&x.dims(), &segments.counts()));
    if !runs_ragged_kernels(op, &x, segments, &shape) {
        return stock::copy_rows(op, x, segments, copy, std::array::from_fn(|dim| shape[dim]));
    }
    let (dtype, x, bounds) = (x.dtype(), x.into_dispatch(), segments.bounds());
    Tensor::from_dispatch(if dtype.is_float() {
        Dispatch::copy_float_rows(x, bounds, copy)
    } else if dtype.is_bool() {
        Dispatch::copy_bool_rows(x, bounds, copy)
    } else {
        Dispatch::copy_int_rows(x, bounds, copy)
    })
}
