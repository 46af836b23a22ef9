//! The gradient of a chunk's queries, or of its keys, as a cube gathers it.

use cubecl::prelude::*;

use super::scales::{Scale, Scales};
use super::weights::squared_lengths;
use super::{OWN_ROWS, Shape};
use crate::families::recurrent::registers::zeros;
use crate::primitives::operator::Sum;
use crate::primitives::tile::{Accumulator, RegisterTile, RowReduce, SharedTile};
use crate::primitives::types::Acc;

/// Every unit must call each of its methods.
#[derive(CubeType)]
pub(super) struct KeySide {
    /// The queries or the keys.
    pub lines: SharedTile,
    pub grad: Accumulator,
}

#[cube]
impl KeySide {
    pub fn new(lines: SharedTile, #[comptime] shape: Shape) -> KeySide {
        let mut grad = Accumulator::new(comptime!(shape.form.sums(shape.keys)));
        grad.clear();
        KeySide { lines, grad }
    }

    /// Adds the product of `rows` and `states`, with each row times its `scale`. A decay multiplies
    /// that term just as the lines do. So each row's dot product with its line, times `dot_scale`,
    /// is added to `dots` for that decay's gradient.
    pub fn add_state_term(
        &mut self,
        rows: &SharedTile,
        states: &SharedTile,
        scales: &Scales,
        dots: &mut Array<Acc>,
        #[comptime] scale: Scale,
        #[comptime] dot_scale: Scale,
    ) {
        let shape = comptime!(self.grad.shape);
        let mut term = Accumulator::new(shape);
        term.clear();
        term.assign_product(rows, states);
        term.wait(0usize);
        let own = self.dots(&term);
        #[unroll]
        for down in 0..OWN_ROWS {
            let factor = scales.get(scale, term.row(down));
            dots[down] += own[down] * scales.get(dot_scale, term.row(down));
            #[unroll]
            for across in 0..comptime!(shape.own_columns()) {
                let sum = self.grad.get(down, across) + factor * term.get(down, across);
                self.grad.set(down, across, sum);
            }
        }
    }

    /// A norm takes away the part of the gradient that lies along the line.
    pub fn pass_through_norm(&mut self) {
        let shape = comptime!(self.grad.shape);
        let mut dots = self.dots(&self.grad);
        let mut across = RowReduce::new(shape);
        across.reduce::<Sum>(&mut dots);
        let lines = self.own_lines();
        let squares = squared_lengths(&lines);
        #[unroll]
        for down in 0..OWN_ROWS {
            let along = dots[down] / squares[down];
            #[unroll]
            for across in 0..comptime!(shape.own_columns()) {
                let rest = self.grad.get(down, across) - along * lines.get(down, across);
                self.grad.set(down, across, rest);
            }
        }
    }

    pub fn rounded(&self) -> RegisterTile {
        let mut rounded = RegisterTile::new(comptime!(self.grad.shape));
        rounded.assign(&self.grad);
        rounded
    }

    fn own_lines(&self) -> RegisterTile {
        let mut lines = RegisterTile::new(comptime!(self.grad.shape));
        lines.load(&self.lines);
        lines
    }

    /// This unit's share of the dot product of each of its rows of `sums` with its line.
    fn dots(&self, sums: &Accumulator) -> Array<Acc> {
        let lines = self.own_lines();
        let mut dots = zeros(OWN_ROWS);
        #[unroll]
        for across in 0..comptime!(sums.shape.own_columns()) {
            #[unroll]
            for down in 0..OWN_ROWS {
                dots[down] += sums.get(down, across) * lines.get(down, across);
            }
        }
        dots
    }
}
