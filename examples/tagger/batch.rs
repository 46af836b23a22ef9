//! A packed batch: sentences laid end to end, with no padding.
//!
//! ```text
//! words      The  dog  barks  Go  Dogs  bark     one row of `features` for each
//! lengths    3                1   2              what `segments` is made from
//! ```

use burn::prelude::*;
use burn_kindling::{Segments, SegmentsError};

use crate::features::{FEATURE_COUNT, Features};

/// The words of several sentences on a device.
#[derive(Clone, Debug)]
pub struct Sequences {
    /// `[words, FEATURE_COUNT]`.
    pub features: Tensor<2, Int>,
    /// Which rows of `features` belong to which sentence. Every layer that looks across words
    /// takes this, and keeps within a sentence.
    pub segments: Segments,
}

impl Sequences {
    /// Packs the sentences and uploads them.
    pub fn pack(sentences: &[&[Features]], device: &Device) -> Result<Self, SegmentsError> {
        let lengths: Vec<usize> = sentences.iter().map(|words| words.len()).collect();
        let segments = Segments::from_lengths(&lengths, device)?;

        // `HashEmbed` hashes an id's bits, so a negative one is as good as any other.
        let words = sentences.iter().copied().flatten();
        let ids: Vec<i32> = words.flatten().map(|id| id.cast_signed()).collect();
        let ids = TensorData::new(ids, [segments.rows(), FEATURE_COUNT]);
        let features = Tensor::from_data(ids, device);
        Ok(Self { features, segments })
    }
}
