//! Scattering each entry to its place.
//!
//! Each digit has a *match mask*, with a bit for every entry of the tile that is set if the entry
//! has that digit. An entry's rank among those with its digit is then the number of set bits before
//! its own, however the digits are spread and with no plane ops.

use cubecl::prelude::*;

use super::pass::{Entries, Entry, Shape, zero};
use super::upsweep::first_places;

#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn scatter(
    entries: &Entries,
    counts: &[u32],
    target: &mut [Entry],
    counted: u32,
    #[comptime] shape: Shape,
) {
    let (items, words) = (comptime!(shape.items), comptime!(shape.words()));
    let (start, end) = entries.partition();
    let (row_start, _) = entries.row();
    let mut places = first_places(entries, counts, counted != 0, shape);
    let masks = Shared::<[Atomic<u32>]>::new_slice(comptime!(words * shape.max_radix));

    let mut tile = start;
    while tile < end {
        let mut held = Array::<Entry>::new(items);
        let mut cells = Array::<usize>::new(items);
        #[unroll]
        for item in 0..items {
            let key = entries.key(tile + slot(item));
            let mut entry = Entry::new(key);
            entry.insert(1usize, entries.value(tile + slot(item)));
            held[item] = entry;
            cells[item] = slot(item) / 32 * entries.radix + entries.digit(key);
        }
        zero(&masks, words * entries.radix);
        sync_cube();

        // Slots past the end set bits too. They come last, so they displace nothing.
        #[unroll]
        for item in 0..items {
            masks[cells[item]].fetch_or(bit(item));
        }
        sync_cube();
        let mut ranks = Array::<u32>::new(items);
        #[unroll]
        for item in 0..items {
            ranks[item] = (masks[cells[item]].load() & (bit(item) - 1)).count_ones();
        }
        sync_cube();
        masks_to_places(&masks, &mut places, entries.radix, words);
        sync_cube();

        #[unroll]
        for item in 0..items {
            if tile + slot(item) < end {
                let place = masks[cells[item]].load() + ranks[item];
                target[row_start + place as usize] = held[item];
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
fn bit(item: usize) -> u32 {
    1u32 << (slot(item) % 32) as u32
}

/// Replaces each word of the masks with the place of its first entry, and moves `places` past the
/// tile.
#[cube]
fn masks_to_places(
    masks: &Shared<[Atomic<u32>]>,
    places: &mut Shared<[u32]>,
    radix: usize,
    #[comptime] words: usize,
) {
    for digit in range_stepped(UNIT_POS as usize, radix, CUBE_DIM as usize) {
        // All loads come first, because none may pass a store.
        let mut matches = Array::<u32>::new(words);
        #[unroll]
        for word in 0..words {
            matches[word] = masks[word * radix + digit].load();
        }
        let mut place = places[digit];
        #[unroll]
        for word in 0..words {
            masks[word * radix + digit].store(place);
            place += matches[word].count_ones();
        }
        places[digit] = place;
    }
}
