//! The jobs of one launch, longest first, for cubes that take one after another.
//!
//! A *ticket* is a job's place in the queue. The order decides who does a job and when, and changes
//! no result.

use cubecl::prelude::*;

use super::spans::{Reach, Side};
use crate::launch::{Launcher, TensorHandle, buffer, scratch};

/// The buffer holds the next ticket, then the tiles in order, and then a link for each ticket.
const NEXT_TICKET: usize = 0;
const ORDER: usize = 1;
/// Tiles are ordered only by the bit length of their spans. Neighbours then stay together, and find
/// their streamed rows in the cache.
const CLASSES: usize = 32;

pub(super) struct JobQueue {
    pub words: TensorHandle,
    side: Side,
    tiles: usize,
    tile_slots: usize,
    group: usize,
}

impl JobQueue {
    /// A queue that is yet to be filled. A row of `side` has `group` slots.
    pub fn new(
        launcher: &Launcher,
        side: Side,
        [tiles, tile_slots, group]: [usize; 3],
        jobs: usize,
    ) -> Self {
        Self {
            words: scratch(launcher, &[ORDER + tiles + jobs], u32::elem_type_native()),
            side,
            tiles,
            tile_slots,
            group,
        }
    }

    pub fn arg(&self) -> QueueLaunch {
        let words = buffer(&self.words);
        QueueLaunch::new(words, self.tiles, self.tile_slots, self.group, self.side)
    }
}

/// A [`JobQueue`] in a kernel.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Queue {
    words: Box<[Atomic<u32>]>,
    tiles: usize,
    tile_slots: usize,
    group: usize,
    #[cube(comptime)]
    side: Side,
}

#[cube]
impl Queue {
    /// A counting sort of the tiles. All the units of one cube must call it.
    pub fn fill(&self, reach: &Reach) {
        let (unit, units) = (UNIT_POS as usize, CUBE_DIM as usize);
        let places = Shared::<[Atomic<u32>]>::new_slice(CLASSES);
        for class in range_stepped(unit, CLASSES.runtime(), units) {
            places[class].store(0u32);
        }
        sync_cube();
        for tile in range_stepped(unit, self.tiles, units) {
            places[self.class(tile, reach)].fetch_add(1u32);
        }
        sync_cube();
        if unit == 0 {
            self.words[NEXT_TICKET].store(0u32);
            let mut place = comptime!(ORDER as u32).runtime();
            #[unroll]
            for class in 0..CLASSES {
                let count = places[class].load();
                places[class].store(place);
                place += count;
            }
        }
        sync_cube();
        for number in range_stepped(unit, self.tiles, units) {
            let tile = longest_first(number, self.tiles, comptime!(self.side));
            let place = places[self.class(tile, reach)].fetch_add(1u32);
            self.words[place as usize].store(tile as u32);
        }
    }

    pub fn take_ticket(&self) -> usize {
        self.words[NEXT_TICKET].fetch_add(1u32) as usize
    }

    /// The tile that is `number`th in order.
    pub fn tile(&self, number: usize) -> usize {
        self.words[ORDER + number].load() as usize
    }

    /// Notes the ticket that a cube took before `ticket`, so that it can find its jobs again.
    pub fn link(&self, ticket: usize, earlier: usize) {
        self.words[ORDER + self.tiles + ticket].store(earlier as u32);
    }

    pub fn earlier(&self, ticket: usize) -> usize {
        self.words[ORDER + self.tiles + ticket].load() as usize
    }

    fn class(&self, tile: usize, reach: &Reach) -> usize {
        let side = comptime!(self.side);
        let first = tile * self.tile_slots / self.group;
        let last = (((tile + 1) * self.tile_slots - 1) / self.group).min(reach.rows(side) - 1);
        let longest = reach.length(first, side).max(reach.length(last, side));
        (longest as u32 | 1).leading_zeros() as usize
    }
}

/// Under a causal mask, the last queries and the first keys take longest.
#[cube]
pub(super) fn longest_first(number: usize, tiles: usize, #[comptime] side: Side) -> usize {
    if comptime!(side == Side::Queries) {
        tiles - 1 - number
    } else {
        number
    }
}
