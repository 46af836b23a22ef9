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
    short_rows: usize,
    empty: usize,
}

impl SegmentCounts {
    /// The sum of `lengths` must not overflow.
    #[doc(hidden)]
    pub fn of(lengths: &[usize]) -> Self {
        let rows: usize = lengths.iter().sum();
        let is_short = |len: &&usize| **len <= LONG_SEGMENT;
        let before_long: usize = lengths.iter().take_while(is_short).sum();
        let after_long: usize = lengths.iter().rev().take_while(is_short).sum();
        Self {
            rows,
            segments: lengths.len(),
            longest: lengths.iter().copied().max().unwrap_or(0),
            long: lengths.iter().filter(|len| !is_short(len)).count(),
            long_span: [before_long, before_long.max(rows - after_long)],
            short_rows: lengths.iter().filter(is_short).sum(),
            empty: lengths.iter().filter(|&&len| len == 0).count(),
        }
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
        self.empty > 0
    }

    pub(crate) fn long(&self) -> usize {
        self.long
    }

    /// The mean length of the segments that are not long, or 0 if all are.
    pub(crate) fn mean_short(&self) -> usize {
        self.short_rows / (self.segments - self.long).max(1)
    }

    /// The rows from the first long segment's start to the last one's end.
    pub(crate) fn long_span(&self) -> Range<usize> {
        self.long_span[0]..self.long_span[1]
    }

    /// Covers the flag at `rows` itself, and one word more for windows that start near the end.
    pub(super) fn flag_words(&self) -> usize {
        2 * (self.rows / 32 + 2)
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
