//! The table on a device, and the questions that kernels ask of it.

use cubecl::prelude::*;

use super::counts::SegmentCounts;
use crate::launch::{TensorHandle, buffer};

/// A [`SegmentTable`](super::SegmentTable) on a device.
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
    /// `table` must hold, densely, the words of a table that has these `counts`. Kernels use them
    /// as indices without checking.
    #[doc(hidden)]
    pub unsafe fn from_raw_parts(table: TensorHandle, counts: SegmentCounts) -> Self {
        Self { table, counts }
    }

    pub(crate) fn arg(&self) -> BoundariesLaunch {
        let (counts, parts) = (&self.counts, self.counts.parts());
        let occupied = if counts.has_empty() {
            parts.occupied
        } else {
            0
        };
        let words = buffer(&self.table);
        BoundariesLaunch::new(words, counts.rows(), parts.offsets, parts.long, occupied)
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
        let word = row / 32 * 2;
        let up_to_row = self.words[word] << (31 - (row % 32) as u32);
        (self.words[word + 1] + up_to_row.count_ones() - 1) as usize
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
        let word = row / 32 * 2;
        let shift = (row % 32) as u32;
        // Two shifts, because shifting by 32 is undefined.
        (self.words[word] >> shift) | ((self.words[word + 2] << 1) << (31 - shift))
    }

    pub fn start(&self, id: usize) -> usize {
        self.words[self.offsets_at + id] as usize
    }

    pub fn end(&self, id: usize) -> usize {
        self.start(id + 1)
    }

    /// The number of segments that belong to the batch. Those after them are spare.
    pub fn used(&self) -> usize {
        self.words[self.long_at - 1] as usize
    }

    /// The id of the `index`th listed long segment. Where the list has room left, that is the number
    /// of segments, which starts and ends at `rows`.
    pub fn long(&self, index: usize) -> usize {
        self.words[self.long_at + index] as usize
    }
}
