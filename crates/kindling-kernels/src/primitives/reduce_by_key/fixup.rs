//! The fix-up kernel, for the rows that no single tile could finish.

use cubecl::prelude::*;

use super::carries::Carries;
use super::partial::Partial;
use super::results::Results;
use super::shared::SharedPartials;
use super::terms::{NO_KEY, Terms, key_at};
use super::tiling::Tiling;
use crate::primitives::policy::reduce_by_key::LOADS;

/// A cube for each tile merges the run that its tail starts. The levels take the heads of the
/// following tiles in turn, and level 0 gathers their totals.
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
    let pooling = comptime!(results.pooling);
    let key = key_at::<T>(terms, tiling.start(at.cube + 1) - 1);
    let starts_here = (key != NO_KEY) & (key != key_at::<T>(terms, tiling.start(at.cube) - 1));
    let mut tile = at.cube + 1 + at.level;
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
        total.merge(&carries.tail(at.cube, at.vector), pooling);
        partials.extend(tiling, key, &mut total);
        results.write::<T>(terms, key as usize, at.vector, &total);
    }
}
