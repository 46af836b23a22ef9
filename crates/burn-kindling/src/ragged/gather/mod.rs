//! Ops that copy whole rows: a segment's ends, and to and from a padded batch.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::{Bool, Tensor};
use kindling_kernels::ragged::{End, padded_shape, unpadded_shape};
use serde::{Deserialize, Serialize};

use super::{Segments, pools_with_kernels};
use crate::check::{other_result, require, runs_ragged_kernels};
use crate::is_accelerated;
use backend::{GatherOps, UntrackedOps};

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
    end_rows("segment_first", x, segments, End::First)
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
    end_rows("segment_last", x, segments, End::Last)
}

#[track_caller]
fn end_rows(op: &str, x: Tensor<2>, segments: &Segments, end: End) -> Tensor<2> {
    if pools_with_kernels(op, &x, segments) {
        Tensor::from_dispatch(Dispatch::segment_end(
            x.into_dispatch(),
            segments.bounds(),
            end,
        ))
    } else {
        stock::end_rows(op, x, segments, end)
    }
}

/// The length that [`pad`] pads to, and the value that it pads with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PadOptions {
    length: Option<usize>,
    #[serde(with = "kindling_kernels::any_float")]
    value: f64,
}

impl PadOptions {
    /// Pads with zeros, to the length of the longest segment.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PadOptions, Segments, pad};
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// let batch = pad(Tensor::ones([3, 1], &device), &segments, PadOptions::new());
    /// assert_eq!(batch.into_data().try_to_vec::<f32>()?, [1.0, 1.0, 1.0, 0.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn new() -> Self {
        Self::default()
    }

    /// Pads to `length` rows, which must be enough for the longest segment.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PadOptions, Segments, pad};
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// let batch = pad(Tensor::ones([3, 1], &device), &segments, PadOptions::new().with_length(8));
    /// assert_eq!(batch.dims(), [2, 8, 1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_length(mut self, length: usize) -> Self {
        self.length = Some(length);
        self
    }

    /// Pads with `value` instead of zero.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PadOptions, Segments, pad};
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// let batch = pad(Tensor::ones([3, 1], &device), &segments, PadOptions::new().with_value(9.0));
    /// assert_eq!(batch.into_data().try_to_vec::<f32>()?, [1.0, 1.0, 1.0, 9.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_value(mut self, value: f64) -> Self {
        self.value = value;
        self
    }
}

/// Turns a packed batch into a padded one, for a layer that needs every sequence to have one
/// length.
///
/// `x` has shape `[rows, width]`, and the result has shape `[segments, length, width]`. Each
/// segment's rows come first, and its padding follows them. [`padding_mask`] marks the padding, and
/// [`unpad`] removes it.
///
/// # Panics
///
/// Panics if the length in `options` is less than that of the longest segment, or if `segments`
/// does not have exactly the rows of `x` or is on another device. It also panics if the result is
/// [too large](crate#limits).
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{PadOptions, Segments, pad};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
/// let batch = pad(x, &segments, PadOptions::new().with_length(3).with_value(-1.0));
/// assert_eq!(batch.dims(), [2, 3, 1]);
/// assert_eq!(batch.into_data().try_to_vec::<f32>().unwrap(), [2.0, 4.0, -1.0, 9.0, -1.0, -1.0]);
/// ```
#[doc(
    alias = "pad_sequence",
    alias = "to_padded_tensor",
    alias = "to_dense_batch"
)]
#[track_caller]
pub fn pad(x: Tensor<2>, segments: &Segments, options: PadOptions) -> Tensor<3> {
    const OP: &str = "pad";
    let (counts, value) = (segments.counts(), options.value);
    let length = options.length.unwrap_or(counts.longest());
    let width = require(OP, counts.packed_width("x", &x.dims()));
    let shape = require(OP, padded_shape(&counts, length, width));
    if runs_ragged_kernels(OP, &x, segments, &shape) {
        let (x, bounds) = (x.into_dispatch(), segments.bounds());
        Tensor::from_dispatch(Dispatch::pad_segments(x, bounds, length, value))
    } else {
        stock::pad(OP, x, segments, shape, value)
    }
}

/// Turns a padded batch back into a packed one.
///
/// `x` has shape `[segments, length, width]`, and the result has shape `[rows, width]`. The batch
/// may be longer than the longest segment.
///
/// # Panics
///
/// Panics if `x` does not have one entry for each segment, if it is shorter than the longest
/// segment, or if it is on another device.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, unpad};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
/// let batch = Tensor::<3>::from_floats([[[2.0], [4.0]], [[9.0], [0.0]]], &device);
/// assert_eq!(unpad(batch, &segments).into_data().try_to_vec::<f32>().unwrap(), [2.0, 4.0, 9.0]);
/// ```
#[track_caller]
pub fn unpad(x: Tensor<3>, segments: &Segments) -> Tensor<2> {
    const OP: &str = "unpad";
    let shape = require(OP, unpadded_shape(&x.dims(), &segments.counts()));
    if runs_ragged_kernels(OP, &x, segments, &shape) {
        Tensor::from_dispatch(Dispatch::unpad_segments(
            x.into_dispatch(),
            segments.bounds(),
        ))
    } else {
        stock::unpad(OP, x, segments)
    }
}

/// Returns a mask of shape `[segments, length]` that is true wherever a batch from [`pad`] holds
/// padding.
///
/// Burn's attention and transformer layers take this mask as `mask_pad`. They panic on a batch of
/// length 0, so pad to at least 1 if every segment may be empty.
///
/// # Panics
///
/// Panics if `length` is less than that of the longest segment, or if the result is [too
/// large](crate#limits).
///
/// # Examples
///
/// ```
/// # use burn::nn::attention::{MhaInput, MultiHeadAttentionConfig};
/// # use burn::tensor::Tensor;
/// # use burn_kindling::{PadOptions, Segments, pad, padding_mask, unpad};
/// # let device = burn::tensor::Device::flex();
/// let segments = Segments::from_lengths(&[2, 1], &device)?;
/// let length = segments.longest().max(1);
/// let mask = padding_mask(&segments, length);
/// assert_eq!(mask.to_data().iter::<bool>().collect::<Vec<_>>(), [false, false, false, true]);
///
/// let attention = MultiHeadAttentionConfig::new(8, 2).init(&device);
/// let batch = pad(Tensor::ones([3, 8], &device), &segments, PadOptions::new().with_length(length));
/// let attended = attention.forward(MhaInput::self_attn(batch).mask_pad(mask)).context;
/// assert_eq!(unpad(attended, &segments).dims(), [3, 8]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[doc(alias = "mask_pad", alias = "key_padding_mask")]
#[track_caller]
pub fn padding_mask(segments: &Segments, length: usize) -> Tensor<2, Bool> {
    const OP: &str = "padding_mask";
    let device = segments.device();
    let dtype = device.settings().bool_dtype.into();
    other_result(OP, &device, dtype, &[segments.len(), length]);
    require(OP, padded_shape(&segments.counts(), length, 1));
    if is_accelerated(&device) {
        Tensor::from_dispatch(Dispatch::padding_mask(segments.bounds(), length, dtype))
    } else {
        stock::padding_mask(OP, segments, length)
    }
}
