//! The serial work of one unit on its run.

use cubecl::prelude::*;

use super::geometry::Geometry;
use super::tile::Tile;
use crate::launch::{Optional, OptionalExpand, Strided};
use crate::primitives::operator::{FastPath, ScanOperator, State};
use crate::primitives::scan::Aggregate;
use crate::primitives::types::{Acc, Stored};

/// The `turn`th step that a scan in this direction takes through a run of `run` steps.
pub(crate) fn step_at(turn: usize, run: usize, reverse: bool) -> usize {
    if reverse { run - 1 - turn } else { turn }
}

/// The state that each sequence starts from, where that is not the operator's identity.
pub(crate) type Initial = Optional<Strided<Stored, Const<1>>>;

/// The state whose value is `start`, whatever came before: one step through a closed gate.
#[cube]
pub(crate) fn starting_at<O: ScanOperator>(start: Acc) -> State<O::Parts> {
    O::append(O::identity(), start, Acc::from_int(0))
}

/// Starts every lane afresh if a sequence opens at `step`. `settled` picks the form of the state.
#[cube]
pub(crate) fn restart<O: ScanOperator>(
    aggregate: &mut Aggregate<O>,
    geometry: &Geometry,
    tile: &Tile,
    initial: &Initial,
    #[comptime] step: usize,
    #[comptime] reverse: bool,
    #[comptime] settled: bool,
) {
    let opens = tile.opens(step, reverse);
    if comptime!(tile.shape.group.flags) {
        aggregate.flags |= u32::cast_from(opens);
    }
    #[comptime]
    match initial {
        Optional::Some(initial) => {
            if opens {
                let sequence = geometry.sequence(tile, step);
                #[unroll]
                for lane in 0..comptime!(aggregate.lanes) {
                    let start = Acc::cast_from(initial.element(sequence + lane));
                    aggregate.states[lane] = starting_at::<O>(start);
                }
            }
        }
        Optional::None => {
            let fresh = if settled {
                O::settle(O::identity())
            } else {
                O::identity()
            };
            #[unroll]
            for lane in 0..comptime!(aggregate.lanes) {
                aggregate.states[lane] = select(opens, fresh, aggregate.states[lane]);
            }
        }
    }
}

/// The aggregate of a run of `elements` and their `gates`.
#[cube]
pub(crate) fn fold<O: ScanOperator>(
    geometry: &Geometry,
    tile: &Tile,
    elements: &Array<Acc>,
    gates: &Array<Acc>,
    initial: &Initial,
    #[comptime] reverse: bool,
) -> Aggregate<O> {
    let (run, lanes) = (comptime!(tile.shape.run()), comptime!(tile.shape.lanes()));
    let mut aggregate = Aggregate::<O>::identity(lanes);
    let mut done = false;
    if O::FastPath::exists() {
        done = fold_by_fast_path::<O>(&mut aggregate, tile, elements, gates, reverse);
        if initial.is_some() {
            // The fast path starts each sequence from the identity.
            done &= !tile.opens_anywhere(reverse);
        }
    }
    if !done {
        aggregate.set(&Aggregate::<O>::identity(lanes));
        #[unroll]
        for turn in 0..run {
            let step = comptime!(step_at(turn, run, reverse));
            restart::<O>(
                &mut aggregate,
                geometry,
                tile,
                initial,
                step,
                reverse,
                false,
            );
            #[unroll]
            for lane in 0..lanes {
                let at = comptime!(step * lanes + lane);
                aggregate.states[lane] = O::append(aggregate.states[lane], elements[at], gates[at]);
            }
        }
    }
    aggregate
}

/// Gives false if `aggregate` cannot be trusted.
#[cube]
fn fold_by_fast_path<O: ScanOperator>(
    aggregate: &mut Aggregate<O>,
    tile: &Tile,
    elements: &Array<Acc>,
    gates: &Array<Acc>,
    #[comptime] reverse: bool,
) -> bool {
    let (run, lanes) = (comptime!(tile.shape.run()), comptime!(tile.shape.lanes()));
    let mut trusted = true;
    #[unroll]
    for lane in 0..lanes {
        let mut partial = O::FastPath::start();
        #[unroll]
        for turn in 0..run {
            let step = comptime!(step_at(turn, run, reverse));
            let opens = tile.opens(step, reverse);
            if comptime!(tile.shape.group.flags) {
                aggregate.flags |= u32::cast_from(opens);
            }
            let before = select(opens, O::FastPath::start(), partial);
            let at = comptime!(step * lanes + lane);
            partial = O::FastPath::push(before, elements[at], gates[at]);
        }
        let (state, holds) = O::FastPath::finish(partial);
        aggregate.states[lane] = state;
        trusted &= holds;
    }
    trusted
}

#[cube]
pub(crate) fn settle<O: ScanOperator>(prefix: &mut Aggregate<O>) {
    #[unroll]
    for lane in 0..comptime!(prefix.lanes) {
        prefix.states[lane] = O::settle(prefix.states[lane]);
    }
}

/// Replaces each of `elements` with the scan's result there, starting from the run's `prefix`.
#[cube]
pub(crate) fn replay<O: ScanOperator>(
    geometry: &Geometry,
    tile: &Tile,
    mut prefix: Aggregate<O>,
    elements: &mut Array<Acc>,
    gates: &Array<Acc>,
    initial: &Initial,
    #[comptime] reverse: bool,
    #[comptime] exclusive: bool,
) {
    let (run, lanes) = (comptime!(tile.shape.run()), comptime!(tile.shape.lanes()));
    settle::<O>(&mut prefix);
    #[unroll]
    for turn in 0..run {
        let step = comptime!(step_at(turn, run, reverse));
        restart::<O>(&mut prefix, geometry, tile, initial, step, reverse, true);
        #[unroll]
        for lane in 0..lanes {
            let at = comptime!(step * lanes + lane);
            let before = prefix.states[lane];
            prefix.states[lane] = O::advance(before, elements[at], gates[at]);
            elements[at] = O::value(if exclusive {
                before
            } else {
                prefix.states[lane]
            });
        }
    }
}
