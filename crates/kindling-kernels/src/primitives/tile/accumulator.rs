//! Tiles of sums in registers.

use cubecl::prelude::*;

use super::cooperative::Fragments;
use super::register::RegisterTile;
use super::ring::sync_multipliers;
use super::shared::SharedTile;
use super::tensor_cores;
use super::tiles::{BLOCK, Tiles};
use crate::launch::TileKind;
use crate::primitives::types::{Acc, Stored};

/// The size of an accumulator, and the part of it that each unit owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AccumulatorShape {
    pub tiles: Tiles,
    pub rows: usize,
    pub columns: usize,
}

impl AccumulatorShape {
    pub fn new(tiles: Tiles, rows: usize, columns: usize) -> Self {
        assert!(
            rows % tiles.row_granule() == 0 && columns % tiles.column_granule() == 0,
            "{rows} rows and {columns} columns do not divide among {tiles:?}"
        );
        Self {
            tiles,
            rows,
            columns,
        }
    }

    pub fn own_rows(self) -> usize {
        self.rows * self.tiles.lanes / self.tiles.units
    }

    pub fn own_columns(self) -> usize {
        self.columns / self.tiles.lanes
    }

    /// The shared memory that an accumulator takes.
    pub fn shared_bytes(self) -> usize {
        self.exchanged() * size_of::<f32>()
    }

    /// The blocks of 16 rows that a plane owns.
    pub(super) fn blocks(self) -> usize {
        self.rows / self.tiles.row_granule()
    }

    /// The sums that pass from cooperative matrices to their owners at once.
    pub(super) fn exchanged(self) -> usize {
        match self.tiles.kind {
            TileKind::Cooperative => self.tiles.row_granule() * BLOCK,
            _ => 0,
        }
    }

    pub(super) fn slot(self, row: usize, column: usize) -> usize {
        row * self.own_columns() + column
    }

    fn check_product(self, left: [usize; 2], right: [usize; 2]) {
        assert!(
            [left[0], left[1], right[1]] == [self.rows, right[0], self.columns]
                && left[1] % self.tiles.depth_granule() == 0,
            "factors of {left:?} and {right:?} do not fit {self:?}"
        );
    }
}

/// A tile of sums. Each multiplier owns some of its rows, and some columns of those.
///
/// Products run on their own once they are started. Until [`Self::wait`], nothing but a further
/// product may touch the sums. Every multiplier must take part in every product and wait.
#[derive(CubeType)]
pub(crate) struct Accumulator {
    pub(super) sums: Array<Acc>,
    /// This unit's plane, where planes own blocks.
    pub(super) plane: usize,
    fragments: Fragments,
    #[cube(comptime)]
    pub shape: AccumulatorShape,
}

#[cube]
impl Accumulator {
    /// Its sums are unset.
    pub fn new(#[comptime] shape: AccumulatorShape) -> Accumulator {
        Accumulator {
            sums: Array::<Acc>::new(comptime!(shape.own_rows() * shape.own_columns())),
            plane: UNIT_POS as usize / comptime!(shape.tiles.plane()),
            fragments: Fragments::new(shape),
            shape,
        }
    }

    /// The tile's row that is this unit's `own`th.
    pub fn row(&self, #[comptime] own: usize) -> usize {
        let tiles = comptime!(self.shape.tiles);
        let group = UNIT_POS as usize / comptime!(tiles.lanes);
        if comptime!(tiles.is_plain()) {
            group + comptime!(own * tiles.row_granule())
        } else {
            self.block_row(comptime!(own / 2)) + group % 8 + comptime!(own % 2 * 8)
        }
    }

    /// The tile's column that is this unit's `own`th.
    pub fn column(&self, #[comptime] own: usize) -> usize {
        let lanes = comptime!(self.shape.tiles.lanes);
        let run = comptime!(self.shape.tiles.run());
        UNIT_POS as usize % lanes * run + comptime!(own / run * run * lanes + own % run)
    }

    /// The sum in one of this unit's own rows and columns.
    pub fn get(&self, #[comptime] row: usize, #[comptime] column: usize) -> Acc {
        self.sums[comptime!(self.shape.slot(row, column))]
    }

    pub fn set(&mut self, #[comptime] row: usize, #[comptime] column: usize, value: Acc) {
        let slot = comptime!(self.shape.slot(row, column));
        self.sums[slot] = value;
    }

    pub fn clear(&mut self) {
        #[unroll]
        for slot in 0..comptime!(self.shape.own_rows() * self.shape.own_columns()) {
            self.sums[slot] = Acc::from_int(0);
        }
    }

    /// Starts adding `left`, `[rows, depth]`, times `right`, `[depth, columns]`.
    pub fn add_product(&mut self, left: &SharedTile, right: &SharedTile) {
        self.multiply(left, right, true);
    }

    /// As [`Self::add_product`], in place of the sums.
    pub fn assign_product(&mut self, left: &SharedTile, right: &SharedTile) {
        self.multiply(left, right, false);
    }

    /// As [`Self::add_product`]. `left` must not be assigned again before the product has finished.
    pub fn add_register_product(&mut self, left: &mut RegisterTile, right: &SharedTile) {
        let shape = comptime!(self.shape);
        if comptime!(shape.tiles.kind.is_nvidia()) {
            let factors = comptime!([
                [left.shape.rows, left.shape.columns],
                [right.layout.rows, right.layout.columns]
            ]);
            comptime!(shape.check_product(factors[0], factors[1]));
            tensor_cores::add_register_product(self, &mut left.words, &right.transposed());
        } else {
            self.add_product(&left.shared, right);
        }
    }

    /// Waits for this accumulator's products. `later` counts the products that were started after
    /// its last one, and those may run on.
    pub fn wait(&mut self, #[comptime] later: usize) {
        match comptime!(self.shape.tiles.kind) {
            TileKind::Wgmma => tensor_cores::wait(self, later),
            TileKind::Cooperative => self.fragments.drain(&mut self.sums, self.plane),
            _ => {}
        }
    }

    /// Waits only until products have finished with their factors, which may cost less.
    pub fn wait_for_factors(&mut self) {
        if comptime!(self.shape.tiles.kind == TileKind::Wgmma) {
            tensor_cores::wait(self, 0usize);
        }
    }

    /// Writes the sums to `tile`, for further products. Earlier ones must have finished with it.
    pub fn share(&self, tile: &mut SharedTile) {
        let shape = comptime!(self.shape);
        sync_multipliers(comptime!(shape.tiles));
        #[unroll]
        for row in 0..comptime!(shape.own_rows()) {
            #[unroll]
            for column in 0..comptime!(shape.own_columns()) {
                let value = Stored::cast_from(self.get(row, column));
                tile.set(self.row(row), self.column(column), value);
            }
        }
        sync_multipliers(comptime!(shape.tiles));
    }

    /// The first row of this plane's `block`th block.
    pub(super) fn block_row(&self, #[comptime] block: usize) -> usize {
        self.plane * BLOCK + comptime!(block * self.shape.tiles.row_granule())
    }

    fn multiply(&mut self, left: &SharedTile, right: &SharedTile, #[comptime] keeps: bool) {
        let shape = comptime!(self.shape);
        let factors = comptime!([left.layout, right.layout].map(|one| [one.rows, one.columns]));
        comptime!(shape.check_product(factors[0], factors[1]));
        if comptime!(shape.tiles.kind.is_nvidia()) {
            tensor_cores::multiply(self, left, &right.transposed(), keeps);
        } else {
            if comptime!(!keeps) {
                self.clear();
            }
            if comptime!(shape.tiles.is_plain()) {
                self.add_outer_products(left, right);
            } else {
                self.fragments.add_product(left, right, self.plane);
            }
        }
    }

    fn add_outer_products(&mut self, left: &SharedTile, right: &SharedTile) {
        let shape = comptime!(self.shape);
        let mut across = Array::<Acc>::new(comptime!(shape.own_columns()));
        let unroll = comptime!(shape.tiles.unrolls_depth);
        #[unroll(unroll)]
        for depth in 0..comptime!(left.layout.columns) {
            #[unroll]
            for column in 0..comptime!(shape.own_columns()) {
                across[column] = Acc::cast_from(right.get(depth, self.column(column)));
            }
            #[unroll]
            for row in 0..comptime!(shape.own_rows()) {
                let down = Acc::cast_from(left.get(self.row(row), depth));
                #[unroll]
                for column in 0..comptime!(shape.own_columns()) {
                    let sum = self.get(row, column) + down * across[column];
                    self.set(row, column, sum);
                }
            }
        }
    }
}
