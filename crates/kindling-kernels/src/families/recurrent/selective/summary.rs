//! The first two steps of either pass: each chunk's summary, and the carry between chunks.
//!
//! A state that enters some rows as `h` leaves them as `exp(a * elapsed) * h`, plus what it would be
//! from zero. So a summary is those states and the time elapsed. The backward pass also takes one
//! at the start of every tile, as a *checkpoint*. Its *flows*, the gradients of the states, pass
//! between chunks in the same way, in the other direction.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::chunks::{Chunks, Plan};
use super::tile::{Inputs, PlacedInputs, Projected, Projections, Rows, rate, rows_arg, zeros};
use crate::families::recurrent::policy::selective::CARRY_CHANNELS;
use crate::families::recurrent::workspace::{
    Operand, Placed, Workspace, WorkspaceBuilder, state_or_zero,
};
use crate::launch::{Grid, KernelError, Launcher, Output, Target, TensorHandle, buffer};
use crate::primitives::math::exp;
use crate::primitives::types::{Acc, Stored};

/// Where the summaries, the flows and the checkpoints start in the workspace.
#[derive(Clone, Copy, Default)]
pub(super) struct Offsets([usize; 3]);

impl Offsets {
    pub fn forward(plan: &Plan, builder: &mut WorkspaceBuilder) -> Self {
        Self([Self::table(plan, builder, plan.chunk), 0, 0])
    }

    pub fn backward(plan: &Plan, builder: &mut WorkspaceBuilder) -> Self {
        Self([plan.chunk, plan.chunk, plan.form.tile].map(|rows| Self::table(plan, builder, rows)))
    }

    fn table(plan: &Plan, builder: &mut WorkspaceBuilder, rows: usize) -> usize {
        builder
            .reserve(&[plan.slots(rows), plan.form.states + 1, plan.width])
            .offset
    }
}

/// The workspace on the device. Each of its tables is `[slots, n + 1, width]`, and the time elapsed
/// comes after the `n` states.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Tables {
    pub numbers: Box<[Acc]>,
    /// The carry replaces each summary's states with those that enter its chunk.
    pub summaries: usize,
    /// The carry replaces what each chunk's own rows send back with what later rows send to it.
    pub flows: usize,
    pub checkpoints: usize,
    width: usize,
    #[cube(comptime)]
    states: usize,
}

#[cube]
impl Tables {
    pub fn get(&self, table: usize, slot: usize, state: usize, channel: usize) -> Acc {
        self.numbers[table + (slot * comptime!(self.states + 1) + state) * self.width + channel]
    }

    fn set(&mut self, table: usize, slot: usize, state: usize, channel: usize, value: Acc) {
        let place = table + (slot * comptime!(self.states + 1) + state) * self.width + channel;
        self.numbers[place] = value;
    }
}

/// What becomes of `state` over a time whose product with its rate is `exponent`. Zero stays zero
/// even where the factor overflows, as it does from row to row.
#[cube]
pub(super) fn decayed(state: Acc, exponent: Acc) -> Acc {
    select(
        state == Acc::from_int(0),
        state,
        exp::<Acc>(exponent) * state,
    )
}

/// What the kernels of one pass have in common.
pub(super) struct Pass<'a> {
    pub launcher: &'a Launcher<'a>,
    pub plan: Plan<'a>,
    pub inputs: PlacedInputs<'a>,
    pub workspace: Workspace,
    pub offsets: Offsets,
}

impl Pass<'_> {
    pub fn tables(&self) -> TablesLaunch {
        let ([summaries, flows, checkpoints], plan) = (self.offsets.0, &self.plan);
        let numbers = buffer(&self.workspace.whole);
        TablesLaunch::new(
            numbers,
            summaries,
            flows,
            checkpoints,
            plan.width,
            plan.form.states,
        )
    }

    pub fn grid(
        &self,
        cubes: usize,
        units: usize,
        others: &[Option<&TensorHandle>],
    ) -> Result<Grid, KernelError> {
        let mut tensors: Vec<&TensorHandle> = self.inputs.scan.tensors().collect();
        tensors.extend([&self.workspace.whole, &self.plan.segments.table]);
        tensors.extend(others.iter().flatten());
        self.launcher.grid(cubes, units, tensors)
    }

    /// The first step. Given the gradient of the result, it is that of the backward pass.
    pub fn summarise(&self, grad: Option<&TensorHandle>) -> Result<(), KernelError> {
        let grid = self.grid(self.plan.cubes(), self.plan.form.units, &[grad])?;
        // SAFETY: rows and channels are clamped to those of a chunk that exists, and the tables
        // have room for every slot of the plan.
        unsafe {
            summarise_chunks::launch_unchecked::<Stored, Acc, Projected>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.tables(),
                self.inputs.arg(self.plan.form),
                self.plan.arg(),
                grad.map(rows_arg).into(),
                self.inputs.types(),
            );
        }
        Ok(())
    }

    /// The second step. In the backward pass it also carries the flows, from `of_finals` to
    /// `of_initial`.
    pub fn carry(&self, flows: Option<FlowEnds>) -> Result<(), KernelError> {
        let (plan, units) = (&self.plan, self.launcher.units());
        let groups = plan.width.div_ceil(CARRY_CHANNELS);
        let tasks = plan.segments.counts.segments() * groups * plan.form.states * CARRY_CHANNELS;
        let backward = flows.is_some();
        let FlowEnds {
            of_finals,
            of_initial,
        } = flows.unwrap_or_default();
        let (given, placed) = of_finals.unzip();
        let grid = self.grid(tasks.div_ceil(units), units, &[given])?;
        // SAFETY: units past the last segment or channel do nothing, and the tables have room for
        // every slot of the plan.
        unsafe {
            carry_states::launch_unchecked::<Acc>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.tables(),
                plan.arg(),
                self.inputs.a.arg(),
                self.inputs.initial.as_ref().map(Placed::arg).into(),
                placed.as_ref().map(Placed::arg).into(),
                of_initial.map(Output::arg).into(),
                groups,
                backward,
                self.inputs.a.dtype(),
            );
        }
        Ok(())
    }
}

/// Where the flows of each segment come from, and where they go.
#[derive(Default)]
pub(super) struct FlowEnds<'a> {
    pub of_finals: Option<(&'a TensorHandle, Placed<'a>)>,
    pub of_initial: Option<&'a Output>,
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn summarise_chunks<E: Float, A: Float, P: Float>(
    tables: &mut Tables,
    inputs: &Inputs,
    chunks: &Chunks,
    grad: &ComptimeOption<Rows>,
    #[define(E, A, P)] _types: [ElemType; 3],
) {
    let form = comptime!(chunks.form);
    let (rows, count) = (comptime!(form.tile), comptime!(form.states));
    let mut projections = Projections::new(form);
    let chunk = chunks.own();
    // The forward pass finds the final states when it runs the last chunk.
    let mut wanted = !chunk.closes;
    if grad.is_some() {
        wanted = chunk.exists;
    }
    if wanted {
        let (summaries, flow_table, checkpoints) =
            (tables.summaries, tables.flows, tables.checkpoints);
        let rates = inputs.rates(&chunk);
        let mut states = zeros(count, false);
        let mut flows = zeros(count, false);
        let mut elapsed = Acc::from_int(0);
        let mut first = chunk.first;
        let mut checkpoint = chunk.first_tile;
        while first < chunk.end {
            let tile = inputs.tile(&chunk, first);
            let grads = #[comptime]
            match grad {
                ComptimeOption::Some(grad) => inputs.ungated_grads(grad, &chunk, first),
                ComptimeOption::None => Array::<Acc>::new(rows),
            };
            if grad.is_some() {
                if chunk.live {
                    write_summary(
                        tables,
                        checkpoints,
                        checkpoint,
                        chunk.channel,
                        &states,
                        elapsed,
                    );
                }
            }
            for state in 0..count {
                let place = projections.reach(inputs, &chunk, first, state);
                let rate = rates[state];
                let mut value = states[state];
                // What is left of a state that entered the tile, and the gradient that it gets.
                let mut left = Acc::from_int(1);
                let mut flow = Acc::from_int(0);
                #[unroll]
                for row in 0..rows {
                    let decay = exp::<Acc>(tile.steps[row] * rate);
                    value = decay * value + tile.drives[row] * projections.b(place + row);
                    if grad.is_some() {
                        left *= decay;
                        flow += left * grads[row] * projections.c(place + row);
                    }
                }
                states[state] = value;
                if grad.is_some() {
                    flows[state] += decayed(flow, elapsed * rate);
                }
            }
            elapsed += tile.elapsed;
            first += rows;
            checkpoint += 1;
        }
        if chunk.live {
            write_summary(
                tables,
                summaries,
                chunk.slot,
                chunk.channel,
                &states,
                elapsed,
            );
            if grad.is_some() {
                write_summary(
                    tables,
                    flow_table,
                    chunk.slot,
                    chunk.channel,
                    &flows,
                    elapsed,
                );
            }
        }
    }
}

#[cube]
fn write_summary(
    tables: &mut Tables,
    table: usize,
    slot: usize,
    channel: usize,
    states: &Array<Acc>,
    elapsed: Acc,
) {
    let count = comptime!(tables.states);
    for state in 0..count {
        tables.set(table, slot, state, channel, states[state]);
    }
    tables.set(table, slot, count, channel, elapsed);
}

/// A unit takes one state of one channel of one segment. Neighbours take a few channels and then
/// the next state, which suits both the tables and the callers' states.
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn carry_states<A: Float>(
    tables: &mut Tables,
    chunks: &Chunks,
    a: &Operand<Acc>,
    initial: &ComptimeOption<Operand<Acc>>,
    of_finals: &ComptimeOption<Operand<Acc>>,
    of_initial: &mut ComptimeOption<Target<Acc, Const<1>>>,
    by_groups: FastDivmod<usize>,
    #[comptime] backward: bool,
    #[define(A)] _dtype: ElemType,
) {
    let count = comptime!(chunks.form.states);
    let task = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    let state = task / CARRY_CHANNELS % count;
    let (segment, group) = by_groups.div_mod(task / CARRY_CHANNELS / count);
    let channel = group * CARRY_CHANNELS + task % CARRY_CHANNELS;
    if (segment < chunks.segment_count) & (channel < chunks.width) {
        let len = chunks.segments.end(segment) - chunks.segments.start(segment);
        let first = chunks.first_slot(segment);
        let last = first + (len.max(1) - 1) / chunks.rows;
        let rate = rate(a, channel, state);
        let (summaries, flows) = (tables.summaries, tables.flows);

        let mut value = state_or_zero::<Acc>(initial, segment, channel, state);
        for slot in first..last {
            let own = tables.get(summaries, slot, state, channel);
            let elapsed = tables.get(summaries, slot, count, channel);
            tables.set(summaries, slot, state, channel, value);
            value = decayed(value, elapsed * rate) + own;
        }
        tables.set(summaries, last, state, channel, value);

        if backward {
            let mut flow = state_or_zero::<Acc>(of_finals, segment, channel, state);
            for turn in 0..last + 1 - first {
                let own = tables.get(flows, last - turn, state, channel);
                let elapsed = tables.get(flows, last - turn, count, channel);
                tables.set(flows, last - turn, state, channel, flow);
                flow = decayed(flow, elapsed * rate) + own;
            }
            #[comptime]
            if let ComptimeOption::Some(of_initial) = of_initial {
                let place = (segment * chunks.width + channel) * count + state;
                of_initial.write(place, Vector::new(flow));
            }
        }
    }
}
