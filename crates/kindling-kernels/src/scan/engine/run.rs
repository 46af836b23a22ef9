//! The serial work of one unit on its run.

use cubecl::prelude::*;

use super::tile::{Geometry, Tile};
use crate::collective::{Acc, Combiner, Shortcut, State, Stored, Summary};
use crate::launch::Strided;

/// The `turn`th step that a scan in this direction takes through a run of `run` steps.
pub(crate) fn step_at(turn: usize, run: usize, reverse: bool) -> usize {
    if reverse { run - 1 - turn } else { turn }
}

/// The state that each sequence starts from, where that is not the operator's identity.
pub(crate) type Initial = ComptimeOption<Strided<Stored, Const<1>>>;

/// The state whose value is `start`, whatever came before: one step through a closed gate.
#[cube]
pub(crate) fn starting_at<O: Combiner>(start: Acc) -> State<O::Parts> {
    O::append(O::identity(), start, Acc::from_int(0))
}

/// Starts every lane afresh if a sequence opens at `step`. `settled` picks the form of the state.
#[cube]
pub(crate) fn restart<O: Combiner>(
    summary: &mut Summary<O>,
    geometry: &Geometry,
    tile: &Tile,
    initial: &Initial,
    #[comptime] step: usize,
    #[comptime] reverse: bool,
    #[comptime] settled: bool,
) {
    let opens = tile.opens(step, reverse);
    if comptime!(tile.shape.team.flags) {
        summary.flags |= u32::cast_from(opens);
    }
    #[comptime]
    match initial {
        ComptimeOption::Some(initial) => {
            if opens {
                let sequence = geometry.sequence(tile, step);
                #[unroll]
                for lane in 0..comptime!(summary.lanes) {
                    let start = Acc::cast_from(initial.element(sequence + lane));
                    summary.states[lane] = starting_at::<O>(start);
                }
            }
        }
        ComptimeOption::None => {
            let fresh = if settled {
                O::settle(O::identity())
            } else {
                O::identity()
            };
            #[unroll]
            for lane in 0..comptime!(summary.lanes) {
                summary.states[lane] = select(opens, fresh, summary.states[lane]);
            }
        }
    }
}

/// The summary of a run of `elements` and their `gates`.
#[cube]
pub(crate) fn fold<O: Combiner>(
    geometry: &Geometry,
    tile: &Tile,
    elements: &Array<Acc>,
    gates: &Array<Acc>,
    initial: &Initial,
    #[comptime] reverse: bool,
) -> Summary<O> {
    let (run, lanes) = (comptime!(tile.shape.run()), comptime!(tile.shape.lanes()));
    let mut summary = Summary::<O>::identity(lanes);
    let mut done = false;
    if O::Shortcut::exists() {
        done = fold_by_shortcut::<O>(&mut summary, tile, elements, reverse);
    }
    if !done {
        summary.set(&Summary::<O>::identity(lanes));
        #[unroll]
        for turn in 0..run {
            let step = comptime!(step_at(turn, run, reverse));
            restart::<O>(&mut summary, geometry, tile, initial, step, reverse, false);
            #[unroll]
            for lane in 0..lanes {
                let at = comptime!(step * lanes + lane);
                summary.states[lane] = O::append(summary.states[lane], elements[at], gates[at]);
            }
        }
    }
    summary
}

/// Gives false if `summary` cannot be trusted.
#[cube]
fn fold_by_shortcut<O: Combiner>(
    summary: &mut Summary<O>,
    tile: &Tile,
    elements: &Array<Acc>,
    #[comptime] reverse: bool,
) -> bool {
    let (run, lanes) = (comptime!(tile.shape.run()), comptime!(tile.shape.lanes()));
    let mut trusted = true;
    #[unroll]
    for lane in 0..lanes {
        let mut tally = O::Shortcut::start();
        #[unroll]
        for turn in 0..run {
            let step = comptime!(step_at(turn, run, reverse));
            let opens = tile.opens(step, reverse);
            if comptime!(tile.shape.team.flags) {
                summary.flags |= u32::cast_from(opens);
            }
            let before = select(opens, O::Shortcut::start(), tally);
            tally = O::Shortcut::tally(before, elements[comptime!(step * lanes + lane)]);
        }
        let (state, holds) = O::Shortcut::finish(tally);
        summary.states[lane] = state;
        trusted &= holds;
    }
    trusted
}

#[cube]
pub(crate) fn settle<O: Combiner>(prefix: &mut Summary<O>) {
    #[unroll]
    for lane in 0..comptime!(prefix.lanes) {
        prefix.states[lane] = O::settle(prefix.states[lane]);
    }
}

/// Replaces each of `elements` with the scan's result there, starting from the run's `prefix`.
#[cube]
pub(crate) fn replay<O: Combiner>(
    geometry: &Geometry,
    tile: &Tile,
    mut prefix: Summary<O>,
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
