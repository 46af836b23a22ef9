//! Numbering the chunks of all segments, when the host does not know their lengths.
//!
//! Segment `s`, which starts at row `r`, has the *slots* from `r / chunk + s` on. That is at least
//! one for each of its chunks, and one if it is empty.

use cubecl::prelude::*;

use crate::primitives::segments::Boundaries;

/// The last of `count` segments whose slots start at or before `slot`.
#[cube]
pub(super) fn segment_of_slot(
    segments: &Boundaries,
    count: usize,
    chunk: usize,
    slot: usize,
) -> usize {
    let mut low = 0usize;
    let mut high = count;
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        if segments.start(middle) / chunk + middle <= slot {
            low = middle;
        } else {
            high = middle;
        }
    }
    low
}
