//! Moving each entry to its place.

use cubecl::prelude::*;

use super::entries::{Sink, SinkExpand, Source};
use super::shape::{Digits, Rows, Shape};
use super::tile::{TileSort, held_slot, load};
use super::upsweep::first_places;

/// One pass over one tile. `counting` is a [`Counting`](super::upsweep::Counting).
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
pub(super) fn scatter<S: Source, T: Sink, L: Numeric, I: Int, A: Int>(
    source: &S,
    sink: &mut T,
    counts: &[u32],
    rows: &Rows,
    digits: &Digits,
    counting: u32,
    #[comptime] shape: Shape,
    #[define(L, I, A)] _types: [ElemType; 3],
) {
    let tile = rows.tile(shape);
    let held = load::<S>(source, &tile, shape);
    let places = first_places::<S>(source, counts, rows, &tile, digits, counting, shape);
    let mut sorted = TileSort::new(shape);
    sorted.sort(&held, digits);
    #[unroll]
    for item in 0..comptime!(shape.items) {
        let slot = item * comptime!(shape.units) + UNIT_POS as usize;
        let entry = sorted.get(slot);
        let digit = digits.of(entry);
        let rank = places[digit] + (slot as u32 - sorted.start(digit));
        if slot < tile.len {
            sink.write(tile.row, rank as usize, entry);
        }
    }
}

/// All passes over a row that is one tile.
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
pub(super) fn sort_rows<S: Source, T: Sink, L: Numeric, I: Int, A: Int>(
    source: &S,
    sink: &mut T,
    rows: &Rows,
    first: &Digits,
    passes: u32,
    #[comptime] shape: Shape,
    #[define(L, I, A)] _types: [ElemType; 3],
) {
    let tile = rows.tile(shape);
    let mut held = load::<S>(source, &tile, shape);
    let mut sorted = TileSort::new(shape);
    for pass in 0..passes {
        let digits = Digits {
            shift: first.shift + pass * (first.radix as u32 - 1).count_ones(),
            radix: first.radix,
        };
        sorted.sort(&held, &digits);
        #[unroll]
        for item in 0..comptime!(shape.items) {
            held[item] = sorted.get(held_slot(item, shape));
        }
    }
    #[unroll]
    for item in 0..comptime!(shape.items) {
        if held_slot(item, shape) < tile.len {
            sink.write(tile.row, held_slot(item, shape), held[item]);
        }
    }
}
