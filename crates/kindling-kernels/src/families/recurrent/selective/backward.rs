//! The backward pass, which needs nothing of the forward one but its inputs.
//!
//! A cube takes its chunk's tiles from the last to the first. For each state it runs a tile forwards
//! from the checkpoint, and then back through the decays that this left in its registers. Sums over
//! channels and over chunks are finished by [`sum_partials`].

use cubecl::prelude::*;

use super::Selective;
use super::carry::FlowEnds;
use super::channel_sums::ChannelSums;
use super::chunks::{Chunk, Chunks, Form, Plan};
use super::pass::{Offsets, Pass, Tables, decayed};
use super::projections::Projections;
use super::stash::Stash;
use super::tile::{Inputs, PlacedInputs, Projected, Rows, rate, rows_arg};
use crate::families::recurrent::curves::{natural, power};
use crate::families::recurrent::registers::zeros;
use crate::families::recurrent::workspace::{WorkspaceBuilder, entry_or_zero};
use crate::families::recurrent::{check_all, handed_on, zeros_like};
use crate::launch::{KernelError, Launcher, Output, TensorHandle, accumulator, buffer, check};
use crate::primitives::reduce::sum_partials;
use crate::primitives::segments::DeviceSegments;
use crate::primitives::types::{Acc, Stored};

/// The buffers that the main kernel binds, if every input has its own.
const BINDINGS: usize = 12;

/// The gradients of a [`selective_scan`](super::selective_scan), each under its input's name. An
/// optional one is present if that input was.
#[derive(Debug)]
#[non_exhaustive]
pub struct SelectiveGrads {
    /// It shares one allocation with those of `delta` and `gate`.
    pub x: TensorHandle,
    pub delta: TensorHandle,
    pub a: TensorHandle,
    pub b: TensorHandle,
    pub c: TensorHandle,
    pub skip: Option<TensorHandle>,
    pub gate: Option<TensorHandle>,
    pub delta_bias: Option<TensorHandle>,
    pub initial: Option<TensorHandle>,
}

/// All the gradients of [`selective_scan`](super::selective_scan), given those of its result and
/// perhaps of its final states. Its example shows both passes.
pub fn selective_scan_backward(
    launcher: &Launcher,
    scan: Selective,
    segments: &DeviceSegments,
    grad: &TensorHandle,
    of_finals: Option<&TensorHandle>,
) -> Result<SelectiveGrads, KernelError> {
    let state_shape @ [_, width, states] = scan.check(&segments.counts)?;
    let (x, sums) = (scan.x, accumulator(scan.x.dtype));
    check::like("grad", grad, x)?;
    check_all(sums, &[("of_finals", of_finals, &state_shape)])?;
    if x.shape().num_elements() == 0 {
        let initial = scan
            .initial
            .map(|_| handed_on(launcher, of_finals, &state_shape, sums));
        return of_nothing(launcher, scan, initial.transpose()?);
    }

    let plan = Plan::new(launcher, &scan, segments);
    let mut builder = WorkspaceBuilder::new(launcher, sums, BINDINGS);
    let offsets = Offsets::backward(&plan, &mut builder);
    let by_block = builder.reserve(&[plan.blocks, 2 * x.shape()[0] * states, 1]);
    let by_slot = builder.reserve(&[plan.slots(plan.chunk), width * (states + 2), 1]);
    let placed_finals = of_finals.map(|tensor| (tensor, builder.place(tensor)));
    let pass = Pass {
        inputs: PlacedInputs::new(scan, &mut builder),
        workspace: builder.allocate()?,
        offsets,
        launcher,
        plan,
    };
    let of_initial = scan
        .initial
        .map(|_| Output::row_major(launcher, &state_shape, sums, 1));
    pass.summarise(Some(grad))?;
    pass.carry(Some(FlowEnds {
        of_finals: placed_finals,
        of_initial: of_initial.as_ref(),
    }))?;

    // One buffer for the three, as some devices could bind no more.
    let mut builder = WorkspaceBuilder::new(launcher, x.dtype, 0);
    let [of_x, of_delta] = [(); 2].map(|()| builder.reserve(x.shape()));
    let of_gate = scan.gate.map(|_| builder.reserve(x.shape()));
    let of_rows = builder.allocate()?;
    let others = [Some(grad), Some(&of_rows.whole)];
    let grid = pass.grid(pass.plan.cubes(), pass.plan.form.units, &others)?;
    // SAFETY: rows and channels are clamped to those of a chunk that exists, only those are
    // written, and the workspace has room for every slot and block of the plan.
    unsafe {
        scan_chunks_backward::launch_unchecked::<Stored, Acc, Projected>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            pass.tables(),
            pass.inputs.arg(pass.plan.form),
            pass.plan.arg(),
            rows_arg(grad),
            RowGradsLaunch::new(buffer(&of_rows.whole), of_delta.offset),
            by_block.offset,
            by_slot.offset,
            pass.inputs.types(),
        );
    }

    let projections = [(); 2].map(|()| Output::row_major(launcher, scan.b.shape(), x.dtype, 1));
    sum_partials(
        launcher,
        &pass.workspace.part(&by_block),
        &projections.each_ref(),
    )?;
    let shapes = [&state_shape[1..], &state_shape[1..2], &state_shape[1..2]];
    let parameters = shapes.map(|shape| Output::row_major(launcher, shape, sums, 1));
    sum_partials(
        launcher,
        &pass.workspace.part(&by_slot),
        &parameters.each_ref(),
    )?;
    let [b, c] = projections.map(Output::finish);
    let [a, skip, delta_bias] = parameters.map(Output::finish);
    Ok(SelectiveGrads {
        x: of_rows.part(&of_x),
        delta: of_rows.part(&of_delta),
        a,
        b,
        c,
        skip: scan.skip.map(|_| skip),
        gate: of_gate.map(|part| of_rows.part(&part)),
        delta_bias: scan.delta_bias.map(|_| delta_bias),
        initial: of_initial.map(Output::finish),
    })
}

/// The gradients of a scan that has no rows, or no channels.
fn of_nothing(
    launcher: &Launcher,
    scan: Selective,
    initial: Option<TensorHandle>,
) -> Result<SelectiveGrads, KernelError> {
    let zeros = |input: &TensorHandle| zeros_like(launcher, input);
    Ok(SelectiveGrads {
        x: zeros(scan.x)?,
        delta: zeros(scan.delta)?,
        a: zeros(scan.a)?,
        b: zeros(scan.b)?,
        c: zeros(scan.c)?,
        skip: scan.skip.map(zeros).transpose()?,
        gate: scan.gate.map(zeros).transpose()?,
        delta_bias: scan.delta_bias.map(zeros).transpose()?,
        initial,
    })
}

/// The gradients of `x`, `delta` and the gate, which start `pitch` apart.
#[derive(CubeType, CubeLaunch)]
struct RowGrads {
    elements: Box<[Stored]>,
    pitch: usize,
}

/// `by_block` and `by_slot` are where the partial sums start in the workspace.
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn scan_chunks_backward<E: Float, A: Float, P: Float>(
    tables: &mut Tables,
    inputs: &Inputs,
    chunks: &Chunks,
    grad: &Rows,
    of_rows: &mut RowGrads,
    by_block: usize,
    by_slot: usize,
    #[define(E, A, P)] _types: [ElemType; 3],
) {
    let form = comptime!(chunks.form);
    let (rows, count) = (comptime!(form.tile), comptime!(form.states));
    let mut projections = Projections::new(form);
    // The gradient of each row's `b`, and then of each row's `c`.
    let mut of_projections = ChannelSums::new(form);
    let (most_staged, unrolls) = (comptime!(form.staged_states()), comptime!(form.unrolls));
    let chunk = chunks.own();
    let channel = chunk.channel;
    let skip = entry_or_zero::<Acc>(&inputs.skip, channel);
    let mut of_skip = Acc::from_int(0);
    let mut of_bias = Acc::from_int(0);
    let mut rates = Stash::of_states(form);
    let mut of_rates = Stash::of_states(form);
    let mut flows = Stash::of_states(form);
    let mut entering = Stash::of_states(form);
    let mut tiles = (chunk.end - chunk.first + rows - 1) / rows;
    if chunk.live & (tiles > 0) {
        #[unroll(unrolls)]
        for state in 0..count {
            rates.set(state, rate(&inputs.a, channel, state));
            flows.set(state, tables.get(tables.flows, chunk.slot, state, channel));
        }
    }
    while tiles > 0 {
        tiles -= 1;
        let first = chunk.first + tiles * rows;
        let tile = inputs.tile(grad, &chunk, first);
        if chunk.live {
            restore(&*tables, &chunk, tiles, &rates, &mut entering, form);
        }
        let mut results = zeros(rows);
        let mut of_steps = zeros(rows);
        let mut of_drives = zeros(rows);
        for first_state in range_stepped(0usize, count, most_staged) {
            let states_staged = projections.stage(inputs, &chunk, first, first_state);
            for staged in 0..states_staged {
                let (b, c) = (projections.b(staged), projections.c(staged));
                let state = first_state + staged;
                let (rate, entered) = (rates.get(state), entering.get(state));
                let mut flow = flows.get(state);
                let mut of_rate = of_rates.get(state);
                let mut decays = Array::<Acc>::new(rows);
                // The state before each row, and after the last.
                let mut values = Array::<Acc>::new(comptime!(rows + 1));
                values[0] = entered;
                #[unroll]
                for row in 0..rows {
                    decays[row] = power(tile.steps[row] * rate);
                    let value = fma(decays[row], values[row], tile.drives[row] * b[row]);
                    values[comptime!(row + 1)] = value;
                    results[row] += value * c[row];
                    of_projections.put(rows + row, tile.grads[row] * value);
                }
                #[unroll]
                for turn in 0..rows {
                    let row = comptime!(rows - 1 - turn);
                    flow += tile.grads[row] * c[row];
                    of_projections.put(row, flow * tile.drives[row]);
                    of_drives[row] += flow * b[row];
                    flow *= decays[row];
                    let of_exponent = flow * values[row];
                    of_steps[row] += of_exponent * rate;
                    of_rate += of_exponent * tile.steps[row];
                }
                flows.set(state, flow);
                of_rates.set(state, of_rate);
                of_projections.reduce(staged);
            }

            sync_cube();
            let totals = comptime!(2 * rows * most_staged);
            for item in range_stepped(UNIT_POS as usize, totals, comptime!(form.units)) {
                let (sum, staged) = (item / most_staged, item % most_staged);
                let row = first + sum % rows;
                if (row < chunk.end) & (staged < states_staged) {
                    let of_block = (2 * chunk.block + sum / rows) * chunks.segments.rows + row;
                    tables.numbers[by_block + of_block * count + first_state + staged] =
                        of_projections.total(staged, sum);
                }
            }
        }

        let pitch = of_rows.pitch;
        let start = first * chunks.width + channel;
        #[unroll]
        for row in 0..rows {
            let x = tile.xs.get(row);
            let of_delta = (natural(of_steps[row]) + of_drives[row] * x) * tile.slopes.get(row);
            let mut of_x = of_drives[row] * tile.steps[row];
            if inputs.skip.is_some() {
                of_x += tile.grads[row] * skip;
                results[row] += skip * x;
            }
            if chunk.live & (first + row < chunk.end) {
                of_skip += tile.grads[row] * x;
                of_bias += of_delta;
                let at = start + row * chunks.width;
                of_rows.elements[at] = Stored::cast_from(of_x);
                of_rows.elements[pitch + at] = Stored::cast_from(of_delta);
                if inputs.gate.is_some() {
                    let of_gate = results[row] * tile.to_gates.get(row);
                    of_rows.elements[2 * pitch + at] = Stored::cast_from(of_gate);
                }
            }
        }
    }

    // A spare slot leaves zeros.
    if chunk.live & (chunk.slot < chunks.slots) {
        let sums = by_slot + chunk.slot * chunks.width * comptime!(count + 2);
        for state in 0..count {
            tables.numbers[sums + channel * count + state] = of_rates.get(state);
        }
        tables.numbers[sums + chunks.width * count + channel] = of_skip;
        tables.numbers[sums + chunks.width * comptime!(count + 1) + channel] = of_bias;
    }
}

/// Finds the `states` that enter tile number `tile` of `chunk`. Its checkpoint leaves out those that
/// entered the chunk.
#[cube]
fn restore(
    tables: &Tables,
    chunk: &Chunk,
    tile: usize,
    rates: &Stash,
    states: &mut Stash,
    #[comptime] form: Form,
) {
    let (count, unrolls) = (comptime!(form.states), comptime!(form.unrolls));
    let checkpoint = chunk.first_tile + tile;
    let elapsed = tables.get(tables.checkpoints, checkpoint, count, chunk.channel);
    #[unroll(unrolls)]
    for state in 0..count {
        let entered = tables.get(tables.summaries, chunk.slot, state, chunk.channel);
        let own = tables.get(tables.checkpoints, checkpoint, state, chunk.channel);
        states.set(state, decayed(entered, elapsed * rates.get(state)) + own);
    }
}
