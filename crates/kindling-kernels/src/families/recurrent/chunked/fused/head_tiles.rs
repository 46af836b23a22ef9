//! A *head tile* is some heads of one group. A cube takes one chunk of it, and loads the queries
//! and keys once for all its heads.

use cubecl::prelude::*;

use super::super::ChunkedSizes;
use super::super::chunks::{Chunk, Chunks};
use super::super::pass::Pass;
use super::Shape;
use crate::launch::{Grid, KernelError, TensorHandle};

/// The most heads, up to `most`, that divide a group.
pub(super) fn heads_per_tile(sizes: &ChunkedSizes, most: usize) -> usize {
    let shared = sizes.heads / sizes.groups;
    (1..=most).rfind(|size| shared % size == 0).unwrap_or(1)
}

impl Pass<'_> {
    /// The head tiles of `size` heads, and the grid for them.
    pub(super) fn head_tiles(
        &self,
        size: usize,
        others: &[&TensorHandle],
    ) -> Result<(HeadTilesLaunch, Grid), KernelError> {
        let cubes = self.sizes.states(self.form) / size;
        let head_tiles = HeadTilesLaunch::new(self.chunks_of(self.sizes.heads / size), size);
        Ok((head_tiles, self.grid(cubes, self.form.tiles.units, others)?))
    }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct HeadTiles {
    /// Each head tile stands in it as a head.
    pub chunks: Chunks,
    size: usize,
}

#[cube]
impl HeadTiles {
    /// Under the delta rule, compilers are shown that it is 1, so that they drop the loop.
    pub fn size(&self, #[comptime] shape: Shape) -> usize {
        if comptime!(shape.corrects) {
            1usize.runtime()
        } else {
            self.size
        }
    }

    pub fn heads(&self) -> usize {
        self.chunks.heads * self.size
    }

    /// The chunk of one head of a `head_tile`.
    pub fn member(&self, head_tile: &Chunk, member: usize) -> Chunk {
        Chunk {
            index: head_tile.index * self.size + member,
            head: head_tile.head * self.size + member,
            first: head_tile.first,
            end: head_tile.end,
        }
    }
}
