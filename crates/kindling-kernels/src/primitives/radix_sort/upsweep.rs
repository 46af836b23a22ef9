//! Counting each tile's digits, and finding from the counts where its entries go.
//!
//! The counts are a matrix with a column for each digit. It has a row for each tile, and then one for
//! each row of the sort, which only a scan fills.

use cubecl::prelude::*;

use super::entries::{Source, SourceExpand};
use super::shape::{Digits, Rows, Shape, Tile};
use super::tile::sum_before;
use crate::launch::Launcher;
use crate::primitives::policy::radix_sort::{
    LOADS, RECOUNTED_TILES, SCANNED_DIGITS, SCANNING_UNITS, SUMMED_TILES,
};
use crate::primitives::scan::ScanGroup;

/// How a tile learns the counts of its row. Each takes a launch more than the one before, and leaves
/// less for every cube to repeat.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Counting {
    /// It counts the whole row itself.
    InEveryCube,
    /// It adds up the counts of all the row's tiles.
    Summed,
    /// It reads the totals of earlier tiles and of the row, which [`scan_counts`] has left.
    Scanned,
}

impl Counting {
    pub fn of(rows: usize, tiles_in_row: usize) -> Self {
        if rows * tiles_in_row <= RECOUNTED_TILES {
            Self::InEveryCube
        } else if tiles_in_row <= SUMMED_TILES {
            Self::Summed
        } else {
            Self::Scanned
        }
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
pub(super) fn count_digits<S: Source, L: Numeric, I: Int>(
    source: &S,
    counts: &mut [u32],
    rows: &Rows,
    digits: &Digits,
    #[comptime] shape: Shape,
    #[define(L, I)] _types: [ElemType; 2],
) {
    let (tile, units) = (rows.tile(shape), comptime!(shape.units));
    let histogram = zeroed(comptime!(shape.max_radix), units);
    let end = tile.start + tile.len;
    let span = Span {
        start: tile.start,
        split: end,
        end,
    };
    let loads = comptime!(shape.items);
    count_into::<S>(&histogram, source, tile.row, &span, digits, loads, shape);
    sync_cube();
    if tile.len > 0 {
        for digit in range_stepped(UNIT_POS as usize, digits.radix, units) {
            counts[CUBE_POS * digits.radix + digit] = histogram[digit].load();
        }
    }
}

/// The cube of [`scan_counts`], whose columns are digits.
pub(super) fn scan_group(launcher: &Launcher) -> ScanGroup {
    let plane = launcher.plane();
    let units = plane.map_or(launcher.units(), |_| launcher.units_up_to(SCANNING_UNITS));
    ScanGroup {
        units,
        columns: SCANNED_DIGITS.min(plane.unwrap_or(units)),
        plane,
        flags: false,
    }
}

/// Replaces each count with the total of the row's earlier tiles. A cube takes a few digits of one
/// row, and a unit consecutive tiles of one digit.
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
pub(super) fn scan_counts<A: Int>(
    counts: &mut [u32],
    rows: &Rows,
    radix: usize,
    #[comptime] group: ScanGroup,
    #[define(A)] _word: ElemType,
) {
    let (unit, columns) = (UNIT_POS as usize, comptime!(group.columns));
    let cubes_in_row = (radix - 1) / columns + 1;
    let row = CUBE_POS / cubes_in_row;
    let digit = CUBE_POS % cubes_in_row * columns + unit % columns;
    let exists = (row < rows.count) & (digit < radix);
    let share = (rows.tiles - 1) / comptime!(group.levels()) + 1;
    let start = row * rows.tiles + unit / columns * share;
    let end = select(exists, (start + share).min((row + 1) * rows.tiles), 0usize);

    let mut own = 0u32;
    for first in range_stepped(start, end, LOADS) {
        #[unroll]
        for load in 0..LOADS {
            let count = counts[(first + load).min(end - 1) * radix + digit];
            own += select(first + load < end, count, 0u32);
        }
    }
    let (before, all) = sum_before(own, group);
    let mut total = before;
    for first in range_stepped(start, end, LOADS) {
        // All loads come first, because none may pass a store.
        let mut loaded = Array::<u32>::new(LOADS);
        #[unroll]
        for load in 0..LOADS {
            loaded[load] = counts[(first + load).min(end - 1) * radix + digit];
        }
        #[unroll]
        for load in 0..LOADS {
            if first + load < end {
                counts[(first + load) * radix + digit] = total;
            }
            total += loaded[load];
        }
    }
    if exists & (unit < columns) {
        counts[(rows.count * rows.tiles + row) * radix + digit] = all;
    }
}

/// For each digit, the rank in its row of this tile's first entry with it: after all smaller digits,
/// and after earlier tiles. Every unit of the cube must call it, and a barrier must follow.
#[cube]
pub(super) fn first_places<S: Source>(
    source: &S,
    counts: &[u32],
    rows: &Rows,
    tile: &Tile,
    digits: &Digits,
    counting: u32,
    #[comptime] shape: Shape,
) -> Shared<[u32]> {
    let (unit, units) = (UNIT_POS as usize, comptime!(shape.units));
    let (radix, later) = (digits.radix, comptime!(shape.max_radix));
    // The counts of earlier tiles, and from `later` on those of the others.
    let totals = zeroed(comptime!(2 * later), units);
    let first_tile = tile.row * rows.tiles;
    if counting == comptime!(Counting::InEveryCube as u32) {
        let span = Span {
            start: 0usize.runtime(),
            split: tile.start,
            end: rows.len,
        };
        count_into::<S>(&totals, source, tile.row, &span, digits, LOADS, shape);
    } else if counting == comptime!(Counting::Summed as u32) {
        let span = Span {
            start: first_tile * radix,
            split: (first_tile + tile.number) * radix,
            end: (first_tile + rows.tiles) * radix,
        };
        add_counts(&totals, counts, &span, radix, shape);
    } else {
        for digit in range_stepped(unit, radix, units) {
            let earlier = counts[(first_tile + tile.number) * radix + digit];
            let all = counts[(rows.count * rows.tiles + tile.row) * radix + digit];
            totals[digit].store(earlier);
            totals[later + digit].store(all - earlier);
        }
    }
    sync_cube();

    let (owned, first) = (
        comptime!(shape.own_digits()),
        unit * comptime!(shape.own_digits()),
    );
    let mut own = 0u32;
    if first < later {
        #[unroll]
        for turn in 0..owned {
            own += totals[first + turn].load() + totals[later + first + turn].load();
        }
    }
    let (before, _) = sum_before(own, comptime!(shape.scan_group()));
    let mut place = before;
    let mut places = Shared::<[u32]>::new_slice(later);
    if first < later {
        #[unroll]
        for turn in 0..owned {
            place += totals[first + turn].load();
            places[first + turn] = place;
            place += totals[later + first + turn].load();
        }
    }
    places
}

/// A range to count. What lies from `split` on goes to a second histogram, which follows the first.
#[derive(CubeType)]
struct Span {
    start: usize,
    split: usize,
    end: usize,
}

/// Counts the digits at some positions of a row.
#[cube]
fn count_into<S: Source>(
    histograms: &Shared<[Atomic<u32>]>,
    source: &S,
    row: usize,
    span: &Span,
    digits: &Digits,
    #[comptime] loads: usize,
    #[comptime] shape: Shape,
) {
    let (units, end) = (comptime!(shape.units), span.end);
    for first in range_stepped(span.start + UNIT_POS as usize, end, units * loads) {
        let mut cells = Array::<usize>::new(loads);
        #[unroll]
        for load in 0..loads {
            let position = (first + load * units).min(end - 1);
            let histogram = select(position < span.split, 0usize, comptime!(shape.max_radix));
            cells[load] = histogram + digits.of(source.entry(row, position));
        }
        #[unroll]
        for load in 0..loads {
            if first + load * units < end {
                histograms[cells[load]].fetch_add(1u32);
            }
        }
    }
}

/// As [`count_into`], from some cells of the counts.
#[cube]
fn add_counts(
    histograms: &Shared<[Atomic<u32>]>,
    counts: &[u32],
    span: &Span,
    radix: usize,
    #[comptime] shape: Shape,
) {
    // A multiple of the radix, so that a unit's sums are of one digit.
    let step = radix.max(comptime!(shape.units));
    for first in range_stepped(UNIT_POS as usize, step, comptime!(shape.units)) {
        let mut before = 0u32;
        let mut all = 0u32;
        let mut cell = span.start + first;
        while cell < span.end {
            #[unroll]
            for _ in 0..LOADS {
                let count = select(cell < span.end, counts[cell.min(span.end - 1)], 0u32);
                before += select(cell < span.split, count, 0u32);
                all += count;
                cell += step;
            }
        }
        let digit = first & (radix - 1);
        histograms[digit].fetch_add(before);
        histograms[comptime!(shape.max_radix) + digit].fetch_add(all - before);
    }
}

/// Shared counters at zero. Every unit of the cube must call it.
#[cube]
fn zeroed(#[comptime] len: usize, #[comptime] units: usize) -> Shared<[Atomic<u32>]> {
    let counters = Shared::<[Atomic<u32>]>::new_slice(len);
    for counter in range_stepped(UNIT_POS as usize, len, units) {
        counters[counter].store(0u32);
    }
    sync_cube();
    counters
}
