//! The first kernel: each cube reduces the runs of one block.

use cubecl::prelude::*;

use super::edges::Edges;
use super::teams::{Board, CHUNK, Teams};
use super::terms::{NO_KEY, Terms};
use crate::embedding::LOADS;
use crate::embedding::lookups::Batch;
use crate::embedding::partial::Partial;
use crate::embedding::results::Results;

/// A run belongs to the unit in whose chunk it starts. A chunk's *head* is the part that continues
/// an earlier run, and is posted for that run's owner.
#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn reduce_blocks<E: Float, A: Float, I: Int, N: Size>(
    terms: &Terms<E, I, N>,
    batch: &Batch<E>,
    teams: &Teams,
    edges: &mut Edges<A, N>,
    results: &mut Results<E, I, N>,
    #[comptime] units: usize,
    #[define(E, A, I)] _types: [ElemType; 3],
) {
    let mode = comptime!(results.mode);
    let seat = teams.seat(results.breadth);
    let active = seat.taken & (seat.block < teams.blocks);
    let start = teams.start(seat.block) + seat.level * CHUNK;
    let head_key = terms.key(batch, start - 1);
    let key_after_block = terms.key(batch, teams.start(seat.block + 1));

    let mut head = Partial::<A, N>::neutral(mode);
    let mut run = Partial::<A, N>::neutral(mode);
    let mut key = head_key;
    if active {
        for first in range_stepped(start, (start + CHUNK).min(batch.count), LOADS) {
            let mut keys = Array::<u32>::new(LOADS);
            let mut values = Array::<Vector<A, N>>::new(LOADS);
            #[unroll]
            for load in 0..LOADS {
                keys[load] = terms.key(batch, first + load);
                values[load] = terms.term::<A>(batch, first + load, seat.vector);
            }
            #[unroll]
            for load in 0..LOADS {
                let inside = keys[load] != NO_KEY;
                if inside & (keys[load] != key) {
                    if key == head_key {
                        head.set(&run);
                    } else {
                        results.write::<A>(batch, key as usize, seat.vector, &run);
                    }
                    run.set(&Partial::<A, N>::neutral(mode));
                    key = keys[load];
                }
                let term = Partial::<A, N>::of(values[load], first + load);
                run.merge_if(inside, &term, mode);
            }
        }
    }
    if key == head_key {
        head.set(&run);
    }

    let mut board = Board::<A, N>::new(units, mode);
    board.post(head_key, &head);
    sync_cube();
    if active & (seat.level == 0) {
        board.extend(teams, head_key, &mut head);
        edges.set_head(seat.block, seat.vector, &head);
    }
    if active & (key != head_key) {
        board.extend(teams, key, &mut run);
        if key == key_after_block {
            edges.set_tail(seat.block, seat.vector, &run);
        } else {
            results.write::<A>(batch, key as usize, seat.vector, &run);
        }
    }
}
