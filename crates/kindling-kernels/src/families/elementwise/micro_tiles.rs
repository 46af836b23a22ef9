//! Walking tensors of which some run through memory along another dim than the results do.
//!
//! A unit takes a square *micro-tile* of vectors. It loads each input along that input's own dim,
//! and transposes in registers. A cube is a square of such units, so all move in whole cache lines.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::policy::{COALESCED_ELEMENTS, LONG_RUN, SHORTEST_SIDE, SIDE};
use crate::launch::{Grid, KernelError, Launcher, Order, Strided, TensorHandle};

/// Tensors seen as matrices, with the results contiguous along the rows and some input down the
/// columns.
pub(super) struct Crossing {
    /// The results' order, which ends with the dims of a matrix.
    pub order: Order,
    pub width: usize,
    matrices: usize,
    /// The micro-tiles down a matrix and across it.
    tiles: [usize; 2],
    /// The same for a cube, which has a unit for each.
    units: [usize; 2],
}

impl Crossing {
    /// There is one if `input` is contiguous along another dim than the last of `order`.
    pub fn find(launcher: &Launcher, order: &Order, input: &TensorHandle) -> Option<Self> {
        let (shape, strides) = (input.shape(), input.strides());
        let last = *order.0.iter().rfind(|&&dim| shape[dim] > 1)?;
        let own = (0..shape.len()).find(|&dim| strides[dim] == 1 && shape[dim] >= SHORTEST_SIDE)?;
        if strides[last] <= 1 || shape[last] < SHORTEST_SIDE || shape.contains(&0) {
            return None;
        }
        let others = order.0.iter().filter(|&&dim| dim != own && dim != last);
        let (rows, columns) = (shape[own], shape[last]);
        let width = launcher.vector_width_dividing(input.dtype, rows | columns);
        let side = if rows.min(columns) >= 4 * LONG_RUN {
            (LONG_RUN / width).clamp(SIDE, 2 * SIDE)
        } else {
            SIDE
        };
        let units = launcher.units_up_to(side * side);
        let across = side.min(units);
        Some(Self {
            order: Order(others.copied().chain([own, last]).collect()),
            width,
            matrices: shape.num_elements() / (rows * columns),
            tiles: [rows / width, columns / width],
            units: [units / across, across],
        })
    }

    /// Whether `input` is read down the columns.
    fn transposes(&self, input: &TensorHandle) -> bool {
        let rank = self.order.0.len();
        let [down, across] = [2, 1].map(|back| input.strides()[self.order.0[rank - back]]);
        down == 1 && across > 1
    }

    pub fn input<E: Float, N: Size>(&self, input: &TensorHandle) -> TiledInputLaunch<E, N> {
        let (mut order, transposed) = (self.order.clone(), self.transposes(input));
        if transposed {
            let rank = order.0.len();
            order.0.swap(rank - 2, rank - 1);
        }
        TiledInputLaunch::new(Strided::arg(input, &order, self.width), transposed)
    }

    pub fn grid<'t>(
        &self,
        launcher: &Launcher,
        inputs: impl IntoIterator<Item = &'t TensorHandle>,
    ) -> Result<Grid, KernelError> {
        let ([down, across], units) = (self.cubes(), self.units[0] * self.units[1]);
        launcher.grid(self.matrices * down * across, units, inputs)
    }

    pub fn arg(&self) -> MicroTilesLaunch {
        let ([down, across], [cubes_down, cubes_across]) = (self.tiles, self.cubes());
        let coalesced = (COALESCED_ELEMENTS / self.width).min(self.units[1]);
        MicroTilesLaunch::new(
            self.matrices,
            down,
            across,
            cubes_down,
            cubes_across,
            self.units[1],
            coalesced,
        )
    }

    fn cubes(&self) -> [usize; 2] {
        [0, 1].map(|side| self.tiles[side].div_ceil(self.units[side]))
    }
}

/// How many micro-tiles, and cubes of them, cover one matrix.
#[derive(CubeType, CubeLaunch)]
pub(super) struct MicroTiles {
    matrices: usize,
    down: usize,
    across: usize,
    cubes_down: FastDivmod<usize>,
    cubes_across: FastDivmod<usize>,
    #[cube(comptime)]
    units_across: usize,
    #[cube(comptime)]
    coalesced_units: usize,
}

/// Where a micro-tile's vectors are, in the results' order and in the transposed one.
#[derive(CubeType)]
pub(super) struct MicroTile {
    pub exists: bool,
    first_row: usize,
    row_stride: usize,
    first_column: usize,
    column_stride: usize,
}

#[cube]
impl MicroTiles {
    /// This unit's micro-tile, whose side is `width`.
    pub fn own(&self, #[comptime] width: usize) -> MicroTile {
        let (rest, cube_across) = self.cubes_across.div_mod(CUBE_POS);
        let (matrix, cube_down) = self.cubes_down.div_mod(rest);
        let (unit, coalesced) = (UNIT_POS as usize, comptime!(self.coalesced_units));
        let units_across = comptime!(self.units_across);
        let units_down = CUBE_DIM as usize / units_across;
        let across = cube_across * units_across
            + unit / (coalesced * units_down) * coalesced
            + unit % coalesced;
        let down = cube_down * units_down + unit / coalesced % units_down;
        MicroTile {
            exists: (matrix < self.matrices) & (across < self.across) & (down < self.down),
            first_row: (matrix * self.down + down) * width * self.across + across,
            row_stride: self.across,
            first_column: (matrix * self.across + across) * width * self.down + down,
            column_stride: self.down,
        }
    }
}

#[cube]
impl MicroTile {
    /// The number of the results' vector that is `row` of this tile.
    pub fn row(&self, row: usize) -> usize {
        self.first_row + row * self.row_stride
    }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct TiledInput<E: Float, N: Size> {
    vectors: Strided<E, N>,
    #[cube(comptime)]
    transposed: bool,
}

#[cube]
impl<E: Float, N: Size> TiledInput<E, N> {
    /// The rows of `tile`, which exists.
    pub fn rows(&self, tile: &MicroTile) -> Array<Vector<E, N>> {
        let width = N::value();
        let mut rows = Array::<Vector<E, N>>::new(width);
        if comptime!(self.transposed) {
            let mut columns = Array::<Vector<E, N>>::new(width);
            #[unroll]
            for column in 0..width {
                let index = tile.first_column + column * tile.column_stride;
                columns[column] = self.vectors.existing_vector(index);
            }
            #[unroll]
            for row in 0..width {
                let mut turned = Vector::<E, N>::empty();
                #[unroll]
                for column in 0..width {
                    turned.insert(column, columns[column].extract(row));
                }
                rows[row] = turned;
            }
        } else {
            #[unroll]
            for row in 0..width {
                rows[row] = self.vectors.existing_vector(tile.row(row));
            }
        }
        rows
    }
}
