//! The first kernel: each cube reduces the runs of one tile.

use cubecl::prelude::*;

use super::carries::Carries;
use super::partial::Partial;
use super::results::Results;
use super::shared::SharedPartials;
use super::terms::{NO_KEY, Terms, TermsExpand, key_at};
use super::tiling::{Coordinates, Tiling};
use super::unused::zero_unused;
use crate::primitives::policy::reduce_by_key::LOADS;
use crate::primitives::types::{Acc, Width};

/// The first `zeroing` cubes find the unused rows. They mostly wait for their searches, so they start
/// before those that take a tile.
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
pub(super) fn reduce_tiles<T: Terms, E: Float, A: Float, L: Float, I: Int, V: Size>(
    terms: &T,
    tiling: &Tiling,
    carries: &mut Carries,
    results: &mut Results,
    zeroing: usize,
    #[comptime] units: usize,
    #[define(E, A, L, I)] _types: [ElemType; 4],
    #[define(V)] _width: usize,
) {
    let at = tiling.coordinates(results.breadth);
    if at.cube < zeroing {
        zero_unused::<T>(terms, tiling, &at, results, units);
    } else {
        let tile = at.cube - zeroing;
        reduce_tile::<T>(terms, tiling, &at, tile, carries, results, units);
    }
}

/// A run belongs to the unit in whose chunk it starts. A chunk's *head* is the part that continues
/// an earlier run, and goes through shared memory to that run's owner.
#[cube]
fn reduce_tile<T: Terms>(
    terms: &T,
    tiling: &Tiling,
    at: &Coordinates,
    tile: usize,
    carries: &mut Carries,
    results: &mut Results,
    #[comptime] units: usize,
) {
    let pooling = comptime!(results.pooling);
    let active = at.exists & (tile < tiling.tiles);
    let start = tiling.start(tile) + at.level * tiling.chunk;
    let head_key = key_at::<T>(terms, start - 1);
    let key_after_tile = key_at::<T>(terms, tiling.start(tile + 1));

    let mut heads = SharedPartials::new(units, pooling);
    let mut run = Partial::neutral(pooling);
    let mut key = head_key;
    if active {
        let end = (start + tiling.chunk).min(terms.count());
        for first in range_stepped(start, end, LOADS) {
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
            // Terms past the end make a run of `NO_KEY`, which is dropped.
            #[unroll]
            for load in 0..LOADS {
                if keys[load] != key {
                    if key == head_key {
                        heads.store(head_key, &run);
                    } else {
                        results.write::<T>(terms, key as usize, at.vector, &run);
                    }
                    run.set(&Partial::neutral(pooling));
                    key = keys[load];
                }
                let term = Partial::of(values[load], first + load);
                run.merge_if((skipped >> load as u32) & 1 == 0, &term, pooling);
            }
        }
    }
    if key == head_key {
        heads.store(head_key, &run);
    }

    sync_cube();
    if active & (at.level == 0) {
        let mut head = heads.get(UNIT_POS as usize);
        heads.extend(tiling, head_key, &mut head);
        carries.set_head(tile, at.vector, &head);
    }
    if active & (key != head_key) & (key != NO_KEY) {
        heads.extend(tiling, key, &mut run);
        if key == key_after_tile {
            carries.set_tail(tile, at.vector, &run);
        } else {
            results.write::<T>(terms, key as usize, at.vector, &run);
        }
    }
}
