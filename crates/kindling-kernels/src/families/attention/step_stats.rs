//! The [stats](super::stats) of the queries that a step of the backward pass meets.

use cubecl::prelude::*;

use super::schedule::{Run, Schedule};
use super::spans::Side;
use super::tiling::Tiling;
use crate::primitives::tile::{Accumulator, Slot};
use crate::primitives::types::Acc;

pub(super) const NORMALIZER: usize = 0;
pub(super) const MEAN: usize = 1;

/// The stats of streamed queries, which travel with their tiles. Owned ones are read once for a run.
#[derive(CubeType)]
pub(super) struct StepStats {
    /// `[stages, 2, pairs of columns]`. Loaded with the normalizers, the means would crowd registers.
    pairs: Shared<[Vector<Acc, Const<2>>]>,
    #[cube(comptime)]
    tiling: Tiling,
}

#[cube]
impl StepStats {
    pub fn new(#[comptime] tiling: Tiling) -> StepStats {
        let len = comptime!((tiling.stages * 2 * tiling.streamed_pairs()).max(1));
        StepStats {
            pairs: Shared::<[Vector<Acc, Const<2>>]>::new_slice(len),
            tiling,
        }
    }

    /// Adds the stats from slot `first` on to the stage of `step`. Every loader must call it.
    pub fn load(
        &mut self,
        stats: &[Vector<Acc, Const<2>>],
        schedule: &Schedule,
        head: usize,
        first: usize,
        step: &Slot,
    ) {
        let (count, slots) = (
            comptime!(self.tiling.streamed_pairs()),
            schedule.streamed_slots,
        );
        if comptime!(count > 0) {
            let loaders = comptime!(self.tiling.tiles.loading_units());
            for pair in range_stepped(step.loader(), count.runtime(), loaders.runtime()) {
                let left = stats[head * slots + (first + 2 * pair).min(slots - 1)];
                let right = stats[head * slots + (first + 2 * pair + 1).min(slots - 1)];
                #[unroll]
                for stat in 0..2usize {
                    let mut both = Vector::<Acc, Const<2>>::new(left.extract(stat));
                    both.insert(1usize, right.extract(stat));
                    self.pairs[(step.stage * 2 + stat) * count + pair] = both;
                }
            }
        }
    }

    /// A `stat` of the query in one of this unit's own rows and columns of `scores`.
    pub fn get(
        &self,
        #[comptime] stat: usize,
        of_rows: &Array<Vector<Acc, Const<2>>>,
        scores: &Accumulator,
        step: &Slot,
        #[comptime] row: usize,
        #[comptime] column: usize,
    ) -> Acc {
        let first = (step.stage * 2 + stat) * comptime!(self.tiling.streamed_pairs());
        if comptime!(self.tiling.side == Side::Queries) {
            of_rows[row].extract(stat)
        } else if comptime!(self.tiling.tiles.run() == 2) {
            let apart = comptime!(column / 2 * self.tiling.tiles.lanes);
            self.pairs[first + scores.column(0usize) / 2 + apart].extract(comptime!(column % 2))
        } else {
            let pair = self.pairs[first + scores.column(column) / 2];
            let is_left = scores.column(column) % 2 == 0;
            select(is_left, pair.extract(0usize), pair.extract(1usize))
        }
    }
}

/// The stats of this unit's own rows of `sums`, if those are queries.
#[cube]
pub(super) fn stats_of_rows(
    stats: &[Vector<Acc, Const<2>>],
    schedule: &Schedule,
    run: &Run,
    sums: &Accumulator,
) -> Array<Vector<Acc, Const<2>>> {
    let rows = comptime!(sums.shape.own_rows());
    let mut own = Array::<Vector<Acc, Const<2>>>::new(rows);
    if comptime!(schedule.spans.side == Side::Queries) {
        #[unroll]
        for row in 0..rows {
            own[row] = stats[run.own.head * schedule.own_slots + run.own.nearest(sums.row(row))];
        }
    }
    own
}
