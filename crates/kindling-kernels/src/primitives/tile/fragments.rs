//! Moving halves between a shared tile and the units that would own them in an accumulator. Only
//! NVIDIA's kinds can.

use cubecl::prelude::*;

use super::accumulator::AccumulatorShape;
use super::ptx;
use super::register::{RegisterTile, RegisterTileExpand};
use super::shared::SharedTile;
use super::tensor_cores::FRAGMENT;
use super::tiles::{BLOCK, WARP};
use crate::launch::TileKind;
use crate::primitives::types::{Acc, Stored};

impl AccumulatorShape {
    /// Which word of a [`RegisterTile`] holds one of a unit's rows, and a `pair` of its columns.
    pub(super) fn word(self, row: usize, pair: usize) -> usize {
        assert!(
            self.tiles.kind.is_nvidia() && !self.tiles.is_tf32() && self.blocks() == 1,
            "{self:?} is not one block of halves for each warp"
        );
        pair / 2 * FRAGMENT + pair % 2 * 2 + row
    }
}

/// The chunk that this lane names to `ldmatrix` and `stmatrix`, for a `step` of its warp's block.
#[cube]
fn chunk_address(tile: &SharedTile, #[comptime] step: usize) -> u32 {
    let (lane, first) = (UNIT_POS as usize % WARP, UNIT_POS as usize / WARP * BLOCK);
    let (row, column) = (first + lane / 8 % 2 * 8, lane / 16 * 8 + step * BLOCK);
    if comptime!(tile.layout.column_major) {
        tile.address_of(row, column + lane % 8)
    } else {
        tile.address_of(row + lane % 8, column)
    }
}

#[cube]
impl RegisterTile {
    /// Takes the elements of `tile`, which has the same shape.
    pub fn load(&mut self, tile: &SharedTile) {
        let (shape, transposes) = (comptime!(self.shape), comptime!(tile.layout.column_major));
        #[unroll]
        for step in 0..comptime!(shape.columns / BLOCK) {
            let (first, address) = (
                comptime!(shape.word(0, 2 * step)),
                chunk_address(tile, step),
            );
            ptx::load_matrices(&mut self.words, comptime!(first), address, transposes);
        }
    }

    /// The element in one of this unit's own rows and columns.
    pub fn get(&self, #[comptime] row: usize, #[comptime] column: usize) -> Acc {
        let word = self.words[comptime!(self.shape.word(row, column / 2))];
        Acc::cast_from(ptx::unpack::<Stored>(word, comptime!(column % 2 == 1)))
    }

    /// Sets the elements of `tile`, which has the same shape. Only Hopper can.
    pub fn write_to(&self, tile: &SharedTile) {
        let shape = comptime!(self.shape);
        comptime!(assert_eq!(shape.tiles.kind, TileKind::Wgmma));
        #[unroll]
        for step in 0..comptime!(shape.columns / BLOCK) {
            ptx::scatter_matrices(
                chunk_address(tile, step),
                self.words[comptime!(shape.word(0, 2 * step))],
                self.words[comptime!(shape.word(1, 2 * step))],
                self.words[comptime!(shape.word(0, 2 * step + 1))],
                self.words[comptime!(shape.word(1, 2 * step + 1))],
                comptime!(tile.layout.column_major),
            );
        }
    }
}
