//! The backward pass.
//!
//! With weights `P`, the gradient of the scores is `dS = P * (dO V^T - mean)`. Then `dQ = dS K`,
//! `dK = dS^T Q` and `dV = P^T dO`. Exchanging `(Q, dO)` with `(K, V)` transposes `P` and `dS`, so
//! one kernel serves both sides.

use cubecl::prelude::*;

use super::dropout::WeightDropout;
use super::forward::Attended;
use super::gradient::Gradient;
use super::inputs::AttentionInputs;
use super::mask::Mask;
use super::pipeline::Pipeline;
use super::policy::WIDEST_JOINT_SUMS;
use super::schedule::{Jobs, Run, SWEEPS, Schedule};
use super::scoring::Scoring;
use super::spans::{Side, SpanTable};
use super::stats::{SPARE_PLACES, query_stats};
use super::tiling::{Operands, Tiling};
use crate::launch::{KernelError, Launcher, Output, TensorHandle, accumulator, buffer, check};
use crate::primitives::tile::{Accumulator, TileSource, TileTarget, Vote, in_roles};
use crate::primitives::types::{Acc, Stored, Width};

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
    if let Some(&(last_side, _)) = launches.last() {
        let spans = SpanTable::new(launcher, inputs, last_side)?;
        let stats = query_stats(launcher, inputs, attended, grad)?;
        for (side, results) in launches {
            let (own, streamed) = match side {
                Side::Queries => ([q, grad], [k, v]),
                Side::Keys => ([k, v], [q, grad]),
            };
            let operands = Operands {
                own: &own,
                streamed,
                results,
            };
            launch(launcher, inputs, side, &operands, &spans, &stats)?;
        }
    }
    Ok(grads)
}

fn launch(
    launcher: &Launcher,
    inputs: &AttentionInputs,
    side: Side,
    operands: &Operands,
    spans: &SpanTable,
    stats: &TensorHandle,
) -> Result<(), KernelError> {
    let tiling = operands.tiling(launcher, usize::MAX)?;
    assert!(
        tiling.step <= SPARE_PLACES,
        "a step could read past the stats"
    );
    let jobs = Jobs::new(launcher, inputs, side, tiling, 1);
    let tensors = operands.tensors().chain([&spans.words, stats]);
    let grid = launcher.grid(jobs.cubes, tiling.tiles.cube_units(), tensors)?;
    let [own, streamed] = operands.sources(tiling);
    let [through_scores, through_weights] = [0, 1].map(|which| operands.writer(tiling, which));
    // SAFETY: tile sources and targets keep to their tensors' rows, and the jobs to their heads. The
    // spans cover every owned slot, and the stats every step.
    unsafe {
        attend_backward::launch_unchecked::<Stored, Acc, Width>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            own,
            streamed,
            buffer(stats),
            through_scores.map(|writer| writer.arg()).into(),
            through_weights.map(|writer| writer.arg()).into(),
            jobs.arg(spans, tiling),
            Scoring::arg(inputs, tiling.tiles),
            WeightDropout::arg(inputs),
            tiling,
            operands.results.map(|result| result.is_some()),
            [inputs.q.dtype, stats.dtype],
            tiling.tiles.width,
        );
    }
    Ok(())
}

/// The first result is the gradient of `q` or of `k`, and the second that of `v`.
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn attend_backward<E: Float, A: Float, V: Size>(
    own_sources: &Sequence<TileSource>,
    other_sources: &Sequence<TileSource>,
    stats: &[Vector<Acc, Const<2>>],
    first_result: &mut ComptimeOption<TileTarget<Stored>>,
    second_result: &mut ComptimeOption<TileTarget<Stored>>,
    schedule: &Schedule,
    scoring: &Scoring,
    dropout: &WeightDropout,
    #[comptime] tiling: Tiling,
    #[comptime] wanted: [bool; 2],
    #[define(E, A)] _types: [ElemType; 2],
    #[define(V)] _width: usize,
) {
    let tiles = comptime!(tiling.tiles);
    let spoiled = Vote::new(tiles);
    let owned = Pipeline::new(own_sources, tiles, comptime!(tiling.own_stages));
    let streamed = Pipeline::new(other_sources, tiles, comptime!(tiling.stages));
    in_roles(tiles, |role| {
        let mut runs = 0u32;
        let mut steps = 0u32;
        for sweep in 0..SWEEPS {
            for index in range_stepped(CUBE_POS, schedule.jobs(sweep, &spoiled, role), CUBE_COUNT) {
                let job = schedule.job(index, sweep);
                let mut start = job.start;
                while start < job.end {
                    let run = schedule.run(&job, start);
                    let mut first_sums = Gradient::new(tiling, 0usize, comptime!(wanted[0]));
                    let mut second_sums = Gradient::new(tiling, 1usize, comptime!(wanted[1]));
                    let mask = Mask::new(&schedule.spans, &run.own, &first_sums.sums);

                    let own = owned.fetch(runs, own_sources, &run.own, role);
                    for first in range_stepped(run.seen.origin, run.seen.end, schedule.stride()) {
                        let step = streamed.fetch(steps, other_sources, &run.seen.at(first), role);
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
                                grads.wait(0usize);
                                dropout.apply(&mut grads, schedule, &run.own, first);
                            } else {
                                grads.clear();
                            }
                            weights.wait(0usize);

                            let queries = query_stats_of(stats, schedule, &run, first, &weights);
                            differentiate(
                                &mut weights,
                                &mut grads,
                                &queries,
                                schedule,
                                scoring,
                                dropout,
                            );
                            if comptime!(wanted[1]) {
                                dropout.apply(&mut weights, schedule, &run.own, first);
                            }
                            second_sums.take(&mut weights, &mask, first);
                            first_sums.take(&mut grads, &mask, first);
                            second_sums.add_product(&second_other);
                            first_sums.add_product(&first_other);
                            second_sums.wait();
                            first_sums.wait();
                            step.release();
                        }
                        steps += 1;
                    }

                    if comptime!(role.multiplies) {
                        own.release();
                        let boost = dropout.boosted(Acc::from_int(1));
                        first_sums.store(first_result, scoring.scale(), &run, &spoiled);
                        second_sums.store(second_result, boost, &run, &spoiled);
                    }
                    runs += 1;
                    start = run.own.end;
                }
            }
        }
    });
}

/// The stats of this unit's own rows or of its own columns, whichever are queries.
#[cube]
fn query_stats_of(
    stats: &[Vector<Acc, Const<2>>],
    schedule: &Schedule,
    run: &Run,
    first: usize,
    scores: &Accumulator,
) -> Array<Vector<Acc, Const<2>>> {
    let (shape, are_rows) = (
        comptime!(scores.shape),
        comptime!(schedule.spans.side == Side::Queries),
    );
    let count = comptime!(if are_rows {
        shape.own_rows()
    } else {
        shape.own_columns()
    });
    let mut own = Array::<Vector<Acc, Const<2>>>::new(count);
    #[unroll]
    for query in 0..count {
        let place = if are_rows {
            run.own.head * schedule.own_slots + run.own.nearest(scores.row(query))
        } else {
            run.own.head * schedule.streamed_slots + first + scores.column(query)
        };
        own[query] = stats[place];
    }
    own
}

/// Turns dot products into `weights`, and the `grads` of the weights into those of the products.
#[cube]
fn differentiate(
    weights: &mut Accumulator,
    grads: &mut Accumulator,
    queries: &Array<Vector<Acc, Const<2>>>,
    schedule: &Schedule,
    scoring: &Scoring,
    dropout: &WeightDropout,
) {
    let (shape, are_rows) = (
        comptime!(weights.shape),
        comptime!(schedule.spans.side == Side::Queries),
    );
    #[unroll]
    for column in 0..comptime!(shape.own_columns()) {
        #[unroll]
        for row in 0..comptime!(shape.own_rows()) {
            let query = queries[comptime!(if are_rows { row } else { column })];
            let logit = scoring.logit(weights.get(row, column));
            let weight = scoring.weight(logit, query.extract(0usize));
            let centred = dropout.boosted(grads.get(row, column)) - query.extract(1usize);
            weights.set(row, column, weight);
            grads.set(row, column, scoring.through_cap(weight * centred, logit));
        }
    }
}
