//! Segment boundaries, in a form that answers any question about a row in constant time.
//!
//! The table is one buffer of `u32`:
//!
//! | Part | Holds |
//! |---|---|
//! | marks | for each 32 rows, a bit set where a segment starts, then the count of earlier starts |
//! | offsets | each segment's first row, then the number of rows |
//! | long | the segments of more than [`LONG_SEGMENT`] rows |
//! | occupied | the segments that have rows; left out if all do |
//!
//! Marks cost two bits a row. A segment id for each row would cost as much as narrow data itself.

use std::ops::Range;

use cubecl::prelude::*;

use crate::launch::{buffer, check};
use crate::{KernelError, TensorHandle};

/// Segments of more rows than this are listed, as candidates for splitting across cubes.
pub(super) const LONG_SEGMENT: usize = 256;

/// What launches need to know of a [`SegmentTable`] without reading it.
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
    /// The rows in all segments together.
    ///
    /// ```
    /// # use kindling_kernels::ragged::SegmentTable;
    /// let counts = SegmentTable::new(&[3, 0, 2]).unwrap().counts();
    /// assert_eq!(counts.rows(), 5);
    /// ```
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of segments, empty ones included.
    ///
    /// ```
    /// # use kindling_kernels::ragged::SegmentTable;
    /// let counts = SegmentTable::new(&[3, 0, 2]).unwrap().counts();
    /// assert_eq!(counts.segments(), 3);
    /// ```
    pub fn segments(&self) -> usize {
        self.segments
    }

    /// The rows in the longest segment.
    ///
    /// ```
    /// # use kindling_kernels::ragged::SegmentTable;
    /// let counts = SegmentTable::new(&[1, 4, 2]).unwrap().counts();
    /// assert_eq!(counts.longest(), 4);
    /// ```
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

    /// Covers the mark at `rows` itself, and one word more for windows that start near the end.
    fn mark_words(&self) -> usize {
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

/// Segment boundaries, encoded on the host and ready to upload.
#[derive(Clone, Debug)]
pub struct SegmentTable {
    words: Vec<u32>,
    counts: SegmentCounts,
}

impl SegmentTable {
    /// The most rows, and the most segments, that a table can describe.
    pub const LIMIT: usize = u32::MAX as usize - 64;

    /// Encodes segments of the given lengths, or gives `None` past [`Self::LIMIT`].
    ///
    /// ```
    /// # use kindling_kernels::ragged::SegmentTable;
    /// assert!(SegmentTable::new(&[3, 0, 2]).is_some());
    /// assert!(SegmentTable::new(&[SegmentTable::LIMIT, 1]).is_none());
    /// ```
    pub fn new(lengths: &[usize]) -> Option<Self> {
        let rows = lengths
            .iter()
            .try_fold(0usize, |sum, &len| sum.checked_add(len))?;
        if rows.max(lengths.len()) > Self::LIMIT {
            return None;
        }
        let ids_longer_than = |limit: usize| {
            let ids = (0u32..).zip(lengths);
            ids.filter(move |&(_, &len)| len > limit).map(|(id, _)| id)
        };
        let is_short = |len: &&usize| **len <= LONG_SEGMENT;
        let before_long: usize = lengths.iter().take_while(is_short).sum();
        let after_long: usize = lengths.iter().rev().take_while(is_short).sum();
        let counts = SegmentCounts {
            rows,
            segments: lengths.len(),
            longest: lengths.iter().copied().max().unwrap_or(0),
            long: ids_longer_than(LONG_SEGMENT).count(),
            long_span: [before_long, before_long.max(rows - after_long)],
            short_rows: lengths.iter().filter(is_short).sum(),
            empty: lengths.len() - ids_longer_than(0).count(),
        };

        let mut words = vec![0u32; counts.mark_words()];
        let mut start = 0;
        // The end is marked as a start too, so that a row can tell that it is the last.
        for &len in lengths.iter().chain(&[0]) {
            words[start / 32 * 2] |= 1 << (start % 32);
            words.push(start as u32);
            start += len;
        }
        let mut earlier = 0;
        for mark in words[..counts.mark_words()].chunks_exact_mut(2) {
            mark[1] = earlier;
            earlier += mark[0].count_ones();
        }
        words.extend(ids_longer_than(LONG_SEGMENT));
        if counts.empty > 0 {
            words.extend(ids_longer_than(0));
        }
        Some(Self { words, counts })
    }

    /// The table's summary.
    ///
    /// ```
    /// # use kindling_kernels::ragged::SegmentTable;
    /// let counts = SegmentTable::new(&[3, 0, 2]).unwrap().counts();
    /// assert_eq!((counts.segments(), counts.rows()), (3, 5));
    /// ```
    pub fn counts(&self) -> SegmentCounts {
        self.counts
    }

    /// The encoded table, for callers that upload it themselves. Its layout is private.
    #[doc(hidden)]
    pub fn into_words(self) -> Vec<u32> {
        self.words
    }

    /// Copies the table to `client`'s device.
    ///
    /// ```
    /// # use cubecl::prelude::*;
    /// # use kindling_kernels::ragged::{DeviceSegments, SegmentTable};
    /// /// Two sentences, of three words and two. Upload once, and use the result in every op.
    /// fn sentences(client: &Client) -> DeviceSegments {
    ///     SegmentTable::new(&[3, 2]).unwrap().upload(client)
    /// }
    /// ```
    pub fn upload(&self, client: &Client) -> DeviceSegments {
        let handle = client.create_from_slice(u32::as_bytes(&self.words));
        let table =
            TensorHandle::new_contiguous([self.words.len()], handle, u32::elem_type_native());
        DeviceSegments {
            table,
            counts: self.counts,
        }
    }
}

/// A [`SegmentTable`] on a device.
#[derive(Clone, Debug)]
pub struct DeviceSegments {
    pub(crate) table: TensorHandle,
    pub(crate) counts: SegmentCounts,
}

impl DeviceSegments {
    /// Adopts a table that the caller uploaded.
    ///
    /// # Safety
    ///
    /// `table` must hold, densely and unchanged, the words of the [`SegmentTable`] that `counts`
    /// came from. Kernels use them as indices without checking.
    #[doc(hidden)]
    pub unsafe fn from_raw_parts(table: TensorHandle, counts: SegmentCounts) -> Self {
        Self { table, counts }
    }

    pub(crate) fn arg(&self) -> BoundariesLaunch {
        let counts = &self.counts;
        let offsets = counts.mark_words();
        let long = offsets + counts.segments + 1;
        let occupied = if counts.empty > 0 {
            long + counts.long
        } else {
            0
        };
        BoundariesLaunch::new(buffer(&self.table), counts.rows, offsets, long, occupied)
    }
}

/// The table as kernels see it. A segment's *rank* is its number among those that have rows.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Boundaries {
    words: Box<[u32]>,
    pub rows: usize,
    offsets_at: usize,
    long_at: usize,
    /// Zero when no segment is empty, so that ranks are ids.
    occupied_at: usize,
}

#[cube]
impl Boundaries {
    /// The rank of the segment that holds `row`.
    pub fn rank(&self, row: usize) -> usize {
        let mark = row / 32 * 2;
        let up_to_row = self.words[mark] << (31 - (row % 32) as u32);
        (self.words[mark + 1] + up_to_row.count_ones() - 1) as usize
    }

    pub fn has_empty(&self) -> bool {
        self.occupied_at != 0
    }

    /// `has_empty` must be what [`Self::has_empty`] gives. A caller that branches on it once, for
    /// many look-ups, keeps their loads in flight together.
    pub fn id_of_rank(&self, rank: usize, #[comptime] has_empty: bool) -> usize {
        if has_empty {
            self.words[self.occupied_at + rank] as usize
        } else {
            rank
        }
    }

    /// The segment that holds `row`.
    pub fn id(&self, row: usize) -> usize {
        let mut id = self.rank(row);
        if self.has_empty() {
            id = self.id_of_rank(id, true);
        }
        id
    }

    /// Whether a segment starts at `row`, or `row` is `rows`.
    pub fn starts_at(&self, row: usize) -> bool {
        (self.words[row / 32 * 2] >> (row % 32) as u32) & 1 == 1
    }

    /// Bit `i` tells whether a segment starts at `row + i`. `row` may be `rows`.
    pub fn starts_from(&self, row: usize) -> u32 {
        let mark = row / 32 * 2;
        let shift = (row % 32) as u32;
        // Two shifts, because shifting by 32 is undefined.
        (self.words[mark] >> shift) | ((self.words[mark + 2] << 1) << (31 - shift))
    }

    pub fn start(&self, id: usize) -> usize {
        self.words[self.offsets_at + id] as usize
    }

    pub fn end(&self, id: usize) -> usize {
        self.start(id + 1)
    }

    /// The id of the `index`th listed long segment.
    pub fn long(&self, index: usize) -> usize {
        self.words[self.long_at + index] as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_segments_share_a_mark_and_are_left_out_of_the_ranks() {
        let words = SegmentTable::new(&[2, 0, 31]).unwrap().into_words();
        let (marks, rest) = words.split_at(6);
        assert_eq!(marks, [0b101, 0, 0b10, 2, 0, 3]);
        assert_eq!(rest, [0, 2, 2, 33, 0, 2]);
    }

    #[test]
    fn totals_past_the_limit_are_refused() {
        assert!(SegmentTable::new(&[SegmentTable::LIMIT, 1]).is_none());
        assert!(SegmentTable::new(&[usize::MAX, 2]).is_none());
    }
}
