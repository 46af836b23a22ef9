//! Running a channel's states down a chunk's rows, as the forward pass and the summaries do.
//!
//! The states stay in registers, and take each row together. A unit loads each *batch* of rows while
//! it works on the one before.

use cubecl::prelude::*;

use super::chunks::{Chunk, Form, QUAD};
use super::projections::Quad;
use super::tile::{Inputs, Projected, Rows, rate, stored};
use crate::families::recurrent::curves::power;
use crate::families::recurrent::workspace::{Operand, entry_or_zero};
use crate::launch::{Optional, OptionalExpand};
use crate::primitives::types::{Acc, Stored};

/// A number for each state, in whole quads. Those past the last state are zeros.
#[derive(CubeType)]
pub(super) struct States {
    pub quads: Array<Quad>,
    #[cube(comptime)]
    form: Form,
}

#[cube]
impl States {
    pub fn new(value: Acc, #[comptime] form: Form) -> States {
        let mut states = States {
            quads: Array::<Quad>::new(comptime!(form.quads())),
            form,
        };
        states.fill(value);
        states
    }

    pub fn fill(&mut self, value: Acc) {
        let unrolls = comptime!(self.form.unrolls);
        #[unroll(unrolls)]
        for quad in 0..comptime!(self.form.quads()) {
            self.quads[quad] = Vector::new(value);
        }
    }
}

/// The last state, in place of any after it.
#[cube]
pub(super) fn held(state: usize, #[comptime] form: Form) -> usize {
    state.min(comptime!(form.states - 1))
}

/// `number` if there is such a `state`, or else 0.
#[cube]
pub(super) fn if_state(state: usize, number: Acc, #[comptime] form: Form) -> Acc {
    select(state < comptime!(form.states), number, Acc::from_int(0))
}

/// One row of a unit's channel. One past the chunk's end takes no time and adds nothing.
#[derive(CubeType)]
pub(super) struct Row {
    pub x: Acc,
    pub step: Acc,
    pub drive: Acc,
    /// What the result is multiplied by.
    pub factor: Acc,
    /// The gradient of the result before that.
    pub grad: Acc,
}

/// A batch of rows as they are stored. Inputs that a kernel does not use are never loaded.
#[derive(CubeType)]
struct Batch {
    x: Array<Stored>,
    delta: Array<Stored>,
    gate: Array<Stored>,
    grad: Array<Stored>,
}

#[cube]
impl Batch {
    fn new(#[comptime] rows: usize) -> Batch {
        let mut batch = Batch {
            x: Array::<Stored>::new(rows),
            delta: Array::<Stored>::new(rows),
            gate: Array::<Stored>::new(rows),
            grad: Array::<Stored>::new(rows),
        };
        #[unroll]
        for item in 0..rows {
            batch.gate[item] = Stored::from_int(0);
            batch.grad[item] = Stored::from_int(0);
        }
        batch
    }
}

#[derive(CubeType)]
pub(super) struct Walk {
    pub rates: States,
    pub states: States,
    bias: Acc,
    batch: Batch,
    next: Batch,
    /// Those of some rows, each with all its states.
    b: Shared<[Quad]>,
    c: Shared<[Quad]>,
    #[cube(comptime)]
    form: Form,
}

#[cube]
impl Walk {
    /// From states of zero, and with no batch yet.
    pub fn new(inputs: &Inputs, chunk: &Chunk, #[comptime] form: Form) -> Walk {
        let mut rates = States::new(Acc::from_int(0), form);
        let unrolls = comptime!(form.unrolls);
        #[unroll(unrolls)]
        for quad in 0..comptime!(form.quads()) {
            let mut own = Quad::empty();
            #[unroll]
            for lane in 0..QUAD {
                own.insert(
                    lane,
                    rate(&inputs.a, chunk.channel, held(quad * QUAD + lane, form)),
                );
            }
            rates.quads[quad] = own;
        }
        let staged = comptime!(form.staged_rows * form.quads());
        Walk {
            rates,
            states: States::new(Acc::from_int(0), form),
            bias: entry_or_zero::<Acc>(&inputs.delta_bias, chunk.channel),
            batch: Batch::new(comptime!(form.batch())),
            next: Batch::new(comptime!(form.batch())),
            b: Shared::new_slice(staged),
            c: Shared::new_slice(staged),
            form,
        }
    }

    /// Starts loading the batch from row `first` of a chunk that has rows.
    pub fn fetch(&mut self, inputs: &Inputs, grad: &Optional<Rows>, chunk: &Chunk, first: usize) {
        #[unroll]
        for item in 0..comptime!(self.form.batch()) {
            self.next.x[item] = stored(&inputs.x, chunk, first + item);
            self.next.delta[item] = stored(&inputs.delta, chunk, first + item);
            #[comptime]
            if let Optional::Some(gate) = &inputs.gate {
                self.next.gate[item] = stored(gate, chunk, first + item);
            }
            #[comptime]
            if let Optional::Some(grad) = grad {
                self.next.grad[item] = stored(grad, chunk, first + item);
            }
        }
    }

    /// Moves on to the batch that was fetched last, from row `first`, and fetches the one after it.
    /// Every unit must call it.
    pub fn advance(
        &mut self,
        inputs: &Inputs,
        grad: &Optional<Rows>,
        chunk: &Chunk,
        first: usize,
        #[comptime] reads: bool,
    ) {
        let form = comptime!(self.form);
        if (first - chunk.first) % comptime!(form.staged_rows) == 0 {
            self.stage(inputs, chunk, first, reads);
        }
        #[unroll]
        for item in 0..comptime!(form.batch()) {
            self.batch.x[item] = self.next.x[item];
            self.batch.delta[item] = self.next.delta[item];
            self.batch.gate[item] = self.next.gate[item];
            self.batch.grad[item] = self.next.grad[item];
        }
        self.fetch(inputs, grad, chunk, first + comptime!(form.batch()));
    }

    /// Row `item` of the batch, which starts at row `first`.
    pub fn row(
        &self,
        inputs: &Inputs,
        chunk: &Chunk,
        first: usize,
        #[comptime] item: usize,
    ) -> Row {
        let (counts, zero) = (first + item < chunk.end, Acc::from_int(0));
        let x = Acc::cast_from(self.batch.x[item]);
        let (step, _) = inputs.step_of(Acc::cast_from(self.batch.delta[item]) + self.bias);
        let (factor, _) = inputs.gating_of(Acc::cast_from(self.batch.gate[item]));
        Row {
            x,
            step: select(counts, step, zero),
            drive: select(counts, step * x, zero),
            factor,
            grad: select(counts, factor * Acc::cast_from(self.batch.grad[item]), zero),
        }
    }

    /// Where the `b` and `c` of the batch from row `first` start.
    pub fn place(&self, chunk: &Chunk, first: usize) -> usize {
        (first - chunk.first) % comptime!(self.form.staged_rows) * comptime!(self.form.quads())
    }

    /// Takes one `quad` of the states through `row`, given the `place` of that quad of its `b`.
    /// Gives their decays.
    pub fn step(&mut self, row: &Row, quad: usize, place: usize) -> Quad {
        let rates = self.rates.quads[quad];
        let mut decays = Quad::empty();
        #[unroll]
        for lane in 0..QUAD {
            decays.insert(lane, power(row.step * rates.extract(lane)));
        }
        let added = Vector::new(row.drive) * self.b[place];
        let mut states = fma(decays, self.states.quads[quad], added);
        // An infinity would make a NaN of the zeros past the last state.
        let form = comptime!(self.form);
        if comptime!(!form.states.is_multiple_of(QUAD)) {
            #[unroll]
            for lane in comptime!(form.states % QUAD)..QUAD {
                states.insert(
                    lane,
                    if_state(quad * QUAD + lane, states.extract(lane), form),
                );
            }
        }
        self.states.quads[quad] = states;
        decays
    }

    pub fn c(&self, place: usize) -> Quad {
        self.c[place]
    }

    /// Loads `b` from row `first` on, and `c` if the kernel `reads` the states.
    fn stage(&mut self, inputs: &Inputs, chunk: &Chunk, first: usize, #[comptime] reads: bool) {
        let form = comptime!(self.form);
        let (quads, batch) = (comptime!(form.quads()), comptime!(form.batch()));
        let rows = ((chunk.end - first).div_ceil(batch) * batch).min(comptime!(form.staged_rows));
        sync_cube();
        for item in range_stepped(UNIT_POS as usize, rows * quads, comptime!(form.units)) {
            let (row, state) = (first + item / quads, item % quads * QUAD);
            let b = fetch_states(&inputs.b, chunk, row, state, form);
            if comptime!(reads) {
                self.c[item] = fetch_states(&inputs.c, chunk, row, state, form);
            }
            self.b[item] = b;
        }
        sync_cube();
    }
}

/// The states from `first` on of one row, which is zeros past the chunk's end.
#[cube]
fn fetch_states(
    projection: &Operand<Projected>,
    chunk: &Chunk,
    row: usize,
    first: usize,
    #[comptime] form: Form,
) -> Quad {
    let mut quad = Quad::empty();
    #[unroll]
    for lane in 0..QUAD {
        let element = projection.of_matrix(row.min(chunk.end - 1), held(first + lane, form));
        let number = select(row < chunk.end, Acc::cast_from(element), Acc::from_int(0));
        quad.insert(lane, if_state(first + lane, number, form));
    }
    quad
}
