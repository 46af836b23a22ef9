//! Encoding the table on the host.

use cubecl::prelude::*;

use super::counts::SegmentCounts;
use super::device::DeviceSegments;
use crate::launch::TensorHandle;
use crate::primitives::policy::segments::LONG_SEGMENT;

/// Segment boundaries, encoded on the host and ready to upload.
#[derive(Clone, Debug)]
pub struct SegmentTable {
    words: Vec<u32>,
    counts: SegmentCounts,
}

impl SegmentTable {
    /// The most rows, and the most segments, that a table can describe.
    pub const LIMIT: usize = u32::MAX as usize - 64;

    /// Encodes segments of the given lengths. It gives `None` if there are more rows or more
    /// segments than [`Self::LIMIT`].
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
        Some(Self::encode(
            lengths,
            lengths.len(),
            SegmentCounts::of(lengths),
        ))
    }

    /// Encodes segments in a layout that depends only on their number and on the number of rows, so
    /// that one table can be written over another. The first `used` belong to the batch. Both
    /// numbers must be within [`Self::LIMIT`].
    #[doc(hidden)]
    pub fn in_fixed_layout(lengths: &[usize], used: usize) -> Self {
        let counts = SegmentCounts::bounding(lengths.iter().sum(), lengths.len());
        Self::encode(lengths, used, counts)
    }

    /// As [`Self::in_fixed_layout`], in the layout of `counts`, which must hold for the `lengths`.
    fn encode(lengths: &[usize], used: usize, counts: SegmentCounts) -> Self {
        let parts = counts.parts();
        let mut words = Vec::with_capacity(parts.end);
        words.resize(parts.offsets, 0u32);
        let mut start = 0;
        // The end is flagged as a start too, so that a row can tell that it is the last.
        for &len in lengths.iter().chain(&[0, 0]) {
            words[start / 32 * 2] |= 1 << (start % 32);
            words.push(start as u32);
            start += len;
        }
        let mut earlier = 0;
        for pair in words[..parts.offsets].chunks_exact_mut(2) {
            pair[1] = earlier;
            earlier += pair[0].count_ones();
        }
        words.push(used as u32);
        for (limit, end) in [(LONG_SEGMENT, parts.occupied), (0, parts.end)] {
            let room = end - words.len();
            words.extend(ids_longer_than(lengths, limit).take(room));
            words.resize(end, lengths.len() as u32);
        }
        Self { words, counts }
    }

    /// The numbers of rows and segments in the table, and the length of the longest segment.
    pub fn counts(&self) -> SegmentCounts {
        self.counts
    }

    /// The encoded table, for callers that upload it themselves. Its layout is private.
    #[doc(hidden)]
    pub fn into_words(self) -> Vec<u32> {
        self.words
    }

    /// Copies the table to `client`'s device. Do this once for a batch, and pass the result to
    /// every op. The [front page](crate) has an example.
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

fn ids_longer_than(lengths: &[usize], limit: usize) -> impl Iterator<Item = u32> {
    let ids = (0u32..).zip(lengths);
    ids.filter(move |&(_, &len)| len > limit).map(|(id, _)| id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_segments_share_a_flag_and_are_left_out_of_the_ranks() {
        let words = SegmentTable::new(&[2, 0, 31]).unwrap().into_words();
        let (flags, rest) = words.split_at(6);
        assert_eq!(flags, [0b101, 0, 0b10, 2, 0, 3]);
        assert_eq!(rest, [0, 2, 2, 33, 33, 3, 0, 2]);
    }

    #[test]
    fn a_fixed_layout_fills_its_lists_with_the_number_of_segments() {
        let words = SegmentTable::in_fixed_layout(&[300, 0, 220], 1).into_words();
        assert_eq!(words[36..], [0, 300, 300, 520, 520, 1, 0, 3, 0, 2, 3]);
    }

    #[test]
    fn totals_past_the_limit_are_refused() {
        assert!(SegmentTable::new(&[SegmentTable::LIMIT, 1]).is_none());
        assert!(SegmentTable::new(&[usize::MAX, 2]).is_none());
    }
}
