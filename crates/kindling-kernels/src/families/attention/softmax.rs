//! The online softmax along the rows of a tile.

use cubecl::prelude::*;

use super::scoring::Scoring;
use crate::primitives::online_softmax::inverse;
use crate::primitives::operator::{Max, Sum};
use crate::primitives::tile::{Accumulator, AccumulatorShape, RowReduce};
use crate::primitives::types::Acc;

/// The state of this unit's own rows.
#[derive(CubeType)]
pub(super) struct RowSoftmax {
    /// Never -inf, so that a hidden logit weighs 0 even where all so far are hidden.
    largest: Array<Acc>,
    /// The weights of this unit's own columns, until [`Self::finish`] totals them.
    sums: Array<Acc>,
    /// What the last step changed the earlier weights by.
    factors: Array<Acc>,
    rows: RowReduce,
}

#[cube]
impl RowSoftmax {
    pub fn new(#[comptime] shape: AccumulatorShape) -> RowSoftmax {
        let mut largest = Array::<Acc>::new(comptime!(shape.own_rows()));
        let mut sums = Array::<Acc>::new(comptime!(shape.own_rows()));
        #[unroll]
        for row in 0..comptime!(shape.own_rows()) {
            largest[row] = Acc::min_value();
            sums[row] = Acc::from_int(0);
        }
        RowSoftmax {
            largest,
            sums,
            factors: Array::<Acc>::new(comptime!(shape.own_rows())),
            rows: RowReduce::new(shape),
        }
    }

    /// Turns `logits` into weights against each row's largest so far. Every multiplier must call it.
    pub fn absorb(&mut self, logits: &mut Accumulator, scoring: &Scoring) {
        let shape = comptime!(logits.shape);
        let mut largest = Array::<Acc>::new(comptime!(shape.own_rows()));
        #[unroll]
        for row in 0..comptime!(shape.own_rows()) {
            let mut so_far = self.largest[row];
            #[unroll]
            for column in 0..comptime!(shape.own_columns()) {
                so_far = max(so_far, logits.get(row, column));
            }
            largest[row] = so_far;
        }
        self.rows.reduce::<Max>(&mut largest);
        #[unroll]
        for row in 0..comptime!(shape.own_rows()) {
            let factor = scoring.weight(self.largest[row], largest[row]);
            let mut sum = self.sums[row] * factor;
            #[unroll]
            for column in 0..comptime!(shape.own_columns()) {
                let weight = scoring.weight(logits.get(row, column), largest[row]);
                logits.set(row, column, weight);
                sum += weight;
            }
            self.largest[row] = largest[row];
            self.sums[row] = sum;
            self.factors[row] = factor;
        }
    }

    /// Makes the `output` of earlier weights match those of the last [`Self::absorb`].
    pub fn rescale(&self, output: &mut Accumulator) {
        #[unroll]
        for row in 0..comptime!(output.shape.own_rows()) {
            scale_row(output, row, self.factors[row]);
        }
    }

    /// Divides `output` by each row's total weight, and multiplies it by `factor`. A row that saw
    /// nothing becomes 0. Every multiplier must call it.
    pub fn finish(&mut self, output: &mut Accumulator, factor: Acc) {
        self.rows.reduce::<Sum>(&mut self.sums);
        let zero = Acc::from_int(0);
        #[unroll]
        for row in 0..comptime!(output.shape.own_rows()) {
            let share = factor * inverse::<Acc>(self.sums[row]);
            #[unroll]
            for column in 0..comptime!(output.shape.own_columns()) {
                let mean = select(
                    self.sums[row] == zero,
                    zero,
                    output.get(row, column) * share,
                );
                output.set(row, column, mean);
            }
        }
    }

    /// After [`Self::finish`]. It is the least finite number for a row that saw nothing.
    pub fn normalizer(&self, #[comptime] row: usize, scoring: &Scoring) -> Acc {
        let sum = self.sums[row];
        scoring.normalizer(
            self.largest[row],
            select(sum == Acc::from_int(0), Acc::from_int(1), sum),
        )
    }
}

#[cube]
pub(super) fn scale_row(sums: &mut Accumulator, #[comptime] row: usize, factor: Acc) {
    #[unroll]
    for column in 0..comptime!(sums.shape.own_columns()) {
        let scaled = sums.get(row, column) * factor;
        sums.set(row, column, scaled);
    }
}
