//! The backward pass for wide rows that are not whole vectors, and a small window.
//!
//! A unit takes a *tile* of a few rows of one column, so that it looks up their boundaries once.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::Reach;
use crate::families::ragged::policy::seq2col::TILE_ROWS;
use crate::launch::{
    KernelError, Launcher, Matrix, Output, RowVectors, Target, TensorHandle, accumulator,
};
use crate::primitives::segments::{Boundaries, DeviceSegments};

/// `reach` is from a row to those whose windows hold it.
pub(super) fn backward(
    launcher: &Launcher,
    grad: &TensorHandle,
    segments: &DeviceSegments,
    reach: Reach,
    columns: usize,
) -> Result<TensorHandle, KernelError> {
    let (rows, units) = (segments.counts.rows(), launcher.units());
    let out = Output::row_major(launcher, &[rows, columns], grad.dtype, 1);
    if !out.is_empty() {
        let cubes = (rows.div_ceil(TILE_ROWS) * columns).div_ceil(units);
        let grid = launcher.grid(cubes, units, [grad, &segments.table])?;
        let scalars = RowVectors {
            width: 1,
            straddle: false,
        };
        // SAFETY: rows are clamped to those of `grad`, and `Target` guards every write.
        unsafe {
            seq2col_gradient_in_tiles::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                Matrix::arg(grad, scalars),
                segments.arg(),
                out.arg(),
                columns,
                columns,
                reach,
                [grad.dtype, accumulator(grad.dtype)],
            );
        }
    }
    Ok(out.finish())
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn seq2col_gradient_in_tiles<E: Float, A: Float>(
    grad: &Matrix<E, Const<1>>,
    segments: &Boundaries,
    out: &mut Target<E, Const<1>>,
    columns: usize,
    by_columns: FastDivmod<usize>,
    #[comptime] reach: Reach,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let before = comptime!(reach.before);
    let last = comptime!(reach.slots() - 1);
    let unit = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    let (number, column) = by_columns.div_mod(unit);
    let first = number * TILE_ROWS;
    if first >= segments.rows {
        terminate!();
    }
    // Bit `i` is for the row `i` after the first that the tile draws on.
    let missing = before - first.min(before);
    let starts = segments.starts_from(first + missing - before) << missing as u32;
    let mut sums = Array::<A>::new(TILE_ROWS);
    #[unroll]
    for own in 0..TILE_ROWS {
        sums[own] = A::new(0.0f32);
        #[unroll]
        for slot in 0..comptime!(last + 1) {
            let row = ((first + own + slot).max(before) - before).min(segments.rows - 1);
            let value = grad.element(row, comptime!(last - slot) * columns + column);
            let between =
                comptime!(((1u32 << slot.abs_diff(before)) - 1) << (own + slot.min(before) + 1));
            sums[own] += select(starts & between == 0, A::cast_from(value), A::new(0.0f32));
        }
    }
    #[unroll]
    for own in 0..TILE_ROWS {
        out.write(
            (first + own) * columns + column,
            Vector::cast_from(sums[own]),
        );
    }
}
