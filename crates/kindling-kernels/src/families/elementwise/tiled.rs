//! Both passes on [micro-tiles](super::micro_tiles), for when an input is transposed.

use cubecl::prelude::*;

use super::formula::{DeviceFormula, Formula};
use super::micro_tiles::{Crossing, MicroTile, MicroTiles, TiledInput};
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Output, Target, TensorHandle, accumulator,
    write_any,
};

pub(super) fn forward(
    launcher: &Launcher,
    formula: &Formula,
    x: &TensorHandle,
    y: &TensorHandle,
    crossing: &Crossing,
) -> Result<TensorHandle, KernelError> {
    let out = Output::new(
        launcher,
        y.shape(),
        &crossing.order,
        x.dtype,
        crossing.width,
    );
    let grid = crossing.grid(launcher, [x, y])?;
    // SAFETY: a unit touches only a micro-tile that exists, and the inputs have the result's shape.
    unsafe {
        elementwise_tiled::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            crossing.width,
            crossing.input(x),
            crossing.input(y),
            out.arg(),
            formula.arg(x.dtype),
            crossing.arg(),
            [x.dtype, y.dtype, accumulator(x.dtype)],
        );
    }
    Ok(out.finish())
}

/// Writes the full-sized gradients of `x` and `y`, which are laid out as `crossing` says.
pub(super) fn backward(
    launcher: &Launcher,
    formula: &Formula,
    grad: &TensorHandle,
    [x, y]: [Option<&TensorHandle>; 2],
    [of_x, of_y]: [Option<&Output>; 2],
    crossing: &Crossing,
) -> Result<(), KernelError> {
    let grid = crossing.grid(launcher, [grad].into_iter().chain(x).chain(y))?;
    let dtype = grad.dtype;
    // SAFETY: as for the forward pass.
    unsafe {
        elementwise_tiled_gradient::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            crossing.width,
            crossing.input(grad),
            x.map(|x| crossing.input(x)),
            y.map(|y| crossing.input(y)),
            of_x.map(Output::arg),
            of_y.map(Output::arg),
            formula.arg(dtype),
            crossing.arg(),
            [dtype, formula.operand_type(dtype), accumulator(dtype)],
        );
    }
    Ok(())
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn elementwise_tiled<E: Float, P: Float, A: Float, N: Size>(
    x: &TiledInput<E, N>,
    y: &TiledInput<P, N>,
    out: &mut Target<E, N>,
    formula: &DeviceFormula,
    tiles: &MicroTiles,
    #[define(E, P, A)] _types: [ElemType; 3],
) {
    let width = N::value();
    let tile = tiles.own(width);
    if tile.exists {
        let (xs, ys) = (x.rows(&tile), y.rows(&tile));
        #[unroll]
        for row in 0..width {
            let values =
                formula.values::<A, N>(Vector::cast_from(xs[row]), Vector::cast_from(ys[row]));
            out.write(tile.row(row), Vector::cast_from(values));
        }
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn elementwise_tiled_gradient<E: Float, P: Float, A: Float, N: Size>(
    grad: &TiledInput<E, N>,
    x: &Optional<TiledInput<E, N>>,
    y: &Optional<TiledInput<P, N>>,
    of_x: &mut Optional<Target<E, N>>,
    of_y: &mut Optional<Target<E, N>>,
    formula: &DeviceFormula,
    tiles: &MicroTiles,
    #[define(E, P, A)] _types: [ElemType; 3],
) {
    let width = N::value();
    let tile = tiles.own(width);
    if tile.exists {
        let grads = grad.rows(&tile);
        let xs = rows_or::<E, A, N>(x, &tile, A::new(0.0f32));
        let ys = rows_or::<P, A, N>(y, &tile, formula.constant::<A>());
        #[unroll]
        for row in 0..width {
            let (to_x, to_y) =
                formula.gradients::<A, N>(xs[row], ys[row], Vector::cast_from(grads[row]));
            write_any::<E, A, N>(of_x, tile.row(row), to_x);
            write_any::<E, A, N>(of_y, tile.row(row), to_y);
        }
    }
}

/// An operand's rows of `tile`, or `absent` in every lane if there is no such operand.
#[cube]
fn rows_or<E: Float, A: Float, N: Size>(
    operand: &Optional<TiledInput<E, N>>,
    tile: &MicroTile,
    absent: A,
) -> Array<Vector<A, N>> {
    let width = N::value();
    let mut rows = Array::<Vector<A, N>>::new(width);
    #[comptime]
    match operand {
        Optional::Some(operand) => {
            let stored = operand.rows(tile);
            #[unroll]
            for row in 0..width {
                rows[row] = Vector::cast_from(stored[row]);
            }
        }
        Optional::None =>
        {
            #[unroll]
            for row in 0..width {
                rows[row] = Vector::new(absent);
            }
        }
    }
    rows
}
