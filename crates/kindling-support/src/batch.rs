//! Ragged batches: sequences laid end to end, with no padding.

use burn::prelude::*;
use burn_kindling::{Segments, SegmentsError};

use crate::features::Features;

/// One element of a sequence: the ids that a model looks up for it.
pub trait Token: AsRef<[u32]> + Clone + Send + Sync + 'static {
    /// How many ids a token has.
    const IDS: usize;
}

impl<const N: usize> Token for [u32; N] {
    const IDS: usize = N;
}

/// One sequence and its right answers.
#[derive(Clone, Debug)]
pub struct Sample<T = Features> {
    /// The sequence.
    pub tokens: Vec<T>,
    /// One class for each token when tagging; otherwise one for the whole sequence. None when
    /// the answers are not known.
    pub classes: Vec<usize>,
}

/// Several samples' tokens on a device.
#[derive(Clone, Debug)]
pub struct Sequences {
    /// `[tokens, Token::IDS]`.
    pub features: Tensor<2, Int>,
    /// Which rows of `features` belong to which sample.
    pub segments: Segments,
}

impl Sequences {
    /// Uploads the tokens of the samples at `indices`.
    pub fn new<T: Token>(
        samples: &[Sample<T>],
        indices: &[usize],
        device: &Device,
    ) -> Result<Self, SegmentsError> {
        let sequences = || indices.iter().map(|&index| &samples[index].tokens);
        let lengths: Vec<usize> = sequences().map(Vec::len).collect();
        let segments = Segments::from_lengths(&lengths, device)?;

        let ids = sequences().flatten().flat_map(T::as_ref);
        let ids: Vec<i32> = ids.map(|id| id.cast_signed()).collect();
        let ids = TensorData::new(ids, [segments.rows(), T::IDS]);
        let features = Tensor::from_data(ids, device);
        Ok(Self { features, segments })
    }
}

/// The input of one training step.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The samples' tokens.
    pub sequences: Sequences,
    /// The samples' classes, end to end.
    pub targets: Tensor<1, Int>,
}

impl Batch {
    /// Uploads the samples at `indices`.
    pub fn new<T: Token>(
        samples: &[Sample<T>],
        indices: &[usize],
        device: &Device,
    ) -> Result<Self, SegmentsError> {
        let classes = indices.iter().flat_map(|&index| &samples[index].classes);
        let classes: Vec<i32> = classes.map(|&class| class as i32).collect();
        Ok(Self {
            sequences: Sequences::new(samples, indices, device)?,
            targets: Tensor::from_data(classes.as_slice(), device),
        })
    }
}

/// Shuffles the samples' indices and cuts them into batches of about `batch_size` tokens.
///
/// The batches take equal shares of the tokens, leaving no small one at the end, because Burn
/// spends seconds tuning its kernels whenever a size reaches a new power of two.
pub fn plan<T>(samples: &[Sample<T>], batch_size: usize, seed: u64) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..samples.len()).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut order);

    let total = token_count(samples).max(1);
    let count = ((total + batch_size / 2) / batch_size).max(1);
    let mut batches = vec![Vec::new(); count];
    let mut start = 0;
    for index in order {
        let share = start * count / total;
        batches[share.min(count - 1)].push(index);
        start += samples[index].tokens.len();
    }
    // A sample longer than a share leaves the next ones empty.
    batches.retain(|batch| !batch.is_empty());
    batches
}

/// The number of tokens in all of `samples`.
pub fn token_count<T>(samples: &[Sample<T>]) -> usize {
    samples.iter().map(|sample| sample.tokens.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(lengths: impl IntoIterator<Item = usize>) -> Vec<Sample> {
        let sample = |length| Sample {
            tokens: vec![Features::default(); length],
            classes: vec![0],
        };
        lengths.into_iter().map(sample).collect()
    }

    #[test]
    fn every_sample_is_in_one_batch_of_about_the_size() {
        let samples = samples((0..210).map(|i| 1 + i % 9));
        let batches = plan(&samples, 100, 0);
        for batch in &batches {
            let tokens: usize = batch.iter().map(|&i| samples[i].tokens.len()).sum();
            assert!((95..=114).contains(&tokens), "{tokens} tokens");
        }
        let mut indices = batches.concat();
        indices.sort_unstable();
        assert_eq!(indices, Vec::from_iter(0..210));
    }

    #[test]
    fn the_seed_alone_decides_the_order() {
        let samples = samples([3; 50]);
        assert_eq!(plan(&samples, 30, 1), plan(&samples, 30, 1));
        assert_ne!(plan(&samples, 30, 1), plan(&samples, 30, 2));
    }

    #[test]
    fn no_batch_is_empty() {
        assert_eq!(plan(&samples([500]), 10, 0), [[0]]);
        assert_eq!(plan(&samples([2]), usize::MAX, 0), [[0]]);
        assert!(plan(&samples([]), 10, 0).is_empty());
    }
}
