//! Finishing the tiles that bulk copies bring.
//!
//! A bulk copy moves a rectangle as it is. Where a product needs some of its rows to be zeros, or
//! needs it turned, *menders* see to that in shared memory before the multipliers get the stage.
//! They are the three warps that would otherwise idle beside the loader. Since they read no factor
//! from device memory, the copies still run several stages ahead.

use cubecl::prelude::*;

use super::matrices::{Placement, PlacementExpand};
use super::ptx;
use super::ring::Slot;
use super::shared::{SharedTile, SharedTileExpand};
use super::source::TileSource;
use super::tiles::{CHUNK_BYTES, LINE_BYTES, Tiles, WARP};

const CHUNKS: usize = LINE_BYTES / CHUNK_BYTES;
/// The f32 in a chunk.
const WORDS: usize = CHUNK_BYTES / 4;

/// Which of a mender's rows do not exist, as a bit for each.
#[derive(CubeType)]
pub(crate) struct Gaps {
    bits: RuntimeCell<u32>,
}

#[cube]
impl Gaps {
    pub fn none() -> Gaps {
        Gaps {
            bits: RuntimeCell::<u32>::new(0u32),
        }
    }

    /// Takes those of the tile that `placement` gives `source`. All its columns must have the same.
    pub fn find<P: Placement>(
        &mut self,
        source: &TileSource,
        placement: &P,
        #[comptime] tiles: Tiles,
    ) {
        let rows = comptime!(source.plan.layout.rows);
        if comptime!(source.plan.mending.clears) {
            let mut bits = 0u32;
            #[unroll]
            for round in 0..comptime!(rows.div_ceil(tiles.menders)) {
                let row = mender(tiles) + comptime!(round * tiles.menders);
                let is_gap = (row < rows) & !placement.place(row, 0usize).exists;
                bits += select(is_gap, comptime!(1u32 << round).runtime(), 0u32);
            }
            self.bits.store(bits);
        }
    }
}

#[cube]
impl SharedTile {
    /// Finishes the tile that `source` loaded into the stage of `slot`. Every mender must call it.
    pub fn mend(&self, source: &TileSource, slot: &Slot, gaps: &Gaps) {
        let (mending, tiles) = (comptime!(source.plan.mending), comptime!(slot.tiles));
        let tile = self.stage(slot.stage);
        let landed = tile.seen_as(comptime!(source.plan.landed()));
        if comptime!(mending.clears) {
            clear(&landed, gaps, tiles);
        }
        if comptime!(mending.clears && mending.turns) {
            ptx::sync_menders(comptime!(tiles.menders as u32).runtime());
        }
        if comptime!(mending.turns) {
            // The panels may not divide among the warps, so each stage starts with another warp.
            let warps = comptime!(tiles.menders / WARP);
            let first = (mender(tiles) / WARP + slot.stage) % warps;
            for panel in range_stepped(first, comptime!(landed.layout.panels()), warps) {
                turn(&landed, &tile, panel * WARP);
            }
        }
    }
}

/// This unit's number among the menders.
#[cube]
fn mender(#[comptime] tiles: Tiles) -> usize {
    UNIT_POS as usize - comptime!(tiles.cube_units() - tiles.menders)
}

#[cube]
fn clear(tile: &SharedTile, gaps: &Gaps, #[comptime] tiles: Tiles) {
    let layout = comptime!(tile.layout);
    let zero = 0u32.runtime();
    #[unroll]
    for round in 0..comptime!(layout.rows.div_ceil(tiles.menders)) {
        if gaps.bits.read() & comptime!(1u32 << round) != 0 {
            // Gaps are few, so their addresses must not be worked out ahead into registers.
            let own = ptx::opaque(mender(tiles) as u32);
            let row = own as usize + comptime!(round * tiles.menders);
            #[unroll]
            for chunk in 0..comptime!(layout.panels() * CHUNKS) {
                let address = tile.address_of(row, comptime!(chunk * CHUNK_BYTES / layout.size));
                ptx::store_chunk(address, zero, zero, zero, zero);
            }
        }
    }
}

/// A warp turns the panel of f32 from `column` on. That is a square, and so keeps its memory. Each
/// `ldmatrix` takes four whole rows, and gives every lane its own column of them.
#[cube]
fn turn(landed: &SharedTile, turned: &SharedTile, column: usize) {
    let lane = UNIT_POS as usize % WARP;
    let mut words = Array::<u32>::new(WARP);
    #[unroll]
    for chunk in 0..CHUNKS {
        let row = if comptime!(turned.layout.paired) {
            lane / CHUNKS * 2 + comptime!(chunk / 2 * 2 * WORDS + chunk % 2)
        } else {
            lane / CHUNKS + comptime!(chunk * WORDS)
        };
        let address = landed.address_of(row, column + lane % CHUNKS * WORDS);
        ptx::load_matrices(&mut words, comptime!(chunk * WORDS), address, false);
    }
    sync_plane();
    #[unroll]
    for chunk in 0..CHUNKS {
        let at = comptime!(chunk * WORDS);
        let address = turned.address_of(at, column + lane);
        ptx::store_chunk(
            address,
            words[at],
            words[at + 1],
            words[at + 2],
            words[at + 3],
        );
    }
}
