//! How a cube's units are laid over a tile.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use crate::launch::Launcher;
use crate::primitives::policy::reduce_by_key::{CHUNK, MAX_BREADTH};

pub(super) struct Plan {
    pub units: usize,
    /// The blocks of columns in a row.
    pub blocks: usize,
    pub tiles: usize,
    breadth: usize,
}

impl Plan {
    /// For `terms` terms of `vectors` vectors each.
    pub fn new(launcher: &Launcher, terms: usize, vectors: usize) -> Self {
        let units = launcher.units();
        let blocks = vectors.div_ceil(MAX_BREADTH.min(units));
        let breadth = vectors.div_ceil(blocks);
        Self {
            units,
            blocks,
            tiles: terms.div_ceil(units / breadth * CHUNK),
            breadth,
        }
    }

    pub fn arg(&self) -> TilingLaunch {
        let (breadth, depth) = (self.breadth, self.units / self.breadth);
        TilingLaunch::new(self.tiles, depth, breadth, breadth, self.blocks)
    }
}

/// A [`Plan`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Tiling {
    pub tiles: usize,
    pub depth: usize,
    pub breadth: usize,
    by_breadth: FastDivmod<usize>,
    by_blocks: FastDivmod<usize>,
}

/// Where one unit works.
#[derive(CubeType)]
pub(super) struct Coordinates {
    /// May be past the last tile.
    pub tile: usize,
    pub level: usize,
    pub vector: usize,
    /// Whether the level and the vector exist.
    pub exists: bool,
}

#[cube]
impl Tiling {
    /// Where this unit works, in rows of `vectors` vectors.
    pub fn coordinates(&self, vectors: usize) -> Coordinates {
        let (tile, block) = self.by_blocks.div_mod(CUBE_POS);
        let (level, across) = self.by_breadth.div_mod(UNIT_POS as usize);
        let vector = block * self.breadth + across;
        Coordinates {
            tile,
            level,
            vector,
            exists: (level < self.depth) & (vector < vectors),
        }
    }

    /// The index of `tile`'s first term.
    pub fn start(&self, tile: usize) -> usize {
        tile * self.depth * CHUNK
    }
}
