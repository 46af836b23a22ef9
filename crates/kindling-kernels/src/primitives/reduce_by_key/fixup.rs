//! The fix-up kernel, for the rows that no single tile could finish.

use cubecl::prelude::*;

use super::carries::Carries;
use super::partial::Partial;
use super::results::Results;
use super::shared::SharedPartials;
use super::terms::{NO_KEY, Terms, key_at, lower_bound};
use super::tiling::{Coordinates, Tiling};
use crate::primitives::policy::reduce_by_key::LOADS;

/// A cube for each tile merges the run that its tail starts. The cubes after those each take as
/// many rows as they have units, and zero the ones that have no run.
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
pub(super) fn fix_up<T: Terms, E: Float, A: Float, L: Float, I: Int, V: Size>(
    terms: &T,
    tiling: &Tiling,
    carries: &Carries,
    results: &mut Results,
    #[comptime] units: usize,
    #[define(E, A, L, I)] _types: [ElemType; 4],
    #[define(V)] _width: usize,
) {
    let at = tiling.coordinates(results.breadth);
    if at.tile < tiling.tiles {
        merge_run::<T>(terms, tiling, &at, carries, results, units);
    } else {
        zero_unused::<T>(terms, tiling, &at, results, units);
    }
}

/// The levels take the heads of the following tiles in turn, and level 0 gathers their totals.
#[cube]
fn merge_run<T: Terms>(
    terms: &T,
    tiling: &Tiling,
    at: &Coordinates,
    carries: &Carries,
    results: &mut Results,
    #[comptime] units: usize,
) {
    let pooling = comptime!(results.pooling);
    let key = key_at::<T>(terms, tiling.start(at.tile + 1) - 1);
    let starts_here = (key != NO_KEY) & (key != key_at::<T>(terms, tiling.start(at.tile) - 1));
    let mut tile = at.tile + 1 + at.level;
    let has_heads = at.exists & starts_here & (key_at::<T>(terms, tiling.start(tile)) == key);

    let mut total = Partial::neutral(pooling);
    let mut within_run = has_heads;
    while within_run {
        #[unroll]
        for _ in 0..LOADS {
            within_run = key_at::<T>(terms, tiling.start(tile)) == key;
            let head = carries.head(tile.min(tiling.tiles - 1), at.vector);
            total.merge_if(within_run, &head, pooling);
            tile += tiling.depth;
        }
    }

    let mut partials = SharedPartials::new(units, pooling);
    partials.store(select(has_heads, key, NO_KEY), &total);
    sync_cube();
    if has_heads & (at.level == 0) {
        total.merge(&carries.tail(at.tile, at.vector), pooling);
        partials.extend(tiling, key, &mut total);
        results.write::<T>(terms, key as usize, at.vector, &total);
    }
}

#[cube]
fn zero_unused<T: Terms>(
    terms: &T,
    tiling: &Tiling,
    at: &Coordinates,
    results: &mut Results,
    #[comptime] units: usize,
) {
    let (unit, first_row) = (UNIT_POS as usize, (at.tile - tiling.tiles) * units);
    let mut unused = Shared::<[u32]>::new_slice(units);
    let row = first_row + unit;
    let next_key = key_at::<T>(terms, lower_bound::<T>(terms, row as u32));
    unused[unit] = u32::cast_from((row < results.rows) & (next_key != row as u32));
    sync_cube();
    if at.exists {
        for offset in range_stepped(at.level, units, tiling.depth) {
            if unused[offset] == 1 {
                results.write_zeros(first_row + offset, at.vector);
            }
        }
    }
}
