//! The gradients of the decays, and from those and the gains', the gradients of the gates.

use cubecl::prelude::*;

use super::chunks::Chunks;
use super::decays::Decays;
use super::pass::Pass;
use super::table::{Field, Table};
use super::trail::Trail;
use crate::launch::{KernelError, Optional, OptionalExpand, Output, Target, TensorHandle, buffer};
use crate::primitives::reduce::sum_partials;
use crate::primitives::types::{Acc, Stored, Written};

impl Pass<'_> {
    /// `trails` are those with time and against it.
    pub fn gate_grads(&self, trails: [&Trail; 2]) -> Result<[TensorHandle; 2], KernelError> {
        let gates = self.gate_outputs();
        let matrices = trails.map(|trail| &trail.matrix);
        let (grid, [stored, sums]) = (self.chunk_grid(&matrices)?, self.types());
        // SAFETY: both trails have a state for each slot, and the rest is used for a chunk's rows.
        unsafe {
            finish_gates::launch_unchecked::<Stored, Acc, Written>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.table(),
                self.chunks(),
                buffer(matrices[0]),
                buffer(matrices[1]),
                self.sizes.key_dim * self.sizes.value_dim,
                gates.arg(),
                [stored, sums, gates.dtype()],
            );
        }
        self.finish_gates(gates)
    }

    pub fn gate_outputs(&self) -> GateOutputs {
        let like =
            |gate: &TensorHandle| Output::row_major(self.launcher, gate.shape(), gate.dtype, 1);
        GateOutputs {
            first: like(self.scan.gates[0]),
            of_beta: self.scan.rule.corrects().then(|| like(self.scan.gates[1])),
        }
    }

    pub fn finish_gates(&self, gates: GateOutputs) -> Result<[TensorHandle; 2], KernelError> {
        let second = match gates.of_beta {
            Some(of_beta) => of_beta.finish(),
            None => self.sum_rows(Field::OfRate)?,
        };
        Ok([gates.first.finish(), second])
    }

    /// Each head's sum of `field`.
    pub fn sum_rows(&self, field: Field) -> Result<TensorHandle, KernelError> {
        let terms = self.field(field);
        let out = Output::row_major(self.launcher, &[self.sizes.heads], terms.dtype, 1);
        sum_partials(self.launcher, &terms, &[&out])?;
        Ok(out.finish())
    }
}

/// The gradients of the gates that have a number for each row. Without `of_beta`, the rule is SSD.
pub(super) struct GateOutputs {
    first: Output,
    of_beta: Option<Output>,
}

impl GateOutputs {
    pub fn dtype(&self) -> ElemType {
        self.first.tensor.dtype
    }

    pub fn arg(&self) -> GateTargetsLaunch {
        GateTargetsLaunch::new(self.first.arg(), self.of_beta.as_ref().map(Output::arg))
    }
}

/// [`GateOutputs`] in a kernel.
#[derive(CubeType, CubeLaunch)]
pub(super) struct GateTargets {
    first: Target<Written, Const<1>>,
    of_beta: Optional<Target<Written, Const<1>>>,
}

#[cube]
impl GateTargets {
    /// Writes one head's gradients for a row, given those of its log decay and of its gain.
    pub fn write(
        &mut self,
        table: &mut Table,
        heads: usize,
        head: usize,
        row: usize,
        of_log: Acc,
        of_gain: Acc,
    ) {
        let at = row * heads + head;
        #[comptime]
        match &mut self.of_beta {
            Optional::Some(of_beta) => {
                self.first.write(at, Vector::cast_from(of_log));
                of_beta.write(at, Vector::cast_from(of_gain));
            }
            Optional::None => {
                let of_step = of_gain + of_log * table.get(comptime!(Field::Rate), head, row);
                let of_delta = of_step * table.get(comptime!(Field::Slope), head, row);
                let of_rate = of_log * table.get(comptime!(Field::Gain), head, row);
                self.first.write(at, Vector::cast_from(of_delta));
                table.set(comptime!(Field::OfBias), head, row, of_delta);
                table.set(comptime!(Field::OfRate), head, row, of_rate);
            }
        }
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn finish_gates<E: Float, A: Float, O: Float>(
    table: &mut Table,
    chunks: &Chunks,
    states: &[Stored],
    of_states: &[Stored],
    state_len: usize,
    gates: &mut GateTargets,
    #[define(E, A, O)] _types: [ElemType; 3],
) {
    let form = comptime!(chunks.form);
    let (unit, units) = (UNIT_POS as usize, comptime!(form.tiles.units));
    let mut decays = Decays::new(form);
    let mut shares = Shared::<[Acc]>::new_slice(units);
    let chunk = chunks.own();
    if chunk.first < chunk.end {
        // What passes through the whole chunk meets every one of its decays.
        let mut share = Acc::from_int(0);
        for number in range_stepped(unit, state_len, units) {
            let at = chunk.index * state_len + number;
            share += Acc::cast_from(states[at]) * Acc::cast_from(of_states[at]);
        }
        shares[unit] = share;
        decays.load(&*table, &chunk);
        sync_cube();

        let head = chunk.head;
        for row in range_stepped(chunk.first + unit, chunk.end, units) {
            let mut of_log = Acc::from_int(0);
            for other in 0..units {
                of_log += shares[other];
            }
            of_log = of_log * decays.total() + table.get(comptime!(Field::OfDecay), head, row);
            for other in chunk.first..chunk.end {
                let after = table.get(comptime!(Field::OfDecayAfter), head, other);
                let up_to = table.get(comptime!(Field::OfDecayUpTo), head, other);
                of_log += select(other < row, after, up_to);
            }
            let of_gain = table.get(comptime!(Field::OfGain), head, row);
            gates.write(table, chunks.heads, head, row, of_log, of_gain);
        }
    }
}
