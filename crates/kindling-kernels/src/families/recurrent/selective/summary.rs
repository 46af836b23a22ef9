//! The first two steps of either pass: each chunk's summary, and the carry between chunks.
//!
//! A state that enters some rows as `h` leaves them as `exp(a * elapsed) * h`, plus what it would be
//! from zero. So a summary is those states and the time elapsed. The backward pass also takes one
//! at the start of every tile, as a *checkpoint*. Its *flows*, the gradients of the states, pass
//! between chunks in the same way, in the other direction.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::chunks::{Chunk, Chunks, Form, Plan};
use super::projections::QUAD;
use super::tile::{Inputs, PlacedInputs, Projected, Rows, rate, rows_arg};
use super::walk::{States, Walk};
use crate::families::recurrent::curves::power;
use crate::families::recurrent::policy::selective::{CARRIED, CARRY_CHANNELS};
use crate::families::recurrent::workspace::{
    Operand, Placed, Workspace, WorkspaceBuilder, state_or_zero,
};
use crate::launch::{Grid, KernelError, Launcher, Output, Target, TensorHandle, buffer};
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
    select(state == Acc::from_int(0), state, power(exponent) * state)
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
        let is_long = plan.segments.counts.rows() > plan.chunk * plan.segments.counts.segments();
        let batch = if is_long && !self.launcher.is_software() {
            CARRIED
        } else {
            1
        };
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
                batch,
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

#[allow(clippy::explicit_counter_loop, reason = "a kernel cannot zip ranges")]
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn summarise_chunks<E: Float, A: Float, P: Float>(
    tables: &mut Tables,
    inputs: &Inputs,
    chunks: &Chunks,
    grad: &ComptimeOption<Rows>,
    #[define(E, A, P)] _types: [ElemType; 3],
) {
    let form = comptime!(chunks.form);
    let (quads, unrolls) = (comptime!(form.quads()), comptime!(form.unrolls));
    let backward = grad.is_some();
    let chunk = chunks.own();
    // The forward pass finds the final states when it runs the last chunk.
    let mut wanted = !chunk.closes;
    if backward {
        wanted = chunk.exists;
    }
    if wanted {
        let (summaries, flow_table, checkpoints) =
            (tables.summaries, tables.flows, tables.checkpoints);
        let mut walk = Walk::new(inputs, &chunk, form);
        if chunk.first < chunk.end {
            walk.fetch(inputs, grad, &chunk, chunk.first);
        }
        let mut flows = States::new(Acc::from_int(0), form);
        let mut elapsed = Acc::from_int(0);
        let mut checkpoint = chunk.first_tile;
        for start in range_stepped(chunk.first, chunk.end, comptime!(form.tile)) {
            if backward {
                write_summary(
                    tables,
                    checkpoints,
                    checkpoint,
                    &chunk,
                    &walk.states,
                    elapsed,
                    form,
                );
            }
            // What is left of a state that entered the tile, and the gradient that it gets.
            let mut left = States::new(Acc::from_int(1), form);
            let mut of_tile = States::new(Acc::from_int(0), form);
            let mut taken = Acc::from_int(0);
            let end = (start + comptime!(form.tile)).min(chunk.end);
            for first in range_stepped(start, end, comptime!(form.batch())) {
                walk.advance(inputs, grad, &chunk, first, backward);
                let staged = walk.place(&chunk, first);
                #[unroll]
                for item in 0..comptime!(form.batch()) {
                    let row = walk.row(inputs, &chunk, first, item);
                    taken += row.step;
                    #[unroll(unrolls)]
                    for quad in 0..quads {
                        let place = staged + comptime!(item * quads) + quad;
                        let decays = walk.step(&row, quad, place);
                        if backward {
                            let kept = left.quads[quad] * decays;
                            let read = Vector::new(row.grad) * walk.c(place);
                            left.quads[quad] = kept;
                            of_tile.quads[quad] = fma(kept, read, of_tile.quads[quad]);
                        }
                    }
                }
            }
            if backward {
                #[unroll(unrolls)]
                for quad in 0..quads {
                    let mut flow = of_tile.quads[quad];
                    #[unroll]
                    for lane in 0..QUAD {
                        let exponent = elapsed * walk.rates.quads[quad].extract(lane);
                        flow.insert(lane, decayed(flow.extract(lane), exponent));
                    }
                    flows.quads[quad] += flow;
                }
            }
            elapsed += taken;
            checkpoint += 1;
        }
        write_summary(
            tables,
            summaries,
            chunk.slot,
            &chunk,
            &walk.states,
            elapsed,
            form,
        );
        if backward {
            write_summary(
                tables, flow_table, chunk.slot, &chunk, &flows, elapsed, form,
            );
        }
    }
}

#[cube]
fn write_summary(
    tables: &mut Tables,
    table: usize,
    slot: usize,
    chunk: &Chunk,
    states: &States,
    elapsed: Acc,
    #[comptime] form: Form,
) {
    let (count, unrolls) = (comptime!(form.states), comptime!(form.unrolls));
    if chunk.live {
        #[unroll(unrolls)]
        for quad in 0..comptime!(form.quads()) {
            let own = states.quads[quad];
            #[unroll]
            for lane in 0..QUAD {
                if quad * QUAD + lane < count {
                    tables.set(
                        table,
                        slot,
                        quad * QUAD + lane,
                        chunk.channel,
                        own.extract(lane),
                    );
                }
            }
        }
        tables.set(table, slot, count, chunk.channel, elapsed);
    }
}

/// One state of one channel, in the slots of one segment.
#[derive(CubeType)]
struct Line {
    state: usize,
    channel: usize,
    rate: Acc,
    first: usize,
    slots: usize,
}

#[cube]
impl Line {
    /// Replaces each summary of `table` with what enters its chunk, and gives what leaves the last.
    /// A load cannot pass a store to the same table, so they are loaded a `batch` at a time.
    ///
    /// Only the `backward` pass has a summary of a segment's last chunk, or a use for what leaves it.
    fn carry(
        &self,
        tables: &mut Tables,
        table: usize,
        entering: Acc,
        #[comptime] backward: bool,
        #[comptime] reversed: bool,
        #[comptime] batch: usize,
    ) -> Acc {
        let summarised = self.slots - comptime!(usize::from(!backward));
        let mut value = entering;
        let mut owns = Array::<Acc>::new(batch);
        let mut times = Array::<Acc>::new(batch);
        for done in range_stepped(0usize, self.slots, batch) {
            #[unroll]
            for item in 0..batch {
                owns[item] = Acc::from_int(0);
                times[item] = Acc::from_int(0);
                if done + item < summarised {
                    let (slot, count) =
                        (self.slot(done + item, reversed), comptime!(tables.states));
                    owns[item] = tables.get(table, slot, self.state, self.channel);
                    times[item] = tables.get(table, slot, count, self.channel);
                }
            }
            #[unroll]
            for item in 0..batch {
                if done + item < self.slots {
                    let slot = self.slot(done + item, reversed);
                    tables.set(table, slot, self.state, self.channel, value);
                    value = decayed(value, times[item] * self.rate) + owns[item];
                }
            }
        }
        value
    }

    fn slot(&self, turn: usize, #[comptime] reversed: bool) -> usize {
        if comptime!(reversed) {
            self.first + self.slots - 1 - turn
        } else {
            self.first + turn
        }
    }
}

/// A unit takes one state of one channel of one segment. Neighbours take some channels and then
/// the next state, which suits the tables, and within a cube the callers' states too.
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
    #[comptime] batch: usize,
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
        let line = Line {
            state,
            channel,
            rate: rate(a, channel, state),
            first,
            slots: len.div_ceil(chunks.rows).max(1),
        };
        let (summaries, flows) = (tables.summaries, tables.flows);
        let entering = state_or_zero::<Acc>(initial, segment, channel, state);
        line.carry(tables, summaries, entering, backward, false, batch);

        if backward {
            let leaving = state_or_zero::<Acc>(of_finals, segment, channel, state);
            let flow = line.carry(tables, flows, leaving, backward, true, batch);
            #[comptime]
            if let ComptimeOption::Some(of_initial) = of_initial {
                let place = (segment * chunks.width + channel) * count + state;
                of_initial.write(place, Vector::new(flow));
            }
        }
    }
}
