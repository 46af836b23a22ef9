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
use crate::check::{require, runs_kernels_on, runs_ragged_kernels};
use backend::{GatherOps, UntrackedOps};

/// Each segment's first row: `[rows, width]` becomes `[segments, width]`. An empty one gives 0.
///
/// # Panics
///
/// If `segments` has another number of rows than `x`, or is on another device.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_first};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
/// assert_eq!(segment_first(x, &segments).into_data().to_vec::<f32>().unwrap(), [2.0, 0.0, 9.0]);
/// ```
#[doc(alias = "reduce_first")]
#[track_caller]
pub fn segment_first(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    end_rows("segment_first", x, segments, End::First)
}

/// As [`segment_first`], but the last row.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, segment_last};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 0, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
/// assert_eq!(segment_last(x, &segments).into_data().to_vec::<f32>().unwrap(), [4.0, 0.0, 9.0]);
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
        stock::end_rows(x, segments, end)
    }
}

/// How [`pad`] fills a batch: by default with zeros, up to the longest segment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PadOptions {
    length: Option<usize>,
    #[serde(with = "kindling_kernels::any_float")]
    value: f64,
}

impl PadOptions {
    /// Zeros, up to the longest segment.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PadOptions, Segments, pad};
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// let batch = pad(Tensor::ones([3, 1], &device), &segments, PadOptions::new());
    /// assert_eq!(batch.into_data().to_vec::<f32>()?, [1.0, 1.0, 1.0, 0.0]);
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

    /// Pads with `value`.
    ///
    /// ```
    /// # use burn::tensor::Tensor;
    /// # use burn_kindling::{PadOptions, Segments, pad};
    /// # let device = burn::tensor::Device::flex();
    /// let segments = Segments::from_lengths(&[2, 1], &device)?;
    /// let batch = pad(Tensor::ones([3, 1], &device), &segments, PadOptions::new().with_value(9.0));
    /// assert_eq!(batch.into_data().to_vec::<f32>()?, [1.0, 1.0, 1.0, 9.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_value(mut self, value: f64) -> Self {
        self.value = value;
        self
    }
}

/// Makes a padded batch: `[rows, width]` becomes `[segments, length, width]`, with each segment's
/// rows first and its padding after. [`unpad`] goes back, and [`padding_mask`] marks the padding.
///
/// # Panics
///
/// If the length asked for is less than the longest segment's, or if `segments` has another number
/// of rows than `x` or is on another device.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{PadOptions, Segments, pad};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
/// let x = Tensor::<2>::from_floats([[2.0], [4.0], [9.0]], &device);
/// let batch = pad(x, &segments, PadOptions::new().with_length(3).with_value(-1.0));
/// assert_eq!(batch.dims(), [2, 3, 1]);
/// assert_eq!(batch.into_data().to_vec::<f32>().unwrap(), [2.0, 4.0, -1.0, 9.0, -1.0, -1.0]);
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
    if runs_ragged_kernels(OP, &x, segments, shape.iter().product()) {
        let (x, bounds) = (x.into_dispatch(), segments.bounds());
        Tensor::from_dispatch(Dispatch::pad_segments(x, bounds, length, value))
    } else {
        stock::pad(x, segments, shape, value)
    }
}

/// Drops a batch's padding: `[segments, length, width]` becomes `[rows, width]`.
///
/// # Panics
///
/// If `x` does not have an entry for each segment, is shorter than the longest, or is on another
/// device.
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, unpad};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
/// let batch = Tensor::<3>::from_floats([[[2.0], [4.0]], [[9.0], [0.0]]], &device);
/// assert_eq!(unpad(batch, &segments).into_data().to_vec::<f32>().unwrap(), [2.0, 4.0, 9.0]);
/// ```
#[track_caller]
pub fn unpad(x: Tensor<3>, segments: &Segments) -> Tensor<2> {
    const OP: &str = "unpad";
    let [rows, width] = require(OP, unpadded_shape(&x.dims(), &segments.counts()));
    if runs_ragged_kernels(OP, &x, segments, rows * width) {
        Tensor::from_dispatch(Dispatch::unpad_segments(
            x.into_dispatch(),
            segments.bounds(),
        ))
    } else {
        stock::unpad(x, segments)
    }
}

/// `[segments, length]`, true where a batch from [`pad`] holds padding. Burn's attention and
/// transformer layers take this as `mask_pad`.
///
/// # Panics
///
/// If `length` is less than the longest segment's.
///
/// ```
/// # use burn::nn::attention::{MhaInput, MultiHeadAttentionConfig};
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{PadOptions, Segments, pad, padding_mask, unpad};
/// # let device = Device::flex();
/// let attention = MultiHeadAttentionConfig::new(8, 2).init(&device);
/// let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
/// let mask = padding_mask(&segments, segments.longest());
/// assert_eq!(mask.to_data().iter::<bool>().collect::<Vec<_>>(), [false, false, false, true]);
///
/// let batch = pad(Tensor::ones([3, 8], &device), &segments, PadOptions::new());
/// let attended = attention.forward(MhaInput::self_attn(batch).mask_pad(mask)).context;
/// assert_eq!(unpad(attended, &segments).dims(), [3, 8]);
/// ```
#[doc(alias = "mask_pad", alias = "key_padding_mask")]
#[track_caller]
pub fn padding_mask(segments: &Segments, length: usize) -> Tensor<2, Bool> {
    const OP: &str = "padding_mask";
    let [batch, ..] = require(OP, padded_shape(&segments.counts(), length, 1));
    let device = segments.device();
    if runs_kernels_on(OP, &device, batch * length) {
        let dtype = device.settings().bool_dtype.into();
        Tensor::from_dispatch(Dispatch::padding_mask(segments.bounds(), length, dtype))
    } else {
        stock::padding_mask(segments, length)
    }
}
