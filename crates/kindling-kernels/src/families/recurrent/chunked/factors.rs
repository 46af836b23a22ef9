//! Bringing a chunk's rows to the tiles that multiply them.

use cubecl::prelude::*;

use super::chunks::{Chunk, Form};
use crate::primitives::tile::{Accumulator, Block, Ring, SharedTile, Slot, TileSource};
use crate::primitives::types::Acc;

/// A tensor of `[rows, groups, dim]`, whose groups may each serve several heads.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Rows {
    pub source: TileSource,
    heads_per_group: usize,
}

#[cube]
impl Rows {
    /// Loads the chunk's rows from `column` on. Another segment's rows load as zeros.
    pub fn load(&self, tile: &SharedTile, slot: &Slot, chunk: &Chunk, column: usize) {
        let block = Block::new(
            chunk.head / self.heads_per_group,
            chunk.first,
            column,
            chunk.end,
        );
        self.source.load(tile, slot, &block);
    }
}

/// The two tiles of a product. They are written between the slot's `acquire` and its `wait`.
#[derive(CubeType)]
pub(super) struct Factors {
    pub left: SharedTile,
    pub right: SharedTile,
    pub slot: Slot,
}

#[cube]
impl Factors {
    /// The left one is square, and the right one has `columns` columns.
    pub fn new(#[comptime] form: Form, #[comptime] columns: usize) -> Factors {
        let ring = Ring::new(comptime!(form.tiles), 1usize);
        Factors {
            left: SharedTile::new(comptime!(form.tile(form.side)), 1usize),
            right: SharedTile::new(comptime!(form.tile(columns)), 1usize),
            slot: ring.slot(0u32),
        }
    }

    /// Sets `sums` to the dot product of each of the chunk's rows of `left` with each of `right`.
    pub fn scores(&self, sums: &mut Accumulator, left: &Rows, right: &Rows, chunk: &Chunk) {
        sums.clear();
        for depth in range_stepped(0usize, left.source.columns(), comptime!(sums.shape.rows)) {
            self.slot.acquire();
            left.load(&self.left, &self.slot, chunk, depth);
            right.load(&self.right, &self.slot, chunk, depth);
            self.slot.wait();
            sums.add_product(&self.left, &self.right.transposed());
            sums.wait_for_factors();
        }
        sums.wait(0usize);
    }
}

/// A number for each pair of a chunk's rows, in full precision. Neither a row of it nor a column
/// has bank conflicts.
#[derive(CubeType)]
pub(super) struct Square {
    numbers: Shared<[Acc]>,
    #[cube(comptime)]
    pitch: usize,
}

#[cube]
impl Square {
    pub fn new(#[comptime] side: usize) -> Square {
        Square {
            numbers: Shared::<[Acc]>::new_slice(comptime!(side * (side + 1))),
            pitch: comptime!(side + 1),
        }
    }

    pub fn get(&self, row: usize, column: usize) -> Acc {
        self.numbers[row * comptime!(self.pitch) + column]
    }

    pub fn set(&mut self, row: usize, column: usize, value: Acc) {
        let at = row * comptime!(self.pitch) + column;
        self.numbers[at] = value;
    }
}
