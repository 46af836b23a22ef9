//! A stable merge sort of a tile in shared memory.
//!
//! Each unit sorts a *run* of its own in registers. Then neighbouring runs are merged in rounds. A
//! unit finds where its share of a merge starts by a search along the *merge path*, so every unit
//! has the same work whatever the keys are. It needs no plane ops.

use cubecl::prelude::*;

use crate::families::sort::banks::padded;
use crate::families::sort::keys::key_type;
use crate::families::sort::policy::{ITEMS, LARGEST_CUBE, SMALLEST_CUBE};
use crate::launch::Launcher;

/// The size of a cube and of its tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::families::sort) struct TileShape {
    pub units: usize,
}

impl TileShape {
    /// The largest that the device has room for, with keys of `dtype`.
    pub fn largest(launcher: &Launcher, dtype: ElemType) -> Self {
        let slot_bytes = key_type(dtype).size() + size_of::<u32>();
        let mut units = launcher.units_up_to(LARGEST_CUBE);
        while (Self { units }).slots() * slot_bytes > launcher.shared_bytes() {
            units /= 2;
        }
        Self { units }
    }

    /// The smallest that holds `span` elements, within this one.
    pub fn fitted_to(self, span: usize) -> Self {
        let units = self.units.min((span / ITEMS).max(SMALLEST_CUBE));
        Self { units }
    }

    pub fn len(&self) -> usize {
        self.units * ITEMS
    }

    /// A merge reads one slot ahead, and so one past the tile.
    fn slots(&self) -> usize {
        padded(self.len()) + 1
    }
}

/// A unit's share of the tile, in registers.
#[derive(CubeType)]
struct Run<K: Int> {
    keys: Array<K>,
    positions: Array<u32>,
}

#[cube]
impl<K: Int> Run<K> {
    /// Odd-even transposition, which swaps only neighbours and so is stable.
    fn sort(&mut self) {
        #[unroll]
        for round in 0..ITEMS {
            #[unroll]
            for pair in 0..comptime!((ITEMS - round % 2) / 2) {
                let first = comptime!(2 * pair + round % 2);
                let second = comptime!(first + 1);
                let earlier_key = self.keys[first];
                let later_key = self.keys[second];
                let earlier = self.positions[first];
                let later = self.positions[second];
                let swaps = later_key < earlier_key;
                self.keys[first] = select(swaps, later_key, earlier_key);
                self.keys[second] = select(swaps, earlier_key, later_key);
                self.positions[first] = select(swaps, later, earlier);
                self.positions[second] = select(swaps, earlier, later);
            }
        }
    }
}

#[derive(CubeType)]
pub(super) struct SortTile<K: Int> {
    keys: Shared<[K]>,
    positions: Shared<[u32]>,
    #[cube(comptime)]
    shape: TileShape,
}

#[cube]
impl<K: Int> SortTile<K> {
    pub fn new(#[comptime] shape: TileShape) -> SortTile<K> {
        SortTile::<K> {
            keys: Shared::new_slice(comptime!(shape.slots())),
            positions: Shared::new_slice(comptime!(shape.slots())),
            shape,
        }
    }

    pub fn set_key(&mut self, slot: usize, key: K) {
        self.keys[padded(slot)] = key;
    }

    /// After [`Self::sort`], where in its span the key of `slot` was.
    pub fn position(&self, slot: usize) -> usize {
        self.positions[padded(slot)] as usize
    }

    /// Sorts each `span` of slots, and packs the first `kept` of each at the front of the tile. Both
    /// are powers of two from `ITEMS` up. Every unit of the cube must call it.
    pub fn sort(&mut self, span: usize, kept: usize) {
        let first = UNIT_POS as usize * ITEMS;
        let mut own = Run::<K> {
            keys: Array::new(ITEMS),
            positions: Array::new(ITEMS),
        };
        sync_cube();
        #[unroll]
        for item in 0..ITEMS {
            own.keys[item] = self.keys[padded(first + item)];
            own.positions[item] = ((first + item) & (span - 1)) as u32;
        }
        own.sort();
        self.store(&own);
        sync_cube();

        // Once runs are cut short, each round halves the slots in use, and so the units at work.
        let mut covered = ITEMS.runtime();
        let mut in_use = comptime!(self.shape.len()).runtime();
        while covered < span {
            let run = covered.min(kept);
            let cuts = run == kept;
            let diagonal = first & (select(cuts, run, 2 * run) - 1);
            in_use = select(cuts, in_use / 2, in_use);
            if first < in_use {
                let left = (first - diagonal) * select(cuts, 2usize, 1usize);
                self.merge(&mut own, left, run, diagonal);
            }
            sync_cube();
            if first < in_use {
                self.store(&own);
            }
            sync_cube();
            covered *= 2;
        }
    }

    /// Puts this unit's run in its slots.
    fn store(&mut self, own: &Run<K>) {
        #[unroll]
        for item in 0..ITEMS {
            let slot = padded(UNIT_POS as usize * ITEMS + item);
            self.keys[slot] = own.keys[item];
            self.positions[slot] = own.positions[item];
        }
    }

    /// Takes results `diagonal..` of merging the two runs of `run` slots that start at `left`.
    fn merge(&self, own: &mut Run<K>, left: usize, run: usize, diagonal: usize) {
        let right = left + run;
        // How many of the results before the diagonal are from the left run, which wins ties.
        let mut low = diagonal - diagonal.min(run);
        let mut high = diagonal.min(run);
        while low < high {
            let middle = (low + high) / 2;
            let precedes = self.keys[padded(left + middle)]
                <= self.keys[padded(right + diagonal - 1 - middle)];
            low = select(precedes, middle + 1, low);
            high = select(precedes, high, middle);
        }

        let mut in_left = left + low;
        let mut in_right = right + diagonal - low;
        let mut left_key = self.keys[padded(in_left)];
        let mut right_key = self.keys[padded(in_right)];
        #[unroll]
        for item in 0..ITEMS {
            let from_right =
                (in_right < right + run) & ((in_left == right) | (right_key < left_key));
            let taken = select(from_right, in_right, in_left);
            own.keys[item] = select(from_right, right_key, left_key);
            own.positions[item] = self.positions[padded(taken)];
            let next_key = self.keys[padded(taken + 1)];
            left_key = select(from_right, left_key, next_key);
            right_key = select(from_right, next_key, right_key);
            in_left = select(from_right, in_left, taken + 1);
            in_right = select(from_right, taken + 1, in_right);
        }
    }
}
