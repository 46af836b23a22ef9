//! A *team* is some heads of one group. A cube takes one chunk of a team, and loads the queries and
//! keys once for all its heads.

use cubecl::prelude::*;

use super::super::ChunkedSizes;
use super::super::chunks::{Chunk, Chunks};
use super::super::pass::Pass;
use super::Shape;
use crate::launch::{Grid, KernelError, TensorHandle};

/// The most heads, up to `most`, that divide a group.
pub(super) fn team_size(sizes: &ChunkedSizes, most: usize) -> usize {
    let shared = sizes.heads / sizes.groups;
    (1..=most).rfind(|size| shared % size == 0).unwrap_or(1)
}

impl Pass<'_> {
    /// The teams of `size` heads, and the grid for them.
    pub(super) fn teams(
        &self,
        size: usize,
        others: &[&TensorHandle],
    ) -> Result<(TeamsLaunch, Grid), KernelError> {
        let cubes = self.sizes.states(self.form) / size;
        let teams = TeamsLaunch::new(self.chunks_of(self.sizes.heads / size), size);
        Ok((teams, self.grid(cubes, self.form.tiles.units, others)?))
    }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Teams {
    /// Each team stands in it as a head.
    pub chunks: Chunks,
    size: usize,
}

#[cube]
impl Teams {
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

    /// The chunk of one head of a `team`.
    pub fn member(&self, team: &Chunk, member: usize) -> Chunk {
        Chunk {
            index: team.index * self.size + member,
            head: team.head * self.size + member,
            first: team.first,
            end: team.end,
        }
    }
}
