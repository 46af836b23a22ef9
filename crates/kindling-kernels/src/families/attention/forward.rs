//! The forward pass.

use cubecl::prelude::*;

use super::attended::Attended;
use super::dealer::{Dealer, Progress, SWEEPS};
use super::dropout::WeightDropout;
use super::inputs::AttentionInputs;
use super::loop_limit::within_loop_limit;
use super::merge::{merge, splits};
use super::pipeline::Pipeline;
use super::policy::FEW_SLOTS;
use super::schedule::Jobs;
use super::scoring::Scoring;
use super::spans::{Side, SpanTable};
use super::tiling::{Operands, Tiling};
use super::weighing::{Rules, RulesLaunch, Weighing};
use crate::launch::{KernelError, Launcher, Output, accumulator, buffer, scratch};
use crate::primitives::tile::{TileSource, TileTarget, Turns, in_roles};
use crate::primitives::types::{Acc, Stored, Width, Written};

/// Computes `softmax(scale * q k^T) v` for each head, within each sequence.
///
/// ```
/// # use kindling_kernels::attention::{self, AttentionInputs, AttentionOptions};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let segments = device.segments(&[2, 2]);
/// let zeros = device.floats(&[4, 1, 1], &[0.0; 4]);
/// let v = device.floats(&[4, 1, 1], &[2.0, 4.0, 10.0, 30.0]);
/// let causal = AttentionOptions::new().with_causal(true);
///
/// // All the scores are equal, so each row is the mean of its sequence's values so far.
/// let inputs = AttentionInputs::new(&zeros, &zeros, &v, &segments, causal);
/// let attended = attention::forward(launcher, &inputs)?;
/// assert_eq!(device.read(&attended.output), [2.0, 3.0, 10.0, 20.0]);
///
/// let grad = device.floats(&[4, 1, 1], &[1.0; 4]);
/// let [_, _, of_v] = attention::backward(launcher, &inputs, &attended, &grad, [false, false, true])?;
/// assert_eq!(device.read(&of_v.unwrap()), [1.5, 0.5, 1.5, 0.5]);
/// # Ok(()) });
/// ```
pub fn forward(launcher: &Launcher, inputs: &AttentionInputs) -> Result<Attended, KernelError> {
    let shape @ [rows, heads, value_dim] = inputs.check()?;
    let (dtype, wide) = (inputs.q.dtype, accumulator(inputs.q.dtype));
    let output = Output::row_major(launcher, &shape, dtype, 1);
    let normalizers = Output::row_major(launcher, &[rows * heads], wide, 1);
    if !inputs.has_scores() && !output.is_empty() {
        output.clear(launcher)?;
        normalizers.clear(launcher)?;
    }
    let attended = Attended::new(output.finish(), normalizers.finish());
    if !inputs.has_scores() {
        return Ok(attended);
    }

    let splits = splits(launcher, inputs);
    let parts = (splits > 1).then(|| {
        let outputs = scratch(launcher, &[splits * rows, heads, value_dim], wide);
        Attended::new(outputs, scratch(launcher, &[splits * rows * heads], wide))
    });
    let target = parts.as_ref().unwrap_or(&attended);
    let operands = Operands {
        side: Side::Queries,
        own: &[inputs.q],
        streamed: [inputs.k, inputs.v],
        results: [None, Some(&target.output)],
    };
    let is_generating = rows * inputs.group() <= FEW_SLOTS * inputs.queries.counts.segments()
        && inputs.k.shape()[0] > FEW_SLOTS * rows;
    let tiling = operands.tiling(launcher, if is_generating { FEW_SLOTS } else { usize::MAX })?;
    let tiling = within_loop_limit(launcher, inputs, &operands, tiling, splits)?;
    let jobs = Jobs::new(launcher, inputs, Side::Queries, tiling, splits);
    let spans = SpanTable::new(
        launcher,
        inputs,
        Side::Queries,
        &Vec::from_iter(&jobs.queue),
    )?;
    let tensors = operands.tensors().chain([&spans.words]);
    let grid = launcher.grid(jobs.cubes, tiling.tiles.cube_units(), tensors)?;
    let [own, streamed] = operands.sources(tiling);
    let writer = operands.writer(tiling, 1).expect("there is an output");
    // SAFETY: tile sources and targets keep to their tensors' rows, and the jobs to their heads. The
    // spans and each split's normalizers cover every slot.
    unsafe {
        attend::launch_unchecked::<Stored, Acc, Written, Width>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            own,
            streamed,
            writer.arg(),
            buffer(&target.normalizers),
            rows * heads,
            RulesLaunch::new(
                jobs.arg(&spans, tiling),
                Scoring::arg(inputs, tiling.tiles),
                WeightDropout::arg(inputs),
            ),
            tiling,
            [dtype, wide, target.output.dtype],
            tiling.tiles.width,
        );
    }
    if let Some(parts) = &parts {
        merge(launcher, inputs, parts, &attended, tiling.tiles)?;
    }
    Ok(attended)
}

/// The normalizers are `[splits, key heads, slots]`, and the outputs have the splits end to end.
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn attend<E: Float, A: Float, O: Float, V: Size>(
    q: &Sequence<TileSource>,
    kv: &Sequence<TileSource>,
    out: &mut TileTarget<Written>,
    normalizers: &mut [Acc],
    normalizers_per_split: usize,
    rules: &Rules,
    #[comptime] tiling: Tiling,
    #[define(E, A, O)] _types: [ElemType; 3],
    #[define(V)] _width: usize,
) {
    let tiles = comptime!(tiling.tiles);
    let schedule = &rules.schedule;
    let dealer = Dealer::new(tiles);
    let owned = Pipeline::new(q, tiling, comptime!(tiling.own_stages), false);
    let overlaps = comptime!(tiling.overlaps);
    let streamed = Pipeline::new(kv, tiling, comptime!(tiling.stages), overlaps);
    let mut staging = out.staging();
    in_roles(tiles, |role| {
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
                    let mut state = Weighing::new(rules, &run, tiling);
                    let own = owned.fetch(runs, q, &run.own, role);
                    let queries = owned.tile(&own, 0usize);
                    if overlaps {
                        steps = state.overlapped(
                            &queries, &own, &streamed, kv, steps, rules, &run, &turns, role,
                        );
                    } else {
                        steps = state
                            .in_series(&queries, &streamed, kv, steps, rules, &run, &turns, role);
                        if comptime!(role.multiplies) {
                            own.release();
                        }
                    }

                    if comptime!(role.multiplies) {
                        run.check(&state.output, &dealer.spoiled);
                        let boost = rules.dropout.boosted(Acc::from_int(1));
                        state.softmax.finish(&mut state.output, boost);
                        let output = &state.output;
                        let slots = run.own.shifted(job.split * schedule.own_slots);
                        slots.store::<Written>(out, &mut staging, output);
                        let of_head =
                            job.split * normalizers_per_split + run.own.head * schedule.own_slots;
                        #[unroll]
                        for row in 0..comptime!(output.shape.own_rows()) {
                            if run.own.holds(output.row(row)) & (output.column(0usize) == 0) {
                                normalizers[of_head + run.own.origin + output.row(row)] =
                                    state.softmax.normalizer(row, &rules.scoring);
                            }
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
