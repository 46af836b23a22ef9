//! How softmax divides its work.
//!
//! A *group* of units takes one range of rows over one block of columns. Its units are laid out
//! `depth` deep across the rows and `breadth` vectors wide, and each holds a *tile* of rows in
//! registers while the group finds its totals. The depth is chosen so that a typical segment fits,
//! and is read once. Rows past the tiles are read a second time, from cache.
//!
//! A segment too long for that is cut into *chunks* at even steps. One kernel totals each chunk, a
//! second merges each segment's totals, and the last treats the chunks like short segments.

use super::form::SoftmaxForm;
use crate::families::ragged::policy::softmax::{
    BLOCK_BYTES, CHUNK_DEEPENING, CHUNK_ROWS_A_UNIT, LOG_SUM_BLOCK_BYTES, LOG_SUM_TILES,
    NARROW_TILE_ROWS, TILE_ROWS, UNITS,
};
use crate::launch::{Launcher, TensorHandle};
use crate::primitives::fast_math;
use crate::primitives::policy::segments::LONG_SEGMENT;
use crate::primitives::segments::SegmentCounts;

/// What kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub form: SoftmaxForm,
    /// Whether a gradient comes in for each row.
    pub backward: bool,
    /// Whether any segment might be cut.
    pub has_long: bool,
    pub units: usize,
    /// The size of a plane, if plane ops may be used.
    pub plane: Option<usize>,
    pub tile_rows: usize,
    pub fast_math: bool,
}

impl Shape {
    pub fn of_logs(&self) -> bool {
        self.form == SoftmaxForm::Logs
    }

    /// The numbers that sum up one column of a range.
    pub fn totals(&self) -> usize {
        2 + usize::from(self.backward)
    }

    /// The rows that a unit loads together once it is past its tile, which stays in registers.
    pub fn batch_rows(&self) -> usize {
        self.tile_rows / 2
    }
}

/// Depths and the breadth are powers of two.
#[derive(Debug)]
pub(super) struct Plan {
    pub shape: Shape,
    pub width: usize,
    /// The vectors in a row.
    pub vectors: usize,
    pub breadth: usize,
    pub segment_depth: usize,
    pub chunk_depth: usize,
    pub chunk_rows: usize,
    /// Segments of more rows than this are cut into chunks.
    pub split_above: usize,
    /// Zero when no segment is cut.
    pub chunks: usize,
}

impl Plan {
    pub fn new(
        launcher: &Launcher,
        x: &TensorHandle,
        width: usize,
        counts: &SegmentCounts,
        form: SoftmaxForm,
        has_incoming: bool,
    ) -> Self {
        let pools = form == SoftmaxForm::LogSum;
        let backward = has_incoming && !pools;
        let units = launcher.units_up_to(UNITS);
        let tile_rows = if width > 2 {
            TILE_ROWS
        } else {
            NARROW_TILE_ROWS
        }[usize::from(backward)];
        let vectors = x.shape()[1] / width;
        let pools_short = pools && counts.long() == 0;
        let block_bytes = if pools_short {
            LOG_SUM_BLOCK_BYTES
        } else {
            BLOCK_BYTES
        };
        let block = block_bytes / (width * x.dtype.size());
        let breadth = vectors.next_power_of_two().min(block).min(units);

        let max_depth = units / breadth;
        let depth_for = |mean_rows: usize| {
            let typical_rows = if width > 2 {
                mean_rows
            } else if pools_short && !has_incoming {
                mean_rows / LOG_SUM_TILES
            } else {
                // A plane holds many narrow groups, and all wait for any that has rows past its tiles.
                counts.longest().min(2 * mean_rows)
            };
            let tiles = typical_rows.div_ceil(tile_rows);
            tiles.next_power_of_two().min(max_depth)
        };
        let mean_depth = depth_for(counts.rows() / counts.segments());
        let chunk_depth = (mean_depth * CHUNK_DEEPENING).min(max_depth);
        let chunk_rows = chunk_depth * CHUNK_ROWS_A_UNIT.next_multiple_of(tile_rows);
        let split_above = chunk_rows.max(LONG_SEGMENT);
        // Segments that are cut should not make the others' groups too deep to keep busy.
        let segment_depth = if split_above == LONG_SEGMENT {
            depth_for(counts.mean_short())
        } else {
            mean_depth
        };
        let splits = counts.longest() > split_above;
        Self {
            shape: Shape {
                form,
                backward,
                has_long: counts.long() > 0,
                units,
                plane: launcher.plane(),
                tile_rows,
                fast_math: fast_math::serves(launcher.client().properties(), x.dtype),
            },
            width,
            vectors,
            breadth,
            segment_depth,
            chunk_depth,
            chunk_rows,
            split_above,
            chunks: if splits {
                counts.long_span().len().div_ceil(chunk_rows)
            } else {
                0
            },
        }
    }

    pub fn blocks(&self) -> usize {
        self.vectors.div_ceil(self.breadth)
    }

    /// The cubes that hold a group of `depth` for each block of each of `ranges` ranges.
    pub fn cubes(&self, ranges: usize, depth: usize) -> usize {
        (ranges * self.blocks()).div_ceil(self.shape.units / self.breadth / depth)
    }
}
