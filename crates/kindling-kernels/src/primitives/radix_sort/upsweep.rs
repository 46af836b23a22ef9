//! Counting each partition's digits, and finding from the counts where its entries go.

use cubecl::prelude::*;

use super::pass::{Entries, Shape, zero};
use crate::primitives::policy::radix_sort::COUNT_LOADS;

/// Fills this partition's row of `counts`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn count_digits(entries: &Entries, counts: &mut [u32], #[comptime] shape: Shape) {
    let (start, end) = entries.partition();
    let histogram = Shared::<[Atomic<u32>]>::new_slice(comptime!(shape.max_radix));
    zero(&histogram, entries.radix);
    sync_cube();
    entries.count_into(&histogram, start, end);
    sync_cube();
    if start < end {
        for digit in range_stepped(UNIT_POS as usize, entries.radix, CUBE_DIM as usize) {
            counts[CUBE_POS * entries.radix + digit] = histogram[digit].load();
        }
    }
}

/// For each digit, the place in its row of this partition's first entry with it: after all smaller
/// digits, and after earlier partitions. Unless they are `counted`, the cube counts the row itself.
/// Every unit of the cube must call it.
#[cube]
pub(super) fn first_places(
    entries: &Entries,
    counts: &[u32],
    counted: bool,
    #[comptime] shape: Shape,
) -> Shared<[u32]> {
    let (unit, units, radix) = (UNIT_POS as usize, CUBE_DIM as usize, entries.radix);
    let earlier = Shared::<[Atomic<u32>]>::new_slice(comptime!(shape.max_radix));
    let later = Shared::<[Atomic<u32>]>::new_slice(comptime!(shape.max_radix));
    zero(&earlier, radix);
    zero(&later, radix);
    sync_cube();
    if counted {
        add_counts(entries, counts, &earlier, &later);
    } else {
        let (row_start, row_end) = entries.row();
        let (start, _) = entries.partition();
        entries.count_into(&earlier, row_start, start);
        entries.count_into(&later, start, row_end);
    }
    sync_cube();

    let mut totals = Shared::<[u32]>::new_slice(comptime!(shape.max_radix));
    let mut places = Shared::<[u32]>::new_slice(comptime!(shape.max_radix));
    for digit in range_stepped(unit, radix, units) {
        places[digit] = earlier[digit].load();
        totals[digit] = places[digit] + later[digit].load();
    }
    sync_cube();
    for digit in range_stepped(unit, radix, units) {
        let mut place = places[digit];
        for smaller in 0..digit {
            place += totals[smaller];
        }
        places[digit] = place;
    }
    sync_cube();
    places
}

/// Adds the counts of this row's earlier partitions to `earlier`, and of its others to `later`.
#[cube]
fn add_counts(
    entries: &Entries,
    counts: &[u32],
    earlier: &Shared<[Atomic<u32>]>,
    later: &Shared<[Atomic<u32>]>,
) {
    let radix = entries.radix;
    // A multiple of the radix, so that a unit's sums are of one digit.
    let step = radix.max(CUBE_DIM as usize);
    let start = entries.first_partition() * radix;
    let (own, end) = (CUBE_POS * radix, start + entries.partitions_in_row * radix);
    for first in range_stepped(UNIT_POS as usize, step, CUBE_DIM as usize) {
        let mut before = 0u32;
        let mut all = 0u32;
        let mut cell = start + first;
        while cell < end {
            #[unroll]
            for _ in 0..COUNT_LOADS {
                let count = select(cell < end, counts[cell.min(end - 1)], 0u32);
                before += select(cell < own, count, 0u32);
                all += count;
                cell += step;
            }
        }
        earlier[first & (radix - 1)].fetch_add(before);
        later[first & (radix - 1)].fetch_add(all - before);
    }
}
