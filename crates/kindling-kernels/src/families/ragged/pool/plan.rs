//! How pooling divides its work.
//!
//! A *group* of units reduces one range of rows over one block of columns. Its units are laid out
//! `depth` deep across the rows and `breadth` vectors wide, and a cube holds as many groups as fit.
//! A short segment is one range. A long one is cut into *chunks* at fixed multiples of rows, whose
//! partial results a second kernel merges in order.
//!
//! Rows that are not whole vectors are *folded*: several together, which are, count as one step.

use crate::families::ragged::policy::pool::{
    CHUNK_DEEPENING, MAX_BREADTH, MAX_STEPS, MIN_STEPS, NARROW_BYTES, UNITS,
};
use crate::launch::{Axis, Launcher, Order, TensorHandle, rows_are_vectors};
use crate::primitives::policy::segments::LONG_SEGMENT;
use crate::primitives::segments::SegmentCounts;

#[derive(Debug)]
pub(super) struct Plan {
    /// Whether [`super::narrow`] serves instead of groups.
    pub narrow: bool,
    /// Whether any segment might be cut. Kernels are compiled for that, and not for whether one is.
    pub has_long: bool,
    pub units: usize,
    pub width: usize,
    /// The rows in one step: 1 unless folded.
    pub fold: usize,
    pub breadth: usize,
    pub blocks: usize,
    pub segment_depth: usize,
    pub chunk_depth: usize,
    pub chunk_rows: usize,
    /// Segments of more rows than this are cut into chunks.
    pub split_above: usize,
    /// Zero when no segment is cut.
    pub chunks: usize,
}

impl Plan {
    pub fn new(launcher: &Launcher, x: &TensorHandle, counts: &SegmentCounts) -> Self {
        let has_long = counts.long() > 0;
        let units = launcher.units_up_to(UNITS[usize::from(has_long)]);
        let columns = x.shape()[1];
        let widest = launcher.vector_width(x.dtype);
        let dividing = launcher.vector_width_dividing(x.dtype, columns);
        let dense = Axis::of(x, &Order::logical(2)).is_dense();
        let (width, fold) = if rows_are_vectors(x, widest) {
            (widest, 1)
        } else if dense && columns / dividing <= units {
            (widest, widest / dividing)
        } else {
            (dividing, 1)
        };

        let vectors = (columns * fold).div_ceil(width);
        let blocks = if fold > 1 {
            1
        } else {
            vectors.div_ceil(MAX_BREADTH.min(units))
        };
        let breadth = vectors.div_ceil(blocks);
        let max_depth = 1 << (units / breadth).ilog2();

        let steps = counts.rows() / counts.segments() / fold;
        let to_fill = launcher.resident_units() / (counts.segments() * vectors);
        let depth = (steps / MAX_STEPS).max(to_fill.min(steps / MIN_STEPS));
        let segment_depth = depth.next_power_of_two().min(max_depth);
        let chunk_depth = (segment_depth * CHUNK_DEEPENING).min(max_depth);
        let chunk_rows = chunk_depth * fold * MAX_STEPS;
        let split_above = chunk_rows.max(LONG_SEGMENT);
        let splits = counts.longest() > split_above;
        let few_bytes = columns * x.dtype.size() <= NARROW_BYTES && columns <= units;
        Self {
            narrow: dense && few_bytes && !has_long,
            has_long,
            units,
            width,
            fold,
            breadth,
            blocks,
            segment_depth,
            chunk_depth,
            chunk_rows,
            split_above,
            chunks: if splits {
                counts.rows().div_ceil(chunk_rows)
            } else {
                0
            },
        }
    }

    /// The cubes, for each block of columns, that hold `ranges` groups of `depth`.
    pub fn cubes(&self, ranges: usize, depth: usize) -> usize {
        ranges.div_ceil(self.units / self.breadth / depth)
    }
}
