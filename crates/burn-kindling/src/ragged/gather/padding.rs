//! Between packed rows and a padded batch.

use burn::backend::Dispatch;
use burn::tensor::{Bool, DType, Tensor, kind::Basic};
use kindling_kernels::ragged::RowCopy;

use super::backend::UntrackedOps;
use super::{PadOptions, copy_rows, stock};
use crate::check::{other_result, require};
use crate::{Segments, is_accelerated};

/// Turns a packed batch into a padded one, for a layer that needs every sequence to have one
/// length.
///
/// `x` has shape `[rows, width]`, and the result has shape `[segments, length, width]`. Each
/// segment's rows come first, and its padding follows them. [`padding_mask`] marks the padding, and
/// [`unpad`] removes it. Unless the batch is truncated, all three may call [`Segments::longest`],
/// which reads from the device if the segments were made there.
///
/// # Panics
///
/// Panics if the length in `options` is less than that of the longest segment and they do not ask
/// for [truncation](PadOptions::with_truncation), or if `segments` does not have exactly the rows
/// of `x` or is on another device. It also panics if the result is [too large](crate#limits).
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
    named_pad("pad", x, segments, options)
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
    let shape = x.dims();
    named_unpad("unpad", x, &shape, segments, false)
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
    named_padding_mask("padding_mask", segments, length, false)
}

/// Like [`unpad`], for a batch that was [truncated](PadOptions::with_truncation). The rows that
/// were cut off come back as zeros.
///
/// # Panics
///
/// Panics if `x` does not have one entry for each segment, or if it is on another device.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// # use burn_kindling::{Segments, unpad_truncated};
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
/// let rows = unpad_truncated(Tensor::from_floats([[[2.0]], [[9.0]]], &device), &segments);
/// assert_eq!(rows.into_data().try_to_vec::<f32>().unwrap(), [2.0, 0.0, 9.0]);
/// ```
#[track_caller]
pub fn unpad_truncated(x: Tensor<3>, segments: &Segments) -> Tensor<2> {
    let shape = x.dims();
    named_unpad("unpad_truncated", x, &shape, segments, true)
}

/// Like [`padding_mask`], for a batch that was [truncated](PadOptions::with_truncation) to `length`.
///
/// # Panics
///
/// Panics if the result is [too large](crate#limits).
///
/// # Examples
///
/// ```
/// # use burn_kindling::{Segments, padding_mask_truncated};
/// # let device = burn::tensor::Device::flex();
/// let mask = padding_mask_truncated(&Segments::from_lengths(&[5, 1], &device).unwrap(), 2);
/// mask.to_data().assert_eq(&[[false, false], [false, true]].into(), false);
/// ```
#[track_caller]
pub fn padding_mask_truncated(segments: &Segments, length: usize) -> Tensor<2, Bool> {
    named_padding_mask("padding_mask_truncated", segments, length, true)
}

#[track_caller]
pub(in crate::ragged) fn named_pad<K: Basic>(
    op: &str,
    x: Tensor<2, K>,
    segments: &Segments,
    options: PadOptions,
) -> Tensor<3, K> {
    let PadOptions {
        length,
        value,
        truncate,
    } = options;
    require(op, segments.counts().packed_width("x", &x.dims()));
    let dtype = x.dtype();
    assert!(
        holds(dtype, value),
        "{op}: `x` has type {dtype:?}, which cannot hold the value {value}"
    );
    let length = match length {
        Some(length) if truncate => length,
        Some(length) => enough(op, segments, length),
        None => longest(op, segments),
    };
    copy_rows(op, x, segments, RowCopy::Pad { length, value })
}

/// `shape` is that of `x` as the caller gave it.
#[track_caller]
pub(in crate::ragged) fn named_unpad<K: Basic>(
    op: &str,
    x: Tensor<3, K>,
    shape: &[usize],
    segments: &Segments,
    truncated: bool,
) -> Tensor<2, K> {
    let ([batch, length, _], count) = (x.dims(), segments.len());
    if truncated {
        assert!(
            batch == count,
            "{op}: `x` has shape {shape:?}, but a batch of the {count} `segments` is needed"
        );
    } else if batch != count || length < segments.counts().longest() {
        let longest = longest(op, segments);
        assert!(
            batch == count && length >= longest,
            "{op}: `x` has shape {shape:?}, but a batch of the {count} `segments`, at least {longest} long, is needed"
        );
    }
    copy_rows(op, x, segments, RowCopy::Unpad)
}

#[track_caller]
fn named_padding_mask(
    op: &str,
    segments: &Segments,
    length: usize,
    truncated: bool,
) -> Tensor<2, Bool> {
    let device = segments.device();
    let dtype = device.settings().bool_dtype.into();
    other_result(op, &device, dtype, &[segments.len(), length]);
    let length = if truncated {
        length
    } else {
        enough(op, segments, length)
    };
    if is_accelerated(&device) {
        Tensor::from_dispatch(Dispatch::padding_mask(segments.bounds(), length, dtype))
    } else {
        stock::padding_mask(op, segments, length)
    }
}

/// `length`, if every segment fits in it.
#[track_caller]
fn enough(op: &str, segments: &Segments, length: usize) -> usize {
    if length < segments.counts().longest() {
        let longest = longest(op, segments);
        assert!(
            length >= longest,
            "{op}: `length` is {length}, but the longest segment has {longest} rows"
        );
    }
    length
}

/// The length of the longest segment, if no refill can change it. A replayed step checks nothing, so
/// it would lose rows in silence.
#[track_caller]
fn longest(op: &str, segments: &Segments) -> usize {
    assert!(
        !segments.is_refillable(),
        "{op}: after a refill, one of the `segments` may have all their {} rows; give a length and ask for truncation",
        segments.rows()
    );
    segments.longest()
}

/// Whether an element of `dtype` can be `value`. Floats round it.
fn holds(dtype: DType, value: f64) -> bool {
    let bits = if dtype.is_bool() {
        1
    } else {
        8 * dtype.size() as i32
    };
    let range = match dtype.is_int() {
        true => -2f64.powi(bits - 1)..2f64.powi(bits - 1),
        false => 0.0..2f64.powi(bits),
    };
    let is_whole = dtype.is_int() || dtype.is_uint() || dtype.is_bool();
    !is_whole || (value.fract() == 0.0 && range.contains(&value))
}
