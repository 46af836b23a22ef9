//! Moving tiles of slots between `[rows, heads, dim]` tensors and a cube.

use cubecl::prelude::*;

use super::tiling::Tiling;
use crate::primitives::tile::{
    Accumulator, Block, Place, Placement, PlacementExpand, Ring, Role, SharedTile, Slot, Staging,
    TileSource, TileTarget, Tiles,
};

/// A tile of the slots of one key head. Only those from `start` to `end` are loaded or stored.
#[derive(CubeType)]
pub(super) struct Slots {
    pub head: usize,
    /// The slots in a row.
    pub group: usize,
    /// The slot in the tile's first row.
    pub origin: usize,
    pub start: usize,
    pub end: usize,
}

#[cube]
impl Slots {
    /// The same slots, in the tile that starts at `origin`.
    pub fn at(&self, origin: usize) -> Slots {
        Slots {
            head: self.head,
            group: self.group,
            origin,
            start: self.start,
            end: self.end,
        }
    }

    /// The same tile, in a copy of the tensor that lies `slots` further on.
    pub fn shifted(&self, slots: usize) -> Slots {
        Slots {
            head: self.head,
            group: self.group,
            origin: self.origin + slots,
            start: self.start + slots,
            end: self.end + slots,
        }
    }

    pub fn holds(&self, row: usize) -> bool {
        (self.origin + row >= self.start) & (self.origin + row < self.end)
    }

    /// The slot in `row`, or the last one if the row is past that.
    pub fn nearest(&self, row: usize) -> usize {
        (self.origin + row).min(self.end - 1)
    }

    pub fn store<O: Numeric>(
        &self,
        target: &mut TileTarget<O>,
        staging: &mut Staging<O>,
        sums: &Accumulator,
    ) {
        if comptime!(!sums.shape.tiles.loads_ahead()) {
            target.store_at::<Slots>(staging, sums, self);
        } else if self.is_block() {
            target.store(staging, sums, &self.block());
        } else {
            target.store_at::<Slots>(staging, sums, self);
        }
    }

    fn load(
        &self,
        source: &TileSource,
        stages: &SharedTile,
        slot: &Slot,
        #[comptime] tiles: Tiles,
    ) {
        if comptime!(!tiles.loads_ahead()) {
            source.load_at::<Slots>(stages, slot, self);
        } else if self.is_block() {
            source.load(stages, slot, &self.block());
        } else {
            source.load_at::<Slots>(stages, slot, self);
        }
    }

    /// Whether they are the rows of one head from the tile's first on, which can move in bulk.
    fn is_block(&self) -> bool {
        (self.group == 1) & (self.start <= self.origin)
    }

    fn block(&self) -> Block {
        Block::new(self.head, self.origin, 0usize, self.end)
    }
}

#[cube]
impl Placement for Slots {
    fn place(&self, row: usize, column: usize) -> Place {
        let slot = self.origin + row;
        let packed_row = slot / self.group;
        Place {
            batch: self.head * self.group + (slot - packed_row * self.group),
            row: packed_row,
            column,
            exists: self.holds(row),
        }
    }
}

/// The stages through which the same slots of some tensors pass.
#[derive(CubeType)]
pub(super) struct Pipeline {
    /// One for all the tensors, or one for each.
    rings: Sequence<Ring>,
    stages: Sequence<SharedTile>,
    #[cube(comptime)]
    tiling: Tiling,
}

#[cube]
impl Pipeline {
    /// The tensors pass together, unless they are to pass `apart`, by [`Self::fetch_one`].
    pub fn new(
        sources: &Sequence<TileSource>,
        #[comptime] tiling: Tiling,
        #[comptime] count: usize,
        #[comptime] apart: bool,
    ) -> Pipeline {
        let mut stages = Sequence::<SharedTile>::new();
        #[unroll]
        for tensor in 0..sources.len() {
            stages.push(sources[tensor].stages(count));
        }
        let mut rings = Sequence::<Ring>::new();
        #[unroll]
        for tensor in 0..sources.len() {
            if comptime!(apart || tensor == 0) {
                rings.push(Ring::new(comptime!(tiling.tiles), count));
            }
        }
        Pipeline {
            rings,
            stages,
            tiling,
        }
    }

    /// Passes `slots` from the loaders to the multipliers, who must release what this gives.
    pub fn fetch(
        &self,
        turn: u32,
        sources: &Sequence<TileSource>,
        slots: &Slots,
        #[comptime] role: Role,
    ) -> Slot {
        let slot = self.start(turn, sources, slots, role);
        self.hand_over(&slot, slots, role);
        slot
    }

    /// The first half of [`Self::fetch`]. The loaders may add to the stage until [`Self::hand_over`].
    pub fn start(
        &self,
        turn: u32,
        sources: &Sequence<TileSource>,
        slots: &Slots,
        #[comptime] role: Role,
    ) -> Slot {
        let slot = self.rings[0usize].slot(turn);
        if comptime!(role.loads) {
            slot.acquire();
            #[unroll]
            for tensor in 0..sources.len() {
                self.load(tensor, sources, slots, &slot);
            }
        }
        slot
    }

    /// As [`Self::fetch`], for one tensor.
    pub fn fetch_one(
        &self,
        #[comptime] tensor: usize,
        turn: u32,
        sources: &Sequence<TileSource>,
        slots: &Slots,
        #[comptime] role: Role,
    ) -> Slot {
        let slot = self.rings[tensor].slot(turn);
        if comptime!(role.loads) {
            slot.acquire();
            self.load(tensor, sources, slots, &slot);
        }
        self.hand_over(&slot, slots, role);
        slot
    }

    pub fn hand_over(&self, slot: &Slot, slots: &Slots, #[comptime] role: Role) {
        if comptime!(!self.tiling.only_copies) {
            if comptime!(role.loads) {
                slot.commit();
            }
            if comptime!(role.multiplies) {
                slot.wait();
            }
        } else if comptime!(role.loads) {
            slot.commit_copies();
        } else {
            let first = &self.stages[0usize];
            if slots.is_block() & (slots.origin + comptime!(first.layout.rows) <= slots.end) {
                slot.in_bulk().wait();
            } else {
                slot.wait();
            }
        }
    }

    fn load(
        &self,
        #[comptime] tensor: usize,
        sources: &Sequence<TileSource>,
        slots: &Slots,
        slot: &Slot,
    ) {
        let tiles = comptime!(self.tiling.tiles);
        slots.load(&sources[tensor], &self.stages[tensor], slot, tiles);
    }

    /// Releases what [`Self::fetch`] gave for `turn`.
    pub fn release(&self, turn: u32) {
        self.rings[0usize].slot(turn).release();
    }

    pub fn tile(&self, slot: &Slot, #[comptime] tensor: usize) -> SharedTile {
        self.stages[tensor].stage(slot.stage)
    }
}
