//! What the three steps of a pass share: its inputs, and the tables through which they hand on states.

use cubecl::prelude::*;

use super::chunks::Plan;
use super::tile::PlacedInputs;
use crate::families::recurrent::curves::power;
use crate::families::recurrent::workspace::{Workspace, WorkspaceBuilder};
use crate::launch::{Grid, KernelError, Launcher, TensorHandle, buffer};
use crate::primitives::types::Acc;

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
    pub states: usize,
}

#[cube]
impl Tables {
    pub fn get(&self, table: usize, slot: usize, state: usize, channel: usize) -> Acc {
        self.numbers[table + (slot * comptime!(self.states + 1) + state) * self.width + channel]
    }

    pub fn set(&mut self, table: usize, slot: usize, state: usize, channel: usize, value: Acc) {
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
}
