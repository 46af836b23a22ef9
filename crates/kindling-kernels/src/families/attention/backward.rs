//! The backward pass.
//!
//! With weights `P`, the gradient of the scores is `dS = P * (dO V^T - mean)`. Then `dQ = dS K`,
//! `dK = dS^T Q` and `dV = P^T dO`. Exchanging `(Q, dO)` with `(K, V)` transposes `P` and `dS`, so
//! one kernel serves both sides.

use cubecl::prelude::*;

use super::attended::Attended;
use super::dealer::{Dealer, Progress, SWEEPS};
use super::dropout::WeightDropout;
use super::gradient::{Gradient, staging_of, take_masked};
use super::inputs::AttentionInputs;
use super::loop_limit::within_loop_limit;
use super::mask::Mask;
use super::partials::{partials_of, splits, sum_into};
use super::pipeline::Pipeline;
use super::policy::WIDEST_JOINT_SUMS;
use super::schedule::{Jobs, Schedule};
use super::scoring::Scoring;
use super::spans::{Side, SpanTable};
use super::stats::query_stats;
use super::step_stats::{MEAN, NORMALIZER, StepStats, stats_of_rows};
use super::tiling::{Operands, Tiling};
use crate::launch::{
    KernelError, Launcher, Optional, Output, TensorHandle, accumulator, buffer, check,
};
use crate::primitives::tile::{
    Accumulator, Slot, Staging, TileSource, TileTarget, Turns, in_roles,
};
use crate::primitives::types::{Acc, Stored, Width, Written};

/// The buffers of a launch that has both results: four inputs, the stats, the spans and those two.
const JOINT_BINDINGS: usize = 8;

/// The gradients of `q`, `k` and `v`, as `wanted`.
///
/// `inputs` must be those that gave `attended`, with the same seed. The example of
/// [`forward`](super::forward()) shows both passes.
pub fn backward(
    launcher: &Launcher,
    inputs: &AttentionInputs,
    attended: &Attended,
    grad: &TensorHandle,
    wanted: [bool; 3],
) -> Result<[Option<TensorHandle>; 3], KernelError> {
    let shape = inputs.check()?;
    let AttentionInputs { q, k, v, .. } = *inputs;
    check::dtype("grad", grad, q.dtype)?;
    check::shape("grad", grad, &shape)?;
    check::like("output", &attended.output, grad)?;
    check::dtype("normalizers", &attended.normalizers, accumulator(q.dtype))?;
    check::shape("normalizers", &attended.normalizers, &[shape[0] * shape[1]])?;

    let mut grads = [const { None }; 3];
    for (number, input) in [q, k, v]
        .into_iter()
        .enumerate()
        .filter(|&(at, _)| wanted[at])
    {
        let grad = Output::row_major(launcher, input.shape(), input.dtype, 1);
        if !inputs.has_scores() && !grad.is_empty() {
            grad.clear(launcher)?;
        }
        grads[number] = Some(grad.finish());
    }
    if !inputs.has_scores() {
        return Ok(grads);
    }

    let [of_q, of_k, of_v] = grads.each_ref().map(Option::as_ref);
    let mut launches = vec![(Side::Queries, [of_q, None])];
    let [dim, value_dim] = inputs.dims();
    if dim + value_dim <= WIDEST_JOINT_SUMS && launcher.bindings() >= JOINT_BINDINGS {
        launches.push((Side::Keys, [of_k, of_v]));
    } else {
        launches.extend([(Side::Keys, [of_k, None]), (Side::Keys, [None, of_v])]);
    }
    launches.retain(|(_, results)| results.iter().any(Option::is_some));
    let (of_queries, of_keys) = ([q, grad], [k, v]);
    let launches = Vec::from_iter(launches.into_iter().map(|(side, results)| {
        let splits = splits(launcher, inputs, side);
        let written = results.map(|result| match splits {
            1 => result.cloned(),
            _ => result.map(|result| partials_of(launcher, result, splits)),
        });
        (side, splits, written, results)
    }));
    let mut plans = Vec::new();
    for &(side, splits, ref written, results) in &launches {
        let (own, streamed) = match side {
            Side::Queries => (&of_queries, of_keys),
            Side::Keys => (&of_keys, of_queries),
        };
        let operands = Operands {
            side,
            own,
            streamed,
            results: written.each_ref().map(Option::as_ref),
        };
        let tiling = operands.tiling(launcher, usize::MAX)?;
        let tiling = within_loop_limit(launcher, inputs, &operands, tiling, splits)?;
        let jobs = Jobs::new(launcher, inputs, side, tiling, splits);
        plans.push(Plan {
            operands,
            tiling,
            jobs,
            summed: (splits > 1).then_some(results),
        });
    }
    if let Some(last) = plans.last() {
        let queues = Vec::from_iter(plans.iter().flat_map(|plan| &plan.jobs.queue));
        let spans = SpanTable::new(launcher, inputs, last.operands.side, &queues)?;
        let stats = query_stats(launcher, inputs, attended, grad)?;
        for plan in &plans {
            launch(launcher, inputs, plan, &spans, &stats)?;
        }
    }
    Ok(grads)
}

/// One launch.
struct Plan<'a> {
    operands: Operands<'a>,
    tiling: Tiling,
    jobs: Jobs,
    /// Where the sums go, if the operands' results are [partials](super::partials).
    summed: Option<[Option<&'a TensorHandle>; 2]>,
}

fn launch(
    launcher: &Launcher,
    inputs: &AttentionInputs,
    plan: &Plan,
    spans: &SpanTable,
    stats: &TensorHandle,
) -> Result<(), KernelError> {
    let (operands, tiling, jobs) = (&plan.operands, plan.tiling, &plan.jobs);
    let tensors = operands.tensors().chain([&spans.words, stats]);
    let grid = launcher.grid(jobs.cubes, tiling.tiles.cube_units(), tensors)?;
    let [own, streamed] = operands.sources(tiling);
    let [through_scores, through_weights] = [0, 1].map(|which| operands.writer(tiling, which));
    let written = plan.summed.map_or(inputs.q.dtype, |_| stats.dtype);
    // SAFETY: tile sources and targets keep to their tensors' rows, and the jobs to their heads. The
    // spans cover every owned slot, and the stats every query.
    unsafe {
        attend_backward::launch_unchecked::<Stored, Acc, Written, Width>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            own,
            streamed,
            buffer(stats),
            through_scores.map(|writer| writer.arg()),
            through_weights.map(|writer| writer.arg()),
            jobs.arg(spans, tiling),
            Scoring::arg(inputs, tiling.tiles),
            WeightDropout::arg(inputs),
            tiling,
            operands.results.map(|result| result.is_some()),
            operands.shares_staging(),
            plan.summed.is_some(),
            [inputs.q.dtype, stats.dtype, written],
            tiling.tiles.width,
        );
    }
    for pair in operands
        .results
        .into_iter()
        .zip(plan.summed.unwrap_or_default())
    {
        if let (Some(partials), Some(result)) = pair {
            sum_into(launcher, partials, result)?;
        }
    }
    Ok(())
}

/// The first result is the gradient of `q` or of `k`, and the second that of `v`.
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn attend_backward<E: Float, A: Float, O: Float, V: Size>(
    own_sources: &Sequence<TileSource>,
    other_sources: &Sequence<TileSource>,
    stats: &[Vector<Acc, Const<2>>],
    first_result: &mut Optional<TileTarget<Written>>,
    second_result: &mut Optional<TileTarget<Written>>,
    schedule: &Schedule,
    scoring: &Scoring,
    dropout: &WeightDropout,
    #[comptime] tiling: Tiling,
    #[comptime] wanted: [bool; 2],
    #[comptime] shares_staging: bool,
    #[comptime] is_split: bool,
    #[define(E, A, O)] _types: [ElemType; 3],
    #[define(V)] _width: usize,
) {
    let tiles = comptime!(tiling.tiles);
    let dealer = Dealer::new(tiles);
    let owned = Pipeline::new(own_sources, tiling, comptime!(tiling.own_stages), false);
    let streamed = Pipeline::new(other_sources, tiling, comptime!(tiling.stages), false);
    let mut step_stats = StepStats::new(tiling);
    let mut staging = staging_of(&*first_result, &*second_result);
    let mut second_staging = Sequence::<Staging<Written>>::new();
    if comptime!(!shares_staging) {
        second_staging.push(staging_of(&*second_result, &*first_result));
    }
    in_roles(tiles, |role| {
        // A turn starts one step's last products and the next step's first.
        let turns = Turns::new(tiles, role);
        let mut progress = Progress::new(schedule);
        let mut runs = 0u32;
        let mut steps = 0u32;
        for sweep in 0..SWEEPS {
            dealer.open(&mut progress, sweep, role);
            while progress.is_open {
                let job = dealer.deal(&mut progress, schedule, sweep, role);
                let mut start = job.start;
                while start < job.end {
                    let run = schedule.run(&job, start);
                    let mut first_sums = Gradient::new(tiling, 0usize, comptime!(wanted[0]));
                    let mut second_sums = Gradient::new(tiling, 1usize, comptime!(wanted[1]));
                    let mask = Mask::new(&schedule.spans, &run.own, &first_sums.sums);
                    let of_rows = stats_of_rows(stats, schedule, &run, &first_sums.sums);

                    let own = owned.fetch(runs, own_sources, &run.own, role);
                    turns.take();
                    for first in range_stepped(run.streamed.origin, run.seen_end, schedule.stride())
                    {
                        let slots = run.streamed.at(first);
                        let step = streamed.start(steps, other_sources, &slots, role);
                        if comptime!(role.loads) {
                            step_stats.load(stats, schedule, slots.head, first, &step);
                        }
                        streamed.hand_over(&step, &slots, role);
                        if comptime!(role.multiplies) {
                            let first_other = streamed.tile(&step, 0usize);
                            let second_other = streamed.tile(&step, 1usize);
                            let mut weights = Accumulator::new(comptime!(tiling.scores()));
                            let mut grads = Accumulator::new(comptime!(tiling.scores()));
                            weights.assign_product(
                                &owned.tile(&own, 0usize),
                                &first_other.transposed(),
                            );
                            if comptime!(wanted[0]) {
                                grads.assign_product(
                                    &owned.tile(&own, 1usize),
                                    &second_other.transposed(),
                                );
                            }
                            turns.pass();

                            weights.wait(comptime!(usize::from(wanted[0])));
                            if comptime!(tiling.overlaps) {
                                if first > run.streamed.origin {
                                    streamed.release(steps - 1);
                                }
                            }
                            let slopes = weigh(&mut weights, &step_stats, &of_rows, &step, scoring);
                            if comptime!(wanted[0]) {
                                grads.wait(0usize);
                                dropout.apply(&mut grads, schedule, &run.own, first);
                                differentiate(
                                    &mut grads,
                                    &weights,
                                    &slopes,
                                    &step_stats,
                                    &of_rows,
                                    &step,
                                    dropout,
                                );
                            }
                            if comptime!(wanted[1]) {
                                dropout.apply(&mut weights, schedule, &run.own, first);
                            }
                            take_masked(
                                &mut first_sums,
                                &mut grads,
                                &mut second_sums,
                                &mut weights,
                                &mask,
                                first,
                            );

                            turns.take();
                            second_sums.add_product(&second_other);
                            first_sums.add_product(&first_other);
                            if comptime!(!tiling.overlaps) {
                                second_sums.wait();
                                first_sums.wait();
                                step.release();
                            }
                        }
                        steps += 1;
                    }
                    turns.pass();

                    if comptime!(role.multiplies) {
                        own.release();
                        if comptime!(tiling.overlaps) {
                            second_sums.wait();
                            first_sums.wait();
                            if run.streamed.origin < run.seen_end {
                                streamed.release(steps - 1);
                            }
                        }
                        let (scale, boost) = (scoring.scale(), dropout.boosted(Acc::from_int(1)));
                        let spoiled = &dealer.spoiled;
                        let split = if is_split {
                            job.split
                        } else {
                            0usize.runtime()
                        };
                        let place = run.own.shifted(split * schedule.own_slots);
                        first_sums.store(first_result, &mut staging, scale, &run, &place, spoiled);
                        if shares_staging {
                            second_sums.store(
                                second_result,
                                &mut staging,
                                boost,
                                &run,
                                &place,
                                spoiled,
                            );
                        } else {
                            let staging = second_staging.index_mut(0usize);
                            second_sums.store(second_result, staging, boost, &run, &place, spoiled);
                        }
                    }
                    runs += 1;
                    start = run.own.end;
                }
            }
        }
        turns.finish();
    });
}

/// Turns dot products into weights, and gives the slopes of their logits.
#[cube]
fn weigh(
    products: &mut Accumulator,
    stats: &StepStats,
    of_rows: &Array<Vector<Acc, Const<2>>>,
    step: &Slot,
    scoring: &Scoring,
) -> Array<Acc> {
    let (rows, columns) = (
        comptime!(products.shape.own_rows()),
        comptime!(products.shape.own_columns()),
    );
    let mut slopes = Array::<Acc>::new(comptime!(rows * columns));
    #[unroll]
    for column in 0..columns {
        #[unroll]
        for row in 0..rows {
            let normalizer = stats.get(NORMALIZER, of_rows, &*products, step, row, column);
            let logit = scoring.logit(products.get(row, column));
            products.set(row, column, scoring.weight(logit, normalizer));
            slopes[comptime!(row * columns + column)] = scoring.slope(logit);
        }
    }
    slopes
}

/// Turns the `grads` of the weights into those of the dot products, but for the scale.
#[cube]
fn differentiate(
    grads: &mut Accumulator,
    weights: &Accumulator,
    slopes: &Array<Acc>,
    stats: &StepStats,
    of_rows: &Array<Vector<Acc, Const<2>>>,
    step: &Slot,
    dropout: &WeightDropout,
) {
    let (rows, columns) = (
        comptime!(grads.shape.own_rows()),
        comptime!(grads.shape.own_columns()),
    );
    #[unroll]
    for column in 0..columns {
        #[unroll]
        for row in 0..rows {
            let mean = stats.get(MEAN, of_rows, weights, step, row, column);
            let centred = dropout.boosted(grads.get(row, column)) - mean;
            let slope = slopes[comptime!(row * columns + column)];
            grads.set(row, column, weights.get(row, column) * centred * slope);
        }
    }
}
