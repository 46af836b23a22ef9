//! The inputs on the device, and what a cube holds of them for one tile.

use cubecl::prelude::*;

use super::Selective;
use super::chunks::{Chunk, Form};
use crate::families::recurrent::workspace::{Operand, Placed, WorkspaceBuilder, entry_or_zero};
use crate::launch::{Matrix, MatrixLaunch, RowVectors, TensorHandle};
use crate::primitives::activation::curves::swish;
use crate::primitives::math::{sigmoids, softplus};
use crate::primitives::types::{Acc, Stored};

// The type of `b` and `c`: that of the rows or, once they are copied, that of the workspace.
define_scalar!(pub(crate) Projected);

/// A tensor with the shape of `x`.
pub(super) type Rows = Matrix<Stored, Const<1>>;

pub(super) fn rows_arg(tensor: &TensorHandle) -> MatrixLaunch<Stored, Const<1>> {
    Matrix::arg(
        tensor,
        RowVectors {
            width: 1,
            straddle: false,
        },
    )
}

/// The inputs, and where kernels find the small ones.
pub(super) struct PlacedInputs<'a> {
    pub scan: Selective<'a>,
    pub a: Placed<'a>,
    pub initial: Option<Placed<'a>>,
    b: Placed<'a>,
    c: Placed<'a>,
    skip: Option<Placed<'a>>,
    delta_bias: Option<Placed<'a>>,
}

impl<'a> PlacedInputs<'a> {
    pub fn new(scan: Selective<'a>, builder: &mut WorkspaceBuilder<'a>) -> Self {
        let [a, b, c] = [scan.a, scan.b, scan.c].map(|input| builder.place(input));
        let optional = [scan.skip, scan.delta_bias, scan.initial];
        let [skip, delta_bias, initial] = optional.map(|input| input.map(|it| builder.place(it)));
        Self {
            scan,
            a,
            initial,
            b,
            c,
            skip,
            delta_bias,
        }
    }

    /// What [`Stored`], [`Acc`] and [`Projected`] stand for.
    pub fn types(&self) -> [ElemType; 3] {
        [self.scan.x.dtype, self.a.dtype(), self.b.dtype()]
    }

    pub fn arg(&self, form: Form) -> InputsLaunch {
        InputsLaunch::new(
            rows_arg(self.scan.x),
            rows_arg(self.scan.delta),
            self.scan.gate.map(rows_arg).into(),
            self.a.arg(),
            self.b.arg(),
            self.c.arg(),
            self.skip.as_ref().map(Placed::arg).into(),
            self.delta_bias.as_ref().map(Placed::arg).into(),
            form,
        )
    }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Inputs {
    x: Matrix<Stored, Const<1>>,
    delta: Matrix<Stored, Const<1>>,
    pub gate: ComptimeOption<Matrix<Stored, Const<1>>>,
    pub a: Operand<Acc>,
    b: Operand<Projected>,
    c: Operand<Projected>,
    pub skip: ComptimeOption<Operand<Acc>>,
    delta_bias: ComptimeOption<Operand<Acc>>,
    #[cube(comptime)]
    form: Form,
}

/// One channel of a tile's rows. A row past the chunk's end takes no time and adds nothing, so it
/// leaves the states as they are.
#[derive(CubeType)]
pub(super) struct Tile {
    pub steps: Array<Acc>,
    /// Each row's `step * x`.
    pub drives: Array<Acc>,
    /// The sum of the steps.
    pub elapsed: Acc,
}

/// The element of `rows` in the unit's channel. A row past the chunk's end reads as its last.
#[cube]
pub(super) fn element(rows: &Rows, chunk: &Chunk, row: usize) -> Acc {
    Acc::cast_from(rows.element(row.min(chunk.end - 1), chunk.channel))
}

/// One rate of `a`. It is kept finite, so that a step of no time leaves the state as it is.
#[cube]
pub(super) fn rate(a: &Operand<Acc>, channel: usize, state: usize) -> Acc {
    let rate = a.of_matrix(channel, state);
    select(rate < Acc::min_value(), Acc::min_value(), rate)
}

#[cube]
pub(super) fn zeros(#[comptime] len: usize, #[comptime] in_registers: bool) -> Array<Acc> {
    let mut numbers = Array::<Acc>::new(len);
    #[unroll(in_registers)]
    for index in 0..len {
        numbers[index] = Acc::from_int(0);
    }
    numbers
}

#[cube]
impl Inputs {
    pub fn rates(&self, chunk: &Chunk) -> Array<Acc> {
        let mut rates = Array::<Acc>::new(comptime!(self.form.states));
        for state in 0..comptime!(self.form.states) {
            rates[state] = rate(&self.a, chunk.channel, state);
        }
        rates
    }

    pub fn x(&self, chunk: &Chunk, row: usize) -> Acc {
        element(&self.x, chunk, row)
    }

    /// The time step of `row`, and its slope with respect to `delta`.
    pub fn step(&self, chunk: &Chunk, row: usize) -> (Acc, Acc) {
        let bias = entry_or_zero::<Acc>(&self.delta_bias, chunk.channel);
        let raw = element(&self.delta, chunk, row) + bias;
        let mut step = raw;
        let mut slope = Acc::from_int(1);
        if comptime!(self.form.softplus) {
            let (sigmoid, _) = sigmoids::<Acc>(raw);
            step = softplus::<Acc>(raw);
            slope = sigmoid;
        }
        (step, slope)
    }

    /// What the result of `row` is multiplied by, and that factor's slope with respect to the gate.
    pub fn gating(&self, chunk: &Chunk, row: usize) -> (Acc, Acc) {
        let mut factor = Acc::from_int(1);
        let mut slope = Acc::from_int(0);
        #[comptime]
        if let ComptimeOption::Some(gate) = &self.gate {
            let (value, rise) = swish::<Acc>(element(gate, chunk, row));
            factor = value;
            slope = rise;
        }
        (factor, slope)
    }

    pub fn tile(&self, chunk: &Chunk, first: usize) -> Tile {
        let rows = comptime!(self.form.tile);
        let mut steps = Array::<Acc>::new(rows);
        let mut drives = Array::<Acc>::new(rows);
        let mut elapsed = Acc::from_int(0);
        #[unroll]
        for row in 0..rows {
            let counts = chunk.live & (first + row < chunk.end);
            let (step, _) = self.step(chunk, first + row);
            steps[row] = select(counts, step, Acc::from_int(0));
            drives[row] = select(counts, step * self.x(chunk, first + row), Acc::from_int(0));
            elapsed += steps[row];
        }
        Tile {
            steps,
            drives,
            elapsed,
        }
    }

    /// The gradient of each result of a tile before its gating, given `grad`, that of the results.
    pub fn ungated_grads(&self, grad: &Rows, chunk: &Chunk, first: usize) -> Array<Acc> {
        let mut grads = Array::<Acc>::new(comptime!(self.form.tile));
        #[unroll]
        for row in 0..comptime!(self.form.tile) {
            let counts = chunk.live & (first + row < chunk.end);
            let (factor, _) = self.gating(chunk, first + row);
            let ungated = factor * element(grad, chunk, first + row);
            grads[row] = select(counts, ungated, Acc::from_int(0));
        }
        grads
    }
}

/// A tile's `b` and `c` for a few states, in shared memory. Each state's rows lie side by side.
#[derive(CubeType)]
pub(super) struct Projections {
    b: Shared<[Acc]>,
    c: Shared<[Acc]>,
    #[cube(comptime)]
    form: Form,
}

#[cube]
impl Projections {
    pub fn new(#[comptime] form: Form) -> Projections {
        let len = comptime!(form.staged_states() * form.tile);
        // Aligned, so that a compiler can read several rows at once.
        Projections {
            b: Shared::new_aligned_slice(len, 16usize),
            c: Shared::new_aligned_slice(len, 16usize),
            form,
        }
    }

    /// Makes `state` of the tile from `first` readable, and gives its place for [`Self::b`] and
    /// [`Self::c`]. Every unit must call it, for each state in turn.
    pub fn reach(&mut self, inputs: &Inputs, chunk: &Chunk, first: usize, state: usize) -> usize {
        let form = comptime!(self.form);
        let (staged, tile) = (comptime!(form.staged_states()), comptime!(form.tile));
        if state % staged == 0 {
            sync_cube();
            let mut item = UNIT_POS as usize;
            while item < comptime!(staged * tile) {
                let (within, offset) = (item / staged, item % staged);
                let counts = first + within < chunk.end;
                let row = (first + within).min(chunk.end - 1);
                let column = (state + offset).min(comptime!(form.states - 1));
                let b = Acc::cast_from(inputs.b.of_matrix(row, column));
                let c = Acc::cast_from(inputs.c.of_matrix(row, column));
                self.b[offset * tile + within] = select(counts, b, Acc::from_int(0));
                self.c[offset * tile + within] = select(counts, c, Acc::from_int(0));
                item += comptime!(form.units);
            }
            sync_cube();
        }
        state % staged * tile
    }

    pub fn b(&self, place: usize) -> Acc {
        self.b[place]
    }

    pub fn c(&self, place: usize) -> Acc {
        self.c[place]
    }
}
