//! The second step of either pass: carrying the states along each segment's summaries.
//!
//! The backward pass also carries its *flows*, the gradients of the states, in the other direction.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::chunks::Chunks;
use super::pass::{Pass, Tables, decayed};
use super::tile::rate;
use crate::families::recurrent::policy::selective::{CARRIED, CARRY_CHANNELS};
use crate::families::recurrent::workspace::{Operand, Placed, state_or_zero};
use crate::launch::{KernelError, Optional, OptionalExpand, Output, Target, TensorHandle};
use crate::primitives::types::Acc;

impl Pass<'_> {
    /// The backward pass carries its flows from `of_finals` to
    /// `of_initial`.
    pub fn carry(&self, flows: Option<FlowEnds>) -> Result<(), KernelError> {
        let (plan, units) = (&self.plan, self.launcher.units());
        let groups = plan.width.div_ceil(CARRY_CHANNELS);
        let tasks = plan.segments.counts.segments() * groups * plan.form.states * CARRY_CHANNELS;
        let backward = flows.is_some();
        let is_long = plan.segments.counts.rows() > plan.chunk * plan.segments.counts.segments();
        let batch = if is_long && !self.launcher.is_software() {
            CARRIED[usize::from(backward)]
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
                self.inputs.initial.as_ref().map(Placed::arg),
                placed.as_ref().map(Placed::arg),
                of_initial.map(Output::arg),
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
    initial: &Optional<Operand<Acc>>,
    of_finals: &Optional<Operand<Acc>>,
    of_initial: &mut Optional<Target<Acc, Const<1>>>,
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
            if let Optional::Some(of_initial) = of_initial {
                let place = (segment * chunks.width + channel) * count + state;
                of_initial.write(place, Vector::new(flow));
            }
        }
    }
}
