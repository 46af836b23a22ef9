//! What both kernels of a sorting pass share.

use cubecl::prelude::*;

use crate::embedding::LOADS;
use crate::launch::buffer;
use crate::{Launcher, TensorHandle};

const UNITS: usize = 512;
/// The entries that a cube ranks at once.
const TILE: usize = 1024;
/// Keeps the tile of a tiny cube within its registers.
const MAX_ITEMS: usize = 8;
const MAX_RADIX: usize = 256;
/// The words of shared memory that a digit takes beside its marks.
const COUNTERS: usize = 4;

/// A cube's dimensions, all powers of two. They depend on the device alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub units: usize,
    /// A unit's entries in a tile.
    pub items: usize,
    /// The digits that shared memory has room for.
    pub max_radix: usize,
}

impl Shape {
    pub fn new(launcher: &Launcher) -> Self {
        let units = launcher.units_up_to(UNITS);
        let items = (TILE / units).min(MAX_ITEMS);
        let digit_bytes = ((units * items).div_ceil(32) + COUNTERS) * size_of::<u32>();
        let room = 1 << (launcher.shared_bytes() / digit_bytes).ilog2();
        Self {
            units,
            items,
            max_radix: MAX_RADIX.min(units * items).min(room),
        }
    }

    pub fn tile(&self) -> usize {
        self.units * self.items
    }

    /// The words that hold a bit for each entry of a tile.
    pub fn words(&self) -> usize {
        self.tile().div_ceil(32)
    }
}

/// The input of a pass, and the digit that it sorts by.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Entries {
    words: Box<[u32]>,
    stride: usize,
    /// From an id to its position. Zero for the ids themselves, which are still in position.
    to_position: usize,
    pub count: usize,
    last_row: u32,
    shift: u32,
    pub radix: usize,
    strip: usize,
}

impl Entries {
    /// `source` is the vector of ids, or the matrix of entries that the last pass wrote.
    pub fn arg(
        source: &TensorHandle,
        rows: usize,
        shift: u32,
        bits: u32,
        strip: usize,
    ) -> EntriesLaunch {
        EntriesLaunch::new(
            buffer(source),
            source.strides()[0],
            source.strides().get(1).copied().unwrap_or(0),
            source.shape()[0],
            rows as u32 - 1,
            shift,
            1 << bits,
            strip,
        )
    }
}

#[cube]
impl Entries {
    /// This cube's entries; none, if the grid overshot.
    pub fn strip(&self) -> (usize, usize) {
        let start = (CUBE_POS * self.strip).min(self.count);
        (start, (start + self.strip).min(self.count))
    }

    /// The id at `index`, or the last one if that is past the end.
    pub fn id(&self, index: usize) -> u32 {
        self.words[self.offset(index)].min(self.last_row)
    }

    pub fn position(&self, index: usize) -> u32 {
        let stored = self.words[self.offset(index) + self.to_position];
        select(self.to_position == 0, index as u32, stored)
    }

    pub fn digit(&self, id: u32) -> usize {
        (id >> self.shift) as usize & (self.radix - 1)
    }

    /// Adds the digits of `start..end` to `tallies`. Every unit of the cube must call it.
    pub fn tally(&self, tallies: &Shared<[Atomic<u32>]>, start: usize, end: usize) {
        let units = CUBE_DIM as usize;
        for first in range_stepped(start + UNIT_POS as usize, end, units * LOADS) {
            let mut ids = Array::<u32>::new(LOADS);
            #[unroll]
            for load in 0..LOADS {
                ids[load] = self.id(first + load * units);
            }
            #[unroll]
            for load in 0..LOADS {
                if first + load * units < end {
                    tallies[self.digit(ids[load])].fetch_add(1u32);
                }
            }
        }
    }

    fn offset(&self, index: usize) -> usize {
        index.min(self.count - 1) * self.stride
    }
}

/// Zeroes the first `len` of `words`. A barrier must follow.
#[cube]
pub(super) fn zero(words: &Shared<[Atomic<u32>]>, len: usize) {
    for word in range_stepped(UNIT_POS as usize, len, CUBE_DIM as usize) {
        words[word].store(0u32);
    }
}
