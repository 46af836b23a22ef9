//! The first kernel: each cube reduces the runs of one tile.

use cubecl::prelude::*;

use super::carries::Carries;
use super::partial::Partial;
use super::results::Results;
use super::shared::SharedPartials;
use super::terms::{NO_KEY, Terms, TermsExpand, key_at};
use super::tiling::Tiling;
use crate::primitives::policy::reduce_by_key::{CHUNK, LOADS};
use crate::primitives::types::{Acc, Width};

/// A run belongs to the unit in whose chunk it starts. A chunk's *head* is the part that continues
/// an earlier run, and goes through shared memory to that run's owner.
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
pub(super) fn reduce_tiles<T: Terms, E: Float, A: Float, L: Float, I: Int, V: Size>(
    terms: &T,
    tiling: &Tiling,
    carries: &mut Carries,
    results: &mut Results,
    #[comptime] units: usize,
    #[define(E, A, L, I)] _types: [ElemType; 4],
    #[define(V)] _width: usize,
) {
    let pooling = comptime!(results.pooling);
    let at = tiling.coordinates(results.breadth);
    let active = at.exists & (at.tile < tiling.tiles);
    let start = tiling.start(at.tile) + at.level * CHUNK;
    let head_key = key_at::<T>(terms, start - 1);
    let key_after_tile = key_at::<T>(terms, tiling.start(at.tile + 1));

    let mut head = Partial::neutral(pooling);
    let mut run = Partial::neutral(pooling);
    let mut key = head_key;
    if active {
        for first in range_stepped(start, (start + CHUNK).min(terms.count()), LOADS) {
            let mut keys = Array::<u32>::new(LOADS);
            let mut values = Array::<Vector<Acc, Width>>::new(LOADS);
            let mut skipped = 0u32;
            #[unroll]
            for load in 0..LOADS {
                let index = (first + load).min(terms.count() - 1);
                keys[load] = key_at::<T>(terms, first + load);
                values[load] = terms.term(index, at.vector);
                skipped |= u32::cast_from(terms.is_skipped(index)) << load as u32;
            }
            #[unroll]
            for load in 0..LOADS {
                let inside = keys[load] != NO_KEY;
                if inside & (keys[load] != key) {
                    if key == head_key {
                        head.set(&run);
                    } else {
                        results.write::<T>(terms, key as usize, at.vector, &run);
                    }
                    run.set(&Partial::neutral(pooling));
                    key = keys[load];
                }
                let term = Partial::of(values[load], first + load);
                run.merge_if(inside & ((skipped >> load as u32) & 1 == 0), &term, pooling);
            }
        }
    }
    if key == head_key {
        head.set(&run);
    }

    let mut partials = SharedPartials::new(units, pooling);
    partials.store(head_key, &head);
    sync_cube();
    if active & (at.level == 0) {
        partials.extend(tiling, head_key, &mut head);
        carries.set_head(at.tile, at.vector, &head);
    }
    if active & (key != head_key) {
        partials.extend(tiling, key, &mut run);
        if key == key_after_tile {
            carries.set_tail(at.tile, at.vector, &run);
        } else {
            results.write::<T>(terms, key as usize, at.vector, &run);
        }
    }
}
