//! What both kernels of a sorting pass share.

use cubecl::prelude::*;

use crate::launch::{Launcher, TensorHandle, buffer};
use crate::primitives::policy::radix_sort::{LOADS, MAX_ITEMS, MAX_RADIX, TILE, UNITS};

/// The words of shared memory that a digit takes beside its match mask.
const COUNTERS: usize = 4;

/// A key and its value, moved in one access.
pub(crate) type Entry = Vector<u32, Const<2>>;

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

/// How rows are divided.
#[derive(Clone, Copy)]
pub(super) struct Partitions {
    pub row_len: usize,
    pub in_row: usize,
    /// The entries in a partition.
    pub len: usize,
}

/// The input of a pass, and the digit that it sorts by.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Entries {
    words: Box<[u32]>,
    stride: usize,
    /// From a key to its value. Zero for bare keys, whose values are their positions.
    to_value: usize,
    count: usize,
    largest_key: u32,
    shift: u32,
    pub radix: usize,
    row_len: usize,
    last_row: usize,
    pub partitions_in_row: usize,
    partition: usize,
}

impl Entries {
    /// `source` is a vector of keys, or a matrix of entries.
    pub fn arg(
        source: &TensorHandle,
        largest_key: u32,
        shift: u32,
        bits: u32,
        partitions: Partitions,
    ) -> EntriesLaunch {
        EntriesLaunch::new(
            buffer(source),
            source.strides()[0],
            source.strides().get(1).copied().unwrap_or(0),
            source.shape()[0],
            largest_key,
            shift,
            1 << bits,
            partitions.row_len,
            source.shape()[0] / partitions.row_len - 1,
            partitions.in_row,
            partitions.len,
        )
    }
}

#[cube]
impl Entries {
    /// This cube's row; the last, if the grid overshot.
    fn row_number(&self) -> usize {
        (CUBE_POS / self.partitions_in_row).min(self.last_row)
    }

    /// The entries of this cube's row.
    pub fn row(&self) -> (usize, usize) {
        let start = self.row_number() * self.row_len;
        (start, start + self.row_len)
    }

    /// The first partition of this cube's row.
    pub fn first_partition(&self) -> usize {
        self.row_number() * self.partitions_in_row
    }

    /// This cube's entries; none, if the grid overshot.
    pub fn partition(&self) -> (usize, usize) {
        let (first, end) = self.row();
        let start = (first + (CUBE_POS - self.first_partition()) * self.partition).min(end);
        (start, (start + self.partition).min(end))
    }

    /// The key at `index`, or the last one if that is past the end.
    pub fn key(&self, index: usize) -> u32 {
        self.words[self.offset(index)].min(self.largest_key)
    }

    pub fn value(&self, index: usize) -> u32 {
        let stored = self.words[self.offset(index) + self.to_value];
        select(self.to_value == 0, index as u32, stored)
    }

    pub fn digit(&self, key: u32) -> usize {
        (key >> self.shift) as usize & (self.radix - 1)
    }

    /// Adds the digits of `start..end` to `histogram`. Every unit of the cube must call it.
    pub fn count_into(&self, histogram: &Shared<[Atomic<u32>]>, start: usize, end: usize) {
        let units = CUBE_DIM as usize;
        for first in range_stepped(start + UNIT_POS as usize, end, units * LOADS) {
            let mut keys = Array::<u32>::new(LOADS);
            #[unroll]
            for load in 0..LOADS {
                keys[load] = self.key(first + load * units);
            }
            #[unroll]
            for load in 0..LOADS {
                if first + load * units < end {
                    histogram[self.digit(keys[load])].fetch_add(1u32);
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
