//! Hiding the scores that lie outside their rows' spans.

use cubecl::prelude::*;

use super::pipeline::Slots;
use super::spans::Spans;
use super::tiling::MOST_COLUMNS;
use crate::primitives::tile::Accumulator;
use crate::primitives::types::Acc;

/// The spans of this unit's own rows, for one run.
#[derive(CubeType)]
pub(super) struct Mask {
    starts: Array<usize>,
    ends: Array<usize>,
    /// The slots that all the run's rows see.
    common_start: usize,
    common_end: usize,
}

#[cube]
impl Mask {
    pub fn new(spans: &Spans, own: &Slots, sums: &Accumulator) -> Mask {
        let rows = comptime!(sums.shape.own_rows());
        let mut starts = Array::<usize>::new(rows);
        let mut ends = Array::<usize>::new(rows);
        #[unroll]
        for row in 0..rows {
            let slot = own.nearest(sums.row(row));
            starts[row] = spans.start(slot);
            ends[row] = spans.end(slot);
        }
        Mask {
            starts,
            ends,
            common_start: spans.start(own.end - 1),
            common_end: spans.end(own.start),
        }
    }

    /// Puts `fill` wherever a row does not see a column. The first column is slot `first`.
    pub fn apply(&self, scores: &mut Accumulator, first: usize, fill: Acc) {
        let shape = comptime!(scores.shape);
        if self.hides_any(first, comptime!(shape.columns)) {
            let seen = self.seen(first, &*scores);
            #[unroll]
            for row in 0..comptime!(shape.own_rows()) {
                #[unroll]
                for column in 0..comptime!(shape.own_columns()) {
                    let is_seen = seen[row] & comptime!(1u32 << column) != 0;
                    let score = select(is_seen, scores.get(row, column), fill);
                    scores.set(row, column, score);
                }
            }
        }
    }

    pub fn hides_any(&self, first: usize, #[comptime] columns: usize) -> bool {
        (first < self.common_start) | (first + columns > self.common_end)
    }

    /// For each of this unit's own rows of `scores`, a bit for each own column that it sees.
    pub fn seen(&self, first: usize, scores: &Accumulator) -> Array<u32> {
        let rows = comptime!(scores.shape.own_rows());
        let mut seen = Array::<u32>::new(rows);
        #[unroll]
        for row in 0..rows {
            seen[row] = columns_before(self.ends[row], first, scores)
                ^ columns_before(self.starts[row], first, scores);
        }
        seen
    }
}

/// A bit for each of this unit's own columns that lies before `slot`.
#[cube]
fn columns_before(slot: usize, first: usize, scores: &Accumulator) -> u32 {
    let run = comptime!(scores.shape.tiles.run());
    let period = comptime!(run * scores.shape.tiles.lanes);
    let distance = slot - slot.min(first + scores.column(0usize));
    let count = distance / period * run + (distance % period).min(run);
    // Shifting by a whole word is undefined.
    let bits = (1u32 << (count % MOST_COLUMNS) as u32) - 1;
    select(count < MOST_COLUMNS, bits, 0xffff_ffffu32)
}
