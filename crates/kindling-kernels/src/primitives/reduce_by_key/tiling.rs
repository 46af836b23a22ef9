//! How a cube's units are laid over a tile.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::results::Outputs;
use crate::launch::Launcher;
use crate::primitives::policy::reduce_by_key::{CHUNK, NARROW_BREADTH, NARROW_CHUNK};

pub(super) struct Plan {
    pub units: usize,
    /// The blocks of columns in a row.
    pub blocks: usize,
    pub tiles: usize,
    breadth: usize,
    chunk: usize,
}

impl Plan {
    pub fn new(launcher: &Launcher, terms: usize, out: &Outputs) -> Self {
        let units = launcher.units();
        let blocks = out.breadth.div_ceil(out.widest_block.min(units));
        let breadth = out.breadth.div_ceil(blocks);
        let is_narrow = breadth <= NARROW_BREADTH;
        let chunk = if is_narrow { NARROW_CHUNK } else { CHUNK };
        Self {
            units,
            blocks,
            tiles: terms.div_ceil(units / breadth * chunk),
            breadth,
            chunk,
        }
    }

    /// For a launch with `cubes` cubes for each block.
    pub fn arg(&self, cubes: usize) -> TilingLaunch {
        let (breadth, depth) = (self.breadth, self.units / self.breadth);
        TilingLaunch::new(self.tiles, self.chunk, depth, breadth, breadth, cubes)
    }
}

/// A [`Plan`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Tiling {
    pub tiles: usize,
    pub chunk: usize,
    pub depth: usize,
    pub breadth: usize,
    by_breadth: FastDivmod<usize>,
    by_cubes: FastDivmod<usize>,
}

/// Where one unit works.
#[derive(CubeType)]
pub(super) struct Coordinates {
    /// The cube's number among those of its block.
    pub cube: usize,
    pub level: usize,
    pub vector: usize,
    /// Whether the level and the vector exist.
    pub exists: bool,
}

#[cube]
impl Tiling {
    /// Where this unit works, in rows of `vectors` vectors.
    pub fn coordinates(&self, vectors: usize) -> Coordinates {
        let (block, cube) = self.by_cubes.div_mod(CUBE_POS);
        let (level, across) = self.by_breadth.div_mod(UNIT_POS as usize);
        let vector = block * self.breadth + across;
        Coordinates {
            cube,
            level,
            vector,
            exists: (level < self.depth) & (vector < vectors),
        }
    }

    /// The index of `tile`'s first term.
    pub fn start(&self, tile: usize) -> usize {
        tile * self.depth * self.chunk
    }
}
