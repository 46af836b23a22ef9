//! Sorting one tile by one digit, in shared memory.
//!
//! Each group of units holds consecutive entries, and ranks them a round at a time. An entry's *match
//! mask* has a bit for each unit of the group whose entry has the same digit. So its rank among those
//! is the group's count from earlier rounds, plus the set bits before its own.

use cubecl::prelude::*;

use super::entries::{Entry, Source, SourceExpand};
use super::shape::{Digits, Shape, Tile};
use crate::primitives::groups::sync_group;
use crate::primitives::operator::Sum;
use crate::primitives::scan::{Aggregate, ScanGroup, scan_cube};
use crate::primitives::types::Acc;

/// Which slot of the tile is this unit's `item`th, before it is sorted.
#[cube]
pub(super) fn held_slot(item: usize, #[comptime] shape: Shape) -> usize {
    let (unit, size) = (UNIT_POS as usize, comptime!(shape.groups.size));
    unit / size * comptime!(size * shape.items) + unit % size + item * size
}

/// This unit's entries. Slots past the end get the largest key, so they stay last.
#[cube]
pub(super) fn load<S: Source>(source: &S, tile: &Tile, #[comptime] shape: Shape) -> Array<Entry> {
    let mut held = Array::<Entry>::new(comptime!(shape.items));
    let last = tile.len.max(1) - 1;
    #[unroll]
    for item in 0..comptime!(shape.items) {
        let slot = held_slot(item, shape);
        let mut entry = source.entry(tile.row, tile.start + slot.min(last));
        entry.insert(
            0usize,
            select(slot <= last, entry.extract(0usize), u32::MAX),
        );
        held[item] = entry;
    }
    held
}

#[derive(CubeType)]
pub(super) struct TileSort {
    sorted: Shared<[Entry]>,
    /// For each group and digit: first its count, and then its first sorted slot.
    counters: Shared<[u32]>,
    masks: Shared<[Atomic<u32>]>,
    #[cube(comptime)]
    shape: Shape,
}

#[cube]
impl TileSort {
    pub fn new(#[comptime] shape: Shape) -> TileSort {
        TileSort {
            sorted: Shared::new_slice(comptime!(shape.tile())),
            counters: Shared::new_slice(comptime!(shape.counters())),
            masks: Shared::new_slice(comptime!(shape.masks())),
            shape,
        }
    }

    pub fn get(&self, slot: usize) -> Entry {
        self.sorted[slot]
    }

    /// The first sorted slot that has `digit`.
    pub fn start(&self, digit: usize) -> u32 {
        self.counters[digit]
    }

    /// Sorts what [`load`] gave. Every unit of the cube must call it.
    pub fn sort(&mut self, held: &Array<Entry>, digits: &Digits) {
        let shape = comptime!(self.shape);
        let (unit, size) = (UNIT_POS as usize, comptime!(shape.groups.size));
        let (first_cell, lane) = (unit / size * comptime!(shape.max_radix), unit % size);
        #[unroll]
        for turn in 0..comptime!(shape.max_radix / size) {
            self.counters[first_cell + turn * size + lane] = 0u32;
            if comptime!(!shape.votes) {
                self.masks[first_cell + turn * size + lane].store(0u32);
            }
        }
        sync_group(comptime!(shape.groups));

        let mut ranks = Array::<u32>::new(comptime!(shape.items));
        #[unroll]
        for item in 0..comptime!(shape.items) {
            ranks[item] = self.rank(first_cell, held[item], digits, 1u32 << lane as u32);
        }
        sync_cube();
        self.counts_to_slots();
        sync_cube();
        #[unroll]
        for item in 0..comptime!(shape.items) {
            let slot = self.counters[first_cell + digits.of(held[item])] + ranks[item];
            self.sorted[slot as usize] = held[item];
        }
        sync_cube();
    }

    /// Counts one entry of each unit, and gives how many before it in the group have its digit.
    fn rank(&mut self, first_cell: usize, entry: Entry, digits: &Digits, own_bit: u32) -> u32 {
        let (shape, cell) = (comptime!(self.shape), first_cell + digits.of(entry));
        let matches = if comptime!(shape.votes) {
            match_by_votes(
                entry.extract(0usize),
                digits,
                comptime!(shape.max_radix.ilog2()),
            )
        } else {
            self.masks[cell].fetch_or(own_bit);
            sync_group(comptime!(shape.groups));
            self.masks[cell].load()
        };
        let rank = self.counters[cell] + (matches & (own_bit - 1)).count_ones();
        sync_group(comptime!(shape.groups));
        let is_last = matches <= own_bit | (own_bit - 1);
        if is_last {
            self.counters[cell] = rank + 1;
            if comptime!(!shape.votes) {
                self.masks[cell].store(0u32);
            }
        }
        sync_group(comptime!(shape.groups));
        rank
    }

    /// Scans the counters by digit, and within a digit by group.
    fn counts_to_slots(&mut self) {
        let shape = comptime!(self.shape);
        let (radix, groups) = (comptime!(shape.max_radix), comptime!(shape.groups.count()));
        let first = UNIT_POS as usize * comptime!(shape.own_digits());
        let cells = comptime!(shape.own_digits() * groups);
        let mut total = 0u32;
        if first < radix {
            #[unroll]
            for cell in 0..cells {
                total += self.counters[first + comptime!(cell / groups + cell % groups * radix)];
            }
        }
        let (before, _) = sum_before(total, comptime!(shape.scan_group()));
        let mut slot = before;
        if first < radix {
            #[unroll]
            for cell in 0..cells {
                let at = first + comptime!(cell / groups + cell % groups * radix);
                let count = self.counters[at];
                self.counters[at] = slot;
                slot += count;
            }
        }
    }
}

/// The units of the plane whose `key` has the same digit as this unit's, by a vote on each bit.
#[cube]
fn match_by_votes(key: u32, digits: &Digits, #[comptime] bits: u32) -> u32 {
    let mut differ = 0u32;
    #[unroll]
    for bit in 0..bits {
        // Given a constant mask, LLVM makes twice as many instructions of this.
        let mask = ((digits.radix - 1) as u32 & comptime!(1u32 << bit)) << digits.shift;
        let is_set = key & mask != 0;
        differ |= plane_ballot(is_set).extract(0usize) ^ select(is_set, u32::MAX, 0u32);
    }
    !differ
}

/// The sum of `own` over the earlier units of this unit's column, and over all of them. The launch
/// must bind [`Acc`] to `u32`, and every unit of the cube must call it.
#[cube]
pub(super) fn sum_before(own: u32, #[comptime] group: ScanGroup) -> (u32, u32) {
    let mut term = Aggregate::<Sum>::identity(1usize);
    term.states[0] = Vector::new(Acc::cast_from(own));
    let (before, all) = scan_cube::<Sum>(&term, group, false);
    (
        u32::cast_from(before.states[0].extract(0usize)),
        u32::cast_from(all.states[0].extract(0usize)),
    )
}
