//! How rows are cut into tiles, and keys into digits.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::entries::Entry;
use crate::launch::Launcher;
use crate::primitives::groups::Groups;
use crate::primitives::policy::radix_sort::{
    DIGITS_PER_UNIT, ITEMS, MAX_RADIX, PORTABLE_ITEMS, UNITS,
};
use crate::primitives::scan::ScanGroup;

/// The units whose match mask fits a word.
const MASK_BITS: usize = 32;
const ENTRY_BYTES: usize = 2 * size_of::<u32>();

/// A cube's dimensions. They depend on the device alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub units: usize,
    /// A unit's entries in a tile.
    pub items: usize,
    /// The digits that shared memory has room for: a power of two.
    pub max_radix: usize,
    /// The units that rank their entries together.
    pub groups: Groups,
    /// Whether a group is a plane, and so can vote.
    pub votes: bool,
}

impl Shape {
    pub fn new(launcher: &Launcher) -> Self {
        let votes = launcher.plane() == Some(MASK_BITS);
        let units = launcher.units_up_to(UNITS);
        let mut shape = Self {
            units,
            items: if votes { ITEMS } else { PORTABLE_ITEMS },
            max_radix: MAX_RADIX.min(units * DIGITS_PER_UNIT),
            groups: Groups::new(launcher, units, MASK_BITS.min(units)),
            votes,
        };
        // A third of the shared memory is left for the digits.
        while shape.tile() * ENTRY_BYTES > launcher.shared_bytes() * 2 / 3 {
            shape.items /= 2;
        }
        while shape.shared_bytes() > launcher.shared_bytes() {
            shape.max_radix /= 2;
        }
        shape
    }

    pub fn tile(&self) -> usize {
        self.units * self.items
    }

    /// One for each digit in each group.
    pub fn counters(&self) -> usize {
        self.groups.count() * self.max_radix
    }

    pub fn masks(&self) -> usize {
        if self.votes { 1 } else { self.counters() }
    }

    /// The consecutive digits that a unit takes in a scan over all of them.
    pub fn own_digits(&self) -> usize {
        self.max_radix.div_ceil(self.units)
    }

    pub fn scan_group(&self) -> ScanGroup {
        ScanGroup {
            units: self.units,
            columns: 1,
            plane: self.votes.then_some(MASK_BITS),
            flags: false,
        }
    }

    /// That of the downsweep, which has three words for each digit of the row, and two scans, each
    /// of two words a slot.
    fn shared_bytes(&self) -> usize {
        let of_row = 3 * self.max_radix + 4 * self.scan_group().shared_slots();
        let words = self.counters() + self.masks() + of_row;
        self.tile() * ENTRY_BYTES + words * size_of::<u32>()
    }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Rows {
    pub count: usize,
    pub len: usize,
    /// In each row.
    pub tiles: usize,
    by_tiles: FastDivmod<usize>,
}

impl Rows {
    pub fn arg(count: usize, len: usize, tiles: usize) -> RowsLaunch {
        RowsLaunch::new(count, len, tiles, tiles)
    }
}

#[derive(CubeType)]
pub(super) struct Tile {
    pub row: usize,
    /// Among those of its row.
    pub number: usize,
    pub start: usize,
    /// Zero if the grid overshot.
    pub len: usize,
}

#[cube]
impl Rows {
    /// This cube's tile.
    pub fn tile(&self, #[comptime] shape: Shape) -> Tile {
        let last = self.count * self.tiles - 1;
        let (row, number) = self.by_tiles.div_mod(CUBE_POS.min(last));
        let start = number * comptime!(shape.tile());
        let len = (self.len - start).min(comptime!(shape.tile()));
        Tile {
            row,
            number,
            start,
            len: select(CUBE_POS <= last, len, 0usize),
        }
    }
}

/// The part of each key that one pass sorts by.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Digits {
    pub shift: u32,
    pub radix: usize,
}

impl Digits {
    pub fn arg(shift: u32, radix: usize) -> DigitsLaunch {
        DigitsLaunch::new(shift, radix)
    }
}

#[cube]
impl Digits {
    pub fn of(&self, entry: Entry) -> usize {
        (entry.extract(0usize) >> self.shift) as usize & (self.radix - 1)
    }
}
