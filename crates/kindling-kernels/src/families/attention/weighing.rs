//! The steps of a forward run, in which scores become weights and those weigh the values.

use cubecl::prelude::*;

use super::dropout::WeightDropout;
use super::mask::Mask;
use super::pipeline::Pipeline;
use super::schedule::{Run, Schedule};
use super::scoring::Scoring;
use super::softmax::RowSoftmax;
use super::tiling::Tiling;
use crate::primitives::math::infinity;
use crate::primitives::tile::{
    Accumulator, RegisterTile, Role, SharedTile, Slot, TileSource, Turns,
};
use crate::primitives::types::Acc;

const KEYS: usize = 0;
const VALUES: usize = 1;

/// What a multiplier holds during a run.
#[derive(CubeType)]
pub(super) struct Weighing {
    pub output: Accumulator,
    pub softmax: RowSoftmax,
    scores: Accumulator,
    weights: RegisterTile,
    mask: Mask,
}

/// The arguments of the kernel that turn scores into weights.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Rules {
    pub schedule: Schedule,
    pub scoring: Scoring,
    pub dropout: WeightDropout,
}

#[cube]
impl Weighing {
    pub fn new(rules: &Rules, run: &Run, #[comptime] tiling: Tiling) -> Weighing {
        let mut output = Accumulator::new(comptime!(tiling.sums(1)));
        output.clear();
        let mask = Mask::new(&rules.schedule.spans, &run.own, &output);
        Weighing {
            output,
            softmax: RowSoftmax::new(comptime!(tiling.scores())),
            scores: Accumulator::new(comptime!(tiling.scores())),
            weights: RegisterTile::new(comptime!(tiling.scores())),
            mask,
        }
    }

    /// Takes the run's steps one after another. `steps` numbers the first, and the result the next.
    pub fn in_series(
        &mut self,
        queries: &SharedTile,
        streamed: &Pipeline,
        kv: &Sequence<TileSource>,
        steps: u32,
        rules: &Rules,
        run: &Run,
        turns: &Turns,
        #[comptime] role: Role,
    ) -> u32 {
        let mut turn = steps;
        for first in range_stepped(run.streamed.origin, run.seen_end, rules.schedule.stride()) {
            let step = streamed.fetch(turn, kv, &run.streamed.at(first), role);
            if comptime!(role.multiplies) {
                turns.take();
                self.start_scores(queries, &streamed.tile(&step, KEYS));
                turns.pass();
                self.scores.wait(0usize);
                self.weigh(rules, run, first);
                self.softmax.rescale(&mut self.output);
                self.weights.assign(&self.scores);
                self.start_output(&streamed.tile(&step, VALUES));
                self.output.wait(0usize);
                step.release();
            }
            turn += 1;
        }
        turn
    }

    /// As [`Self::in_series`], but each step's scores are started together with the product of the
    /// step before. It releases `own`, the stage of the queries, as soon as it can.
    pub fn overlapped(
        &mut self,
        queries: &SharedTile,
        own: &Slot,
        streamed: &Pipeline,
        kv: &Sequence<TileSource>,
        steps: u32,
        rules: &Rules,
        run: &Run,
        turns: &Turns,
        #[comptime] role: Role,
    ) -> u32 {
        let (origin, stride) = (run.streamed.origin, rules.schedule.stride());
        let mut turn = steps;
        if origin < run.seen_end {
            let keys = streamed.fetch_one(KEYS, turn, kv, &run.streamed, role);
            if comptime!(role.multiplies) {
                turns.take();
                self.start_scores(queries, &streamed.tile(&keys, KEYS));
                turns.pass();
                self.scores.wait(0usize);
                keys.release();
                self.weigh(rules, run, origin);
                self.weights.assign(&self.scores);
            }
            let mut behind = origin;
            for first in range_stepped(origin + stride, run.seen_end, stride) {
                let keys = streamed.fetch_one(KEYS, turn + 1, kv, &run.streamed.at(first), role);
                let values = streamed.fetch_one(VALUES, turn, kv, &run.streamed.at(behind), role);
                if comptime!(role.multiplies) {
                    turns.take();
                    self.start_scores(queries, &streamed.tile(&keys, KEYS));
                    self.start_output(&streamed.tile(&values, VALUES));
                    turns.pass();
                    self.scores.wait(1usize);
                    keys.release();
                    self.weigh(rules, run, first);
                    self.output.wait(0usize);
                    values.release();
                    self.weights.assign(&self.scores);
                    self.softmax.rescale(&mut self.output);
                }
                behind = first;
                turn += 1;
            }
            if comptime!(role.multiplies) {
                own.release();
            }
            let values = streamed.fetch_one(VALUES, turn, kv, &run.streamed.at(behind), role);
            if comptime!(role.multiplies) {
                self.start_output(&streamed.tile(&values, VALUES));
                self.output.wait(0usize);
                values.release();
            }
            turn += 1;
        } else if comptime!(role.multiplies) {
            own.release();
        }
        turn
    }

    fn start_scores(&mut self, queries: &SharedTile, keys: &SharedTile) {
        self.scores.assign_product(queries, &keys.transposed());
    }

    fn start_output(&mut self, values: &SharedTile) {
        self.output.add_register_product(&mut self.weights, values);
    }

    /// Turns the scores of the step from slot `first` on into weights.
    fn weigh(&mut self, rules: &Rules, run: &Run, first: usize) {
        let shape = comptime!(self.scores.shape);
        #[unroll]
        for row in 0..comptime!(shape.own_rows()) {
            #[unroll]
            for column in 0..comptime!(shape.own_columns()) {
                let logit = rules.scoring.logit(self.scores.get(row, column));
                self.scores.set(row, column, logit);
            }
        }
        self.mask.apply(&mut self.scores, first, -infinity::<Acc>());
        self.softmax.absorb(&mut self.scores, &rules.scoring);
        rules
            .dropout
            .apply(&mut self.scores, &rules.schedule, &run.own, first);
    }
}
