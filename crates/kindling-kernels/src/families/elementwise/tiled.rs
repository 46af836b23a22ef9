//! The forward pass when `y` runs through memory along another dim than the result does.
//!
//! A unit takes a square *micro-tile* of vectors, loads `y` along its own dim, and transposes in
//! registers. A cube is a square of such units, so both operands move in whole cache lines.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::formula::{DeviceFormula, Formula};
use super::policy::{COALESCED_ELEMENTS, LONG_RUN, SHORTEST_SIDE, SIDE};
use crate::launch::{
    KernelError, Launcher, Order, Output, Strided, Target, TensorHandle, accumulator,
};

/// If `y` is contiguous along another dim than the last of `order`: that order with `y`'s dim moved
/// to second last, which suits the result, and the same with the last two swapped, which suits `y`.
pub(super) fn crossing(order: &Order, y: &TensorHandle) -> Option<[Order; 2]> {
    let (shape, strides) = (y.shape(), y.strides());
    let last = *order.0.iter().rfind(|&&dim| shape[dim] > 1)?;
    let own = (0..shape.len()).find(|&dim| strides[dim] == 1 && shape[dim] >= SHORTEST_SIDE)?;
    let crosses = strides[last] > 1 && shape[last] >= SHORTEST_SIDE && !shape.contains(&0);
    let others = || {
        order
            .0
            .iter()
            .copied()
            .filter(|&dim| dim != own && dim != last)
    };
    crosses.then(|| [[own, last], [last, own]].map(|pair| Order(others().chain(pair).collect())))
}

pub(super) fn launch(
    launcher: &Launcher,
    formula: &Formula,
    x: &TensorHandle,
    y: &TensorHandle,
    [order, y_order]: [Order; 2],
) -> Result<TensorHandle, KernelError> {
    let [rows, columns] = [2, 1].map(|back| y.shape()[order.0[order.0.len() - back]]);
    let width = launcher.vector_width_dividing(x.dtype, rows | columns);
    let out = Output::new(launcher, y.shape(), &order, x.dtype, width);

    let large = rows.min(columns) >= 4 * LONG_RUN;
    let side = if large {
        (LONG_RUN / width).clamp(SIDE, 2 * SIDE)
    } else {
        SIDE
    };
    let units = launcher.units_up_to(side * side);
    let across = side.min(units);
    let (down_tiles, across_tiles) = (rows / width, columns / width);
    let (down_cubes, across_cubes) = (
        down_tiles.div_ceil(units / across),
        across_tiles.div_ceil(across),
    );
    let matrices = y.shape().num_elements() / (rows * columns);
    let grid = launcher.grid(matrices * down_cubes * across_cubes, units, [x, y])?;
    // SAFETY: `Strided` and `Target` keep every access within its tensor.
    unsafe {
        elementwise_tiled::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            width,
            Strided::arg(x, &order, width),
            Strided::arg(y, &y_order, width),
            out.arg(),
            formula.arg(x.dtype),
            MicroTilesLaunch::new(
                down_tiles,
                across_tiles,
                down_cubes,
                across_cubes,
                across,
                (COALESCED_ELEMENTS / width).min(across),
            ),
            [x.dtype, y.dtype, accumulator(x.dtype)],
        );
    }
    Ok(out.finish())
}

/// How many micro-tiles, and cubes of them, cover one matrix.
#[derive(CubeType, CubeLaunch)]
struct MicroTiles {
    down: usize,
    across: usize,
    cubes_down: FastDivmod<usize>,
    cubes_across: FastDivmod<usize>,
    #[cube(comptime)]
    units_across: usize,
    #[cube(comptime)]
    coalesced_units: usize,
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn elementwise_tiled<E: Float, P: Float, A: Float, N: Size>(
    x: &Strided<E, N>,
    y: &Strided<P, N>,
    out: &mut Target<E, N>,
    formula: &DeviceFormula,
    tiles: &MicroTiles,
    #[define(E, P, A)] _types: [ElemType; 3],
) {
    let (width, units_across) = (N::value(), comptime!(tiles.units_across));
    let (rest, cube_across) = tiles.cubes_across.div_mod(CUBE_POS);
    let (matrix, cube_down) = tiles.cubes_down.div_mod(rest);
    let (unit, coalesced) = (UNIT_POS as usize, comptime!(tiles.coalesced_units));
    let units_down = CUBE_DIM as usize / units_across;
    let across =
        cube_across * units_across + unit / (coalesced * units_down) * coalesced + unit % coalesced;
    let down = cube_down * units_down + unit / coalesced % units_down;
    if (across < tiles.across) & (down < tiles.down) {
        let first = (matrix * tiles.down + down) * width * tiles.across + across;
        let y_first = (matrix * tiles.across + across) * width * tiles.down + down;
        let mut rows = Array::<Vector<A, N>>::new(width);
        let mut columns = Array::<Vector<P, N>>::new(width);
        #[unroll]
        for line in 0..width {
            rows[line] = Vector::cast_from(x.vector(first + line * tiles.across));
            columns[line] = y.vector(y_first + line * tiles.down);
        }
        #[unroll]
        for row in 0..width {
            let mut turned = Vector::<A, N>::empty();
            #[unroll]
            for column in 0..width {
                turned.insert(column, A::cast_from(columns[column].extract(row)));
            }
            out.write(
                first + row * tiles.across,
                Vector::cast_from(formula.values::<A, N>(rows[row], turned)),
            );
        }
    }
}
