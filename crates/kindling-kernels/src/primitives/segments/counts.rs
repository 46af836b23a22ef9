//! What the host keeps of a table, to check shapes and plan launches.

use std::ops::Range;

use crate::launch::{KernelError, check};
use crate::primitives::policy::segments::LONG_SEGMENT;

/// A summary of a [`SegmentTable`](super::SegmentTable). It stays on the host, so that an op can
/// check shapes and plan its launch without reading the table back.
///
/// ```
/// # use kindling_kernels::ragged::SegmentTable;
/// let counts = SegmentTable::new(&[4, 0, 2]).unwrap().counts();
/// assert_eq!((counts.segments(), counts.rows(), counts.longest()), (3, 6, 4));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentCounts {
    rows: usize,
    segments: usize,
    longest: usize,
    long: usize,
    long_span: [usize; 2],
    mean_short: usize,
    /// The segments that have rows.
    occupied: usize,
    exact: bool,
}

/// Where each part of a table starts, in words. The head flags come first.
#[derive(Clone, Copy)]
pub(super) struct Parts {
    pub offsets: usize,
    pub used: usize,
    pub long: usize,
    pub occupied: usize,
    pub end: usize,
}

impl SegmentCounts {
    /// The sum of `lengths` must not overflow.
    #[doc(hidden)]
    pub fn of(lengths: &[usize]) -> Self {
        let rows: usize = lengths.iter().sum();
        let is_short = |len: &&usize| **len <= LONG_SEGMENT;
        let before_long: usize = lengths.iter().take_while(is_short).sum();
        let after_long: usize = lengths.iter().rev().take_while(is_short).sum();
        let long = lengths.iter().filter(|len| !is_short(len)).count();
        let short_rows: usize = lengths.iter().filter(is_short).sum();
        Self {
            rows,
            segments: lengths.len(),
            longest: lengths.iter().copied().max().unwrap_or(0),
            long,
            long_span: [before_long, before_long.max(rows - after_long)],
            mean_short: short_rows / (lengths.len() - long).max(1),
            occupied: lengths.iter().filter(|&&len| len > 0).count(),
            exact: true,
        }
    }

    /// Counts that hold however `rows` rows are divided among `segments` segments. A launch that is
    /// planned from them stays right when the table changes, and needs nothing read back.
    #[doc(hidden)]
    pub fn bounding(rows: usize, segments: usize) -> Self {
        Self {
            rows,
            segments,
            longest: rows,
            long: segments.min(rows / (LONG_SEGMENT + 1)),
            long_span: [0, rows],
            mean_short: (rows / segments.max(1)).min(LONG_SEGMENT),
            occupied: segments.min(rows),
            exact: false,
        }
    }

    /// Whether these are the counts of one set of lengths. If not, only the numbers of rows and of
    /// segments are exact, and the rest are upper bounds.
    #[doc(hidden)]
    pub fn is_exact(&self) -> bool {
        self.exact
    }

    /// The number of rows in all segments together.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of segments, empty ones included.
    pub fn segments(&self) -> usize {
        self.segments
    }

    /// The number of rows in the longest segment.
    pub fn longest(&self) -> usize {
        self.longest
    }

    pub(crate) fn has_empty(&self) -> bool {
        !self.exact || self.occupied < self.segments
    }

    pub(crate) fn long(&self) -> usize {
        self.long
    }

    /// The mean length of the segments that are not long, or 0 if all are.
    pub(crate) fn mean_short(&self) -> usize {
        self.mean_short
    }

    /// The rows from the first long segment's start to the last one's end.
    pub(crate) fn long_span(&self) -> Range<usize> {
        self.long_span[0]..self.long_span[1]
    }

    pub(super) fn parts(&self) -> Parts {
        // The flags cover `rows` itself, and one word more for windows that start near the end.
        let offsets = 2 * (self.rows / 32 + 2);
        let used = offsets + self.segments + 2;
        let occupied = used + 1 + self.long;
        Parts {
            offsets,
            used,
            long: used + 1,
            occupied,
            end: occupied + if self.has_empty() { self.occupied } else { 0 },
        }
    }

    /// The size of the table, in words of 32 bits.
    #[doc(hidden)]
    pub fn table_words(&self) -> usize {
        self.parts().end
    }

    /// Checks that a tensor of `shape` is a matrix with these segments' rows, and gives its width.
    #[doc(hidden)]
    pub fn packed_width(
        &self,
        argument: &'static str,
        shape: &[usize],
    ) -> Result<usize, KernelError> {
        match *shape {
            [rows, width] if rows == self.rows => Ok(width),
            _ => {
                let expected = format!("a matrix with the {} rows of `segments`", self.rows);
                Err(check::wrong_shape(argument, shape, expected))
            }
        }
    }

    /// Checks that a tensor of `shape` has a row for each segment, and gives the shape that has one
    /// for each of their rows.
    #[doc(hidden)]
    pub fn broadcast_shape(
        &self,
        argument: &'static str,
        shape: &[usize],
    ) -> Result<[usize; 2], KernelError> {
        match *shape {
            [segments, width] if segments == self.segments => {
                check::elements(&[self.rows, width]).map(|_| [self.rows, width])
            }
            _ => {
                let expected = format!("a row for each of the {} `segments`", self.segments);
                Err(check::wrong_shape(argument, shape, expected))
            }
        }
    }
}
