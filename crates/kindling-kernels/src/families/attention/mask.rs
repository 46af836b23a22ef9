//! Hiding the scores that lie outside their rows' spans.

use cubecl::prelude::*;

use super::pipeline::Slots;
use super::spans::Spans;
use crate::primitives::tile::Accumulator;
use crate::primitives::types::Acc;

/// The spans of this unit's own rows, for one run.
#[derive(CubeType)]
pub(super) struct Mask {
    starts: Array<usize>,
    lengths: Array<usize>,
    /// The slots that all the run's rows see.
    common_start: usize,
    common_end: usize,
}

#[cube]
impl Mask {
    pub fn new(spans: &Spans, own: &Slots, sums: &Accumulator) -> Mask {
        let rows = comptime!(sums.shape.own_rows());
        let mut starts = Array::<usize>::new(rows);
        let mut lengths = Array::<usize>::new(rows);
        #[unroll]
        for row in 0..rows {
            let slot = own.nearest(sums.row(row));
            starts[row] = spans.start(slot);
            lengths[row] = spans.end(slot) - starts[row];
        }
        Mask {
            starts,
            lengths,
            common_start: spans.start(own.end - 1),
            common_end: spans.end(own.start),
        }
    }

    /// Puts `fill` wherever a row does not see a column. The first column is slot `first`.
    pub fn apply(&self, scores: &mut Accumulator, first: usize, fill: Acc) {
        let shape = comptime!(scores.shape);
        if (first < self.common_start) | (first + comptime!(shape.columns) > self.common_end) {
            #[unroll]
            for row in 0..comptime!(shape.own_rows()) {
                // Before the span, this wraps around.
                let offset = first - self.starts[row];
                #[unroll]
                for column in 0..comptime!(shape.own_columns()) {
                    let is_seen = offset + scores.column(column) < self.lengths[row];
                    let score = select(is_seen, scores.get(row, column), fill);
                    scores.set(row, column, score);
                }
            }
        }
    }
}
