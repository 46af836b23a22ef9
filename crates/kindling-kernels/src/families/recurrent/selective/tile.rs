//! The inputs on the device, and what a cube holds of them for one tile.

use cubecl::prelude::*;

use super::Selective;
use super::chunks::{Chunk, Form};
use super::stash::Stash;
use crate::families::recurrent::curves::{rebased, sigmoid, silu, softplus};
use crate::families::recurrent::workspace::{Operand, Placed, WorkspaceBuilder, entry_or_zero};
use crate::launch::{Matrix, MatrixLaunch, Optional, OptionalExpand, RowVectors, TensorHandle};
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
            self.scan.gate.map(rows_arg),
            self.a.arg(),
            self.b.arg(),
            self.c.arg(),
            self.skip.as_ref().map(Placed::arg),
            self.delta_bias.as_ref().map(Placed::arg),
            form.states,
            form,
        )
    }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Inputs {
    pub x: Matrix<Stored, Const<1>>,
    pub delta: Matrix<Stored, Const<1>>,
    pub gate: Optional<Matrix<Stored, Const<1>>>,
    pub a: Operand<Acc>,
    pub b: Operand<Projected>,
    pub c: Operand<Projected>,
    pub skip: Optional<Operand<Acc>>,
    pub delta_bias: Optional<Operand<Acc>>,
    /// The form's, hidden from compilers. They would unroll the loops over the states, and spill.
    pub states: usize,
    #[cube(comptime)]
    form: Form,
}

/// One channel of a tile's rows, as the backward pass holds them. A row past the chunk's end takes
/// no time, adds nothing and has no gradient, so it leaves the states as they are.
#[derive(CubeType)]
pub(super) struct Tile {
    pub xs: Stash,
    pub steps: Array<Acc>,
    /// The slope of each step with respect to `delta`.
    pub slopes: Stash,
    /// Each row's `step * x`.
    pub drives: Array<Acc>,
    /// The gradient of each result before its gating.
    pub grads: Array<Acc>,
    /// What that result is multiplied by for the gate's gradient.
    pub to_gates: Stash,
}

/// The element of `rows` in the unit's channel. A row past the chunk's end reads as its last.
#[cube]
pub(super) fn stored(rows: &Rows, chunk: &Chunk, row: usize) -> Stored {
    rows.element(row.min(chunk.end - 1), chunk.channel)
}

/// One rate of `a`, [`rebased`]. It is kept finite, so that a step of no time leaves the state as it
/// is.
#[cube]
pub(super) fn rate(a: &Operand<Acc>, channel: usize, state: usize) -> Acc {
    let rate = rebased(a.of_matrix(channel, state));
    select(rate < Acc::min_value(), Acc::min_value(), rate)
}

#[cube]
impl Inputs {
    /// The time step of a `delta` that has its bias, and its slope.
    pub fn step_of(&self, biased: Acc) -> (Acc, Acc) {
        let mut step = biased;
        let mut slope = Acc::from_int(1);
        if comptime!(self.form.softplus) {
            step = softplus(biased);
            slope = sigmoid(biased);
        }
        (step, slope)
    }

    /// What a result with this `gate` is multiplied by, and that factor's slope.
    pub fn gating_of(&self, gate: Acc) -> (Acc, Acc) {
        let mut factor = Acc::from_int(1);
        let mut slope = Acc::from_int(0);
        if self.gate.is_some() {
            let (value, rise) = silu(gate);
            factor = value;
            slope = rise;
        }
        (factor, slope)
    }

    /// The tile from row `first`, given the gradient of the results.
    pub fn tile(&self, grad: &Rows, chunk: &Chunk, first: usize) -> Tile {
        let (rows, zero) = (comptime!(self.form.tile), Acc::from_int(0));
        let bias = entry_or_zero::<Acc>(&self.delta_bias, chunk.channel);
        let mut tile = Tile {
            xs: Stash::new(rows, comptime!(self.form)),
            steps: Array::<Acc>::new(rows),
            slopes: Stash::new(rows, comptime!(self.form)),
            drives: Array::<Acc>::new(rows),
            grads: Array::<Acc>::new(rows),
            to_gates: Stash::new(rows, comptime!(self.form)),
        };
        #[unroll]
        for within in 0..rows {
            let row = first + within;
            let counts = chunk.live & (row < chunk.end);
            let x = select(counts, Acc::cast_from(stored(&self.x, chunk, row)), zero);
            let incoming = select(counts, Acc::cast_from(stored(grad, chunk, row)), zero);
            let mut gate = Acc::from_int(0);
            #[comptime]
            if let Optional::Some(gates) = &self.gate {
                gate = select(counts, Acc::cast_from(stored(gates, chunk, row)), zero);
            }
            let delta = select(
                counts,
                Acc::cast_from(stored(&self.delta, chunk, row)) + bias,
                zero,
            );
            let (unmasked, slope) = self.step_of(delta);
            let step = unmasked * Acc::cast_from(counts);
            let (factor, rise) = self.gating_of(gate);
            tile.xs.set(within, x);
            tile.steps[within] = step;
            tile.slopes.set(within, slope);
            tile.drives[within] = step * x;
            tile.grads[within] = factor * incoming;
            tile.to_gates.set(within, incoming * rise);
        }
        tile
    }
}
