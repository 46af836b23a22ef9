//! Moving each entry to its place.
//!
//! Each digit has a bit for every entry of the tile, *marked* if the entry has that digit. An
//! entry's rank among its like is then the number of marks before its own, however the digits are
//! spread and with no plane ops.

use cubecl::prelude::*;

use super::Entry;
use super::count::first_places;
use super::pass::{Entries, Shape, zero};

#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn scatter(
    entries: &Entries,
    counts: &[u32],
    target: &mut [Entry],
    counted_strips: usize,
    #[comptime] shape: Shape,
) {
    let (items, words) = (comptime!(shape.items), comptime!(shape.words()));
    let (start, end) = entries.strip();
    let mut places = first_places(entries, counts, counted_strips, shape);
    let marks = Shared::<[Atomic<u32>]>::new_slice(comptime!(words * shape.max_radix));

    let mut tile = start;
    while tile < end {
        let mut held = Array::<Entry>::new(items);
        let mut cells = Array::<usize>::new(items);
        #[unroll]
        for item in 0..items {
            let id = entries.id(tile + slot(item));
            let mut entry = Entry::new(id);
            entry.insert(1usize, entries.position(tile + slot(item)));
            held[item] = entry;
            cells[item] = slot(item) / 32 * entries.radix + entries.digit(id);
        }
        zero(&marks, words * entries.radix);
        sync_cube();

        // Slots past the end mark too. They come last, so they displace nothing.
        #[unroll]
        for item in 0..items {
            marks[cells[item]].fetch_or(mark(item));
        }
        sync_cube();
        let mut ranks = Array::<u32>::new(items);
        #[unroll]
        for item in 0..items {
            ranks[item] = (marks[cells[item]].load() & (mark(item) - 1)).count_ones();
        }
        sync_cube();
        marks_to_places(&marks, &mut places, entries.radix, words);
        sync_cube();

        #[unroll]
        for item in 0..items {
            if tile + slot(item) < end {
                target[(marks[cells[item]].load() + ranks[item]) as usize] = held[item];
            }
        }
        sync_cube();
        tile += comptime!(shape.tile());
    }
}

/// Where in the tile this unit's `item`th entry is.
#[cube]
fn slot(item: usize) -> usize {
    item * CUBE_DIM as usize + UNIT_POS as usize
}

#[cube]
fn mark(item: usize) -> u32 {
    1u32 << (slot(item) % 32) as u32
}

/// Replaces each word of marks with the place of its first entry, and moves `places` past the tile.
#[cube]
fn marks_to_places(
    marks: &Shared<[Atomic<u32>]>,
    places: &mut Shared<[u32]>,
    radix: usize,
    #[comptime] words: usize,
) {
    for digit in range_stepped(UNIT_POS as usize, radix, CUBE_DIM as usize) {
        // All loads come first, because none may pass a store.
        let mut marked = Array::<u32>::new(words);
        #[unroll]
        for word in 0..words {
            marked[word] = marks[word * radix + digit].load();
        }
        let mut place = places[digit];
        #[unroll]
        for word in 0..words {
            marks[word * radix + digit].store(place);
            place += marked[word].count_ones();
        }
        places[digit] = place;
    }
}
