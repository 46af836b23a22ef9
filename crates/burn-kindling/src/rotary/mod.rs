//! The rotary position embedding.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod options;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::{DType, Int, Tensor};
use kindling_kernels::rotary::{Frequencies, Rotation};

use crate::Segments;
use crate::check::{self, require, runs_kernels_for, runs_ragged_kernels, same_device, types};
use crate::stock::check_scratch;
use backend::{Places, RotaryOps};
pub use options::RotaryOptions;

/// Applies the rotary position embedding to packed sequences. Positions count from 0 in each
/// segment.
///
/// `x` is `[rows, heads, dim]`, such as the queries or the keys of an attention layer. Each pair of
/// a head's elements is turned like a point in the plane, by an angle that grows with the row's
/// position. [`RotaryOptions`] says which elements make pairs, and how fast each pair turns.
///
/// The angles are exact whatever the type of `x`, and no table of sines is stored. The backward
/// pass keeps nothing of `x`.
///
/// # Panics
///
/// Panics if `segments` does not have exactly the rows of `x`, or is on another device. Also panics
/// if the dims that turn are an odd number or more than `dim`, if the base is below 1, or if a table
/// of frequencies has the wrong length, type or device.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// use burn_kindling::{RotaryOptions, Segments, rotary};
///
/// # let device = Device::flex();
/// let segments = Segments::from_lengths(&[2, 1], &device).unwrap();
/// let x = Tensor::<3>::from_floats([[[1.0, 0.0]]; 3], &device);
/// let y = rotary(x, &segments, RotaryOptions::new(10_000.0));
/// // The positions are 0, 1 and 0, and the first pair turns by one radian for each.
/// let expected = Tensor::from_floats([[[1.0, 0.0]], [[0.5403, 0.8415]], [[1.0, 0.0]]], &device);
/// assert!(y.all_close(expected, None, Some(1e-4)));
/// ```
#[doc(alias = "rope")]
#[track_caller]
pub fn rotary(x: Tensor<3>, segments: &Segments, options: RotaryOptions) -> Tensor<3> {
    named_rotary("rotary", x, segments, options)
}

/// Like [`rotary`], with the position of each row given, as it is in generation.
///
/// A position may be negative. One that is `2^31 - 1` or more away from 0 makes its row NaN.
///
/// # Panics
///
/// Panics if there is not one position for each row of `x`, on its device, or if `options` do not
/// suit `x`, as in [`rotary`].
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// use burn_kindling::{RotaryOptions, rotary_at};
///
/// # let device = Device::flex();
/// let x = Tensor::<3>::from_floats([[[1.0, 0.0]]], &device);
/// let y = rotary_at(x, Tensor::from_ints([257], &device), RotaryOptions::new(10_000.0));
/// assert!(y.all_close(Tensor::from_floats([[[0.8193, -0.5734]]], &device), None, Some(1e-4)));
/// ```
#[track_caller]
pub fn rotary_at(x: Tensor<3>, positions: Tensor<1, Int>, options: RotaryOptions) -> Tensor<3> {
    named_rotary_at("rotary_at", x, positions, options)
}

#[track_caller]
pub(crate) fn named_rotary(
    op: &str,
    x: Tensor<3>,
    segments: &Segments,
    options: RotaryOptions,
) -> Tensor<3> {
    let (rotation, rows) = (checked(op, &x, &options), segments.rows());
    let shape = x.dims();
    assert!(
        shape[0] == rows,
        "{op}: `x` has shape {shape:?}, but the {rows} rows of `segments` are needed"
    );
    if runs_ragged_kernels(op, &x, segments, &shape) {
        return on_kernels(x, Places::Segments(segments.bounds()), options, rotation);
    }
    check_scratch(op, &[(size_of::<f64>(), rows)]);
    let mut positions = Vec::with_capacity(rows);
    positions.extend(segments.positions().map(|(_, position)| position as f64));
    stock::rotate(op, x, positions, options.frequencies, rotation)
}

#[track_caller]
pub(crate) fn named_rotary_at(
    op: &str,
    x: Tensor<3>,
    positions: Tensor<1, Int>,
    options: RotaryOptions,
) -> Tensor<3> {
    let (rotation, shape) = (checked(op, &x, &options), x.dims());
    check::per_row(op, "positions", &positions, shape[0], &x.device());
    if runs_kernels_for(op, &x, &shape) {
        return on_kernels(
            x,
            Places::Given(positions.into_dispatch()),
            options,
            rotation,
        );
    }
    check_scratch(op, &[(3 * size_of::<f64>(), shape[0])]);
    let in_range = |position: i128| match position.abs() < i32::MAX.into() {
        true => position as f64,
        false => f64::NAN,
    };
    let positions = check::integers(&require(op, check::read(positions)))
        .map(in_range)
        .collect();
    stock::rotate(op, x, positions, options.frequencies, rotation)
}

#[track_caller]
fn checked(op: &str, x: &Tensor<3>, options: &RotaryOptions) -> Rotation {
    let dim = x.dims()[2];
    let rotation = Rotation {
        dims: options.dims.unwrap_or(dim),
        interleaved: options.interleaved,
        inverse: false,
    };
    match &options.frequencies {
        Frequencies::Base(base) => require(op, rotation.check(dim, Frequencies::Base(*base))),
        Frequencies::Table(table) => {
            require(op, rotation.check(dim, Frequencies::Table(&table.dims())));
            let (dtype, device) = (table.dtype(), x.device());
            assert!(
                matches!(dtype, DType::F32 | DType::F64),
                "{op}: `frequencies` has type {dtype:?}, but F32 or F64 is needed"
            );
            same_device(op, "frequencies", &table.device(), &device);
            require(op, types::computable(&device, dtype));
        }
    }
    rotation
}

fn on_kernels(
    x: Tensor<3>,
    places: Places<Dispatch>,
    options: RotaryOptions,
    rotation: Rotation,
) -> Tensor<3> {
    Tensor::from_dispatch(Dispatch::rotary(
        x.into_dispatch(),
        places,
        options.frequencies.into(),
        rotation,
    ))
}
