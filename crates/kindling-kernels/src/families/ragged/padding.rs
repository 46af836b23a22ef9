//! Between packed rows and a padded batch, `[segments, length, width]`.
//!
//! [`unpad`] is the gradient of [`pad`], and padding with zeros is the gradient of [`unpad`].

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::gather::{Route, gather};
use crate::launch::{KernelError, Launcher, Output, Target, TensorHandle, check};
use crate::primitives::segments::{Boundaries, DeviceSegments, SegmentCounts};

/// The shape of [`pad`]'s result for rows of `width`. It is an error if a segment is longer than
/// `length`.
///
/// ```
/// # use kindling_kernels::ragged::{SegmentTable, padded_shape};
/// let counts = SegmentTable::new(&[3, 2]).unwrap().counts();
/// assert_eq!(padded_shape(&counts, 4, 8)?, [2, 4, 8]);
/// assert!(padded_shape(&counts, 2, 8).is_err());
/// # Ok::<(), kindling_kernels::KernelError>(())
/// ```
pub fn padded_shape(
    segments: &SegmentCounts,
    length: usize,
    width: usize,
) -> Result<[usize; 3], KernelError> {
    let longest = segments.longest();
    if length < longest {
        return Err(KernelError::Argument(format!(
            "`length` is {length}, but the longest segment has {longest} rows"
        )));
    }
    check::elements(&[segments.segments().max(1), length, width.max(1)])?;
    Ok([segments.segments(), length, width])
}

/// The shape of [`unpad`]'s result for an input of `shape`.
///
/// ```
/// # use kindling_kernels::ragged::{SegmentTable, unpadded_shape};
/// let counts = SegmentTable::new(&[3, 2]).unwrap().counts();
/// assert_eq!(unpadded_shape(&[2, 4, 8], &counts)?, [5, 8]);
/// # Ok::<(), kindling_kernels::KernelError>(())
/// ```
pub fn unpadded_shape(
    shape: &[usize],
    segments: &SegmentCounts,
) -> Result<[usize; 2], KernelError> {
    let (count, longest) = (segments.segments(), segments.longest());
    match *shape {
        [batch, length, width] if batch == count && length >= longest => {
            Ok([segments.rows(), width])
        }
        _ => {
            let expected = format!("a batch of the {count} `segments`, at least {longest} long,");
            Err(check::wrong_shape("x", shape, expected))
        }
    }
}

/// Turns packed rows into a padded batch, `[segments, length, width]`. Each segment's rows come
/// first, and rows of `value` fill it up to `length`.
///
/// [`unpad`] undoes this, and is also its gradient.
///
/// ```
/// # use kindling_kernels::ragged::{pad, unpad};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let segments = device.segments(&[2, 1]);
/// let x = device.floats(&[3, 1], &[1.0, 2.0, 3.0]);
/// let padded = pad(launcher, &x, &segments, 2, -1.0)?;
/// assert_eq!(padded.shape()[..], [2, 2, 1]);
/// assert_eq!(device.read(&padded), [1.0, 2.0, 3.0, -1.0]);
///
/// let packed = unpad(launcher, &padded, &segments)?;
/// assert_eq!(device.read(&packed), [1.0, 2.0, 3.0]);
/// # Ok(()) });
/// ```
pub fn pad(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: &DeviceSegments,
    length: usize,
    value: f64,
) -> Result<TensorHandle, KernelError> {
    check::float("x", x)?;
    let width = segments.counts.packed_width("x", x.shape())?;
    let shape = padded_shape(&segments.counts, length, width)?;
    gather(launcher, x, segments, Route::Pad, &shape, value)
}

/// Drops the padding from a `[segments, length, width]` batch, and packs the other rows end to end.
///
/// Its gradient is [`pad`] with a `value` of zero. The example of [`pad`] shows both functions.
pub fn unpad(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: &DeviceSegments,
) -> Result<TensorHandle, KernelError> {
    check::float("x", x)?;
    let shape = unpadded_shape(x.shape(), &segments.counts)?;
    gather(launcher, x, segments, Route::Unpad, &shape, 0.0)
}

/// Marks the padding in a padded batch. The result is a `[segments, length]` tensor of the integer
/// type `dtype`, with 1 where [`pad`] fills a row and 0 where it copies one.
///
/// ```
/// # use cubecl::prelude::*;
/// # use kindling_kernels::ragged::padding_mask;
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let segments = device.segments(&[2, 1]);
/// let mask = padding_mask(launcher, &segments, 3, i32::elem_type_native())?;
/// assert_eq!(device.read_ints(&mask), [0, 0, 1, 0, 1, 1]);
/// # Ok(()) });
/// ```
pub fn padding_mask(
    launcher: &Launcher,
    segments: &DeviceSegments,
    length: usize,
    dtype: ElemType,
) -> Result<TensorHandle, KernelError> {
    padded_shape(&segments.counts, length, 1)?;
    truncated_padding_mask(launcher, segments, length, dtype)
}

/// As [`padding_mask`], where a segment may be longer than `length`.
pub fn truncated_padding_mask(
    launcher: &Launcher,
    segments: &DeviceSegments,
    length: usize,
    dtype: ElemType,
) -> Result<TensorHandle, KernelError> {
    if !matches!(dtype, ElemType::Int(_) | ElemType::UInt(_)) {
        return Err(check::wrong_type("mask", dtype, "an integer"));
    }
    let count = segments.counts.segments();
    check::elements(&[count.max(1), length])?;
    let width = launcher.vector_width(dtype);
    let out = Output::row_major(launcher, &[count, length], dtype, width);
    if !out.is_empty() {
        let grid = out.grid(launcher, 1, [&segments.table])?;
        // SAFETY: ids are held below `count`, and `Target` keeps every write within the mask.
        unsafe {
            mark_padding::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                width,
                segments.arg(),
                out.arg(),
                count,
                length,
                dtype,
            );
        }
    }
    Ok(out.finish())
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn mark_padding<M: Int, N: Size>(
    segments: &Boundaries,
    out: &mut Target<M, N>,
    count: usize,
    by_length: FastDivmod<usize>,
    #[define(M)] _dtype: ElemType,
) {
    let mut marks = Vector::<M, N>::empty();
    #[unroll]
    for lane in 0..N::value() {
        let (id, place) = by_length.div_mod(out.position(0usize, 1usize) + lane);
        let id = id.min(count - 1);
        marks.insert(
            lane,
            M::cast_from(place >= segments.end(id) - segments.start(id)),
        );
    }
    let index = out.share(0usize, 1usize);
    out.write(index, marks);
}
