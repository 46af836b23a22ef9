//! The stages through which both factors pass.

use cubecl::prelude::*;

use super::left::LeftSource;
use super::tiling::Tiling;
use crate::primitives::tile::{Block, Gaps, Ring, SharedTile, Slot, TileSource};

#[derive(CubeType)]
pub(super) struct Pipeline {
    pub ring: Ring,
    pub left: SharedTile,
    pub right: SharedTile,
}

#[cube]
impl Pipeline {
    pub fn new(left: &LeftSource, right: &TileSource, #[comptime] tiling: Tiling) -> Pipeline {
        let stages = comptime!(tiling.stages);
        Pipeline {
            ring: Ring::new(comptime!(tiling.tiles), stages),
            left: left.source.stages(stages),
            right: right.stages(stages),
        }
    }

    /// The loaders' part of one step.
    pub fn load(
        &self,
        slot: &Slot,
        left: &LeftSource,
        of_left: &Block,
        right: &TileSource,
        of_right: &Block,
    ) {
        slot.acquire();
        // Bulk copies of the right factor run while units work on the left.
        right.load(&self.right, slot, of_right);
        left.load(&self.left, slot, of_left);
        slot.commit();
    }

    /// The menders' part of one step. If the right factor has gaps, they are the left one's.
    pub fn mend(&self, slot: &Slot, left: &LeftSource, right: &TileSource, gaps: &Gaps) {
        slot.wait_to_mend();
        self.left.mend(&left.source, slot, gaps);
        self.right.mend(right, slot, gaps);
        slot.commit_mended();
    }
}
