//! How a cube's units are laid out, and how its levels hand partial results to each other.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use crate::Launcher;
use crate::embedding::BagMode;
use crate::embedding::partial::Partial;

/// The terms that one unit walks: a multiple of the loads that it has in flight.
pub(super) const CHUNK: usize = 32;
/// The most vectors in a slab. A narrower slab leaves more levels, and so fewer edges.
const MAX_BREADTH: usize = 32;

pub(super) struct Plan {
    pub units: usize,
    pub slabs: usize,
    pub blocks: usize,
    breadth: usize,
}

impl Plan {
    /// For `terms` terms of `vectors` vectors each.
    pub fn new(launcher: &Launcher, terms: usize, vectors: usize) -> Self {
        let units = launcher.units();
        let slabs = vectors.div_ceil(MAX_BREADTH.min(units));
        let breadth = vectors.div_ceil(slabs);
        Self {
            units,
            slabs,
            blocks: terms.div_ceil(units / breadth * CHUNK),
            breadth,
        }
    }

    pub fn arg(&self) -> TeamsLaunch {
        let (breadth, depth) = (self.breadth, self.units / self.breadth);
        TeamsLaunch::new(self.blocks, depth, breadth, breadth, self.slabs)
    }
}

/// A [`Plan`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Teams {
    pub blocks: usize,
    pub depth: usize,
    breadth: usize,
    by_breadth: FastDivmod<usize>,
    by_slabs: FastDivmod<usize>,
}

/// Where one unit works.
#[derive(CubeType)]
pub(super) struct Seat {
    /// May be past the last block.
    pub block: usize,
    pub level: usize,
    pub vector: usize,
    /// Whether the level and the vector exist.
    pub taken: bool,
}

#[cube]
impl Teams {
    /// This unit's seat, in rows of `vectors` vectors.
    pub fn seat(&self, vectors: usize) -> Seat {
        let (block, slab) = self.by_slabs.div_mod(CUBE_POS);
        let (level, across) = self.by_breadth.div_mod(UNIT_POS as usize);
        let vector = slab * self.breadth + across;
        Seat {
            block,
            level,
            vector,
            taken: (level < self.depth) & (vector < vectors),
        }
    }

    /// The index of `block`'s first term.
    pub fn start(&self, block: usize) -> usize {
        block * self.depth * CHUNK
    }
}

/// Shared memory where each unit posts a partial result under its key.
#[derive(CubeType)]
pub(super) struct Board<A: Float, N: Size> {
    keys: Shared<[u32]>,
    values: Shared<[Vector<A, N>]>,
    origins: Shared<[Vector<u32, N>]>,
    #[cube(comptime)]
    mode: BagMode,
}

#[cube]
impl<A: Float, N: Size> Board<A, N> {
    pub fn new(#[comptime] units: usize, #[comptime] mode: BagMode) -> Board<A, N> {
        Board::<A, N> {
            keys: Shared::new_slice(units),
            values: Shared::new_slice(units),
            origins: Shared::new_slice(comptime!(if mode == BagMode::Max { units } else { 1 })),
            mode,
        }
    }

    pub fn post(&mut self, key: u32, partial: &Partial<A, N>) {
        let unit = UNIT_POS as usize;
        self.keys[unit] = key;
        self.values[unit] = partial.values;
        if comptime!(self.mode == BagMode::Max) {
            self.origins[unit] = partial.origins;
        }
    }

    /// Merges into `total` the posts of the levels after this unit's, for as long as they have `key`.
    pub fn extend(&self, teams: &Teams, key: u32, total: &mut Partial<A, N>) {
        let mut unit = UNIT_POS as usize + teams.breadth;
        while unit < teams.depth * teams.breadth {
            if self.keys[unit] != key {
                break;
            }
            let mut posted = Partial::<A, N>::of(self.values[unit], 0usize);
            if comptime!(self.mode == BagMode::Max) {
                posted.origins = self.origins[unit];
            }
            total.merge(&posted, comptime!(self.mode));
            unit += teams.breadth;
        }
    }
}
