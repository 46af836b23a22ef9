//! Cutting a data set into batches.

use burn::prelude::*;
use burn_kindling::SegmentsError;

use super::Network;

/// One sequence and its right answers.
#[derive(Clone, Debug)]
pub struct Sample<T> {
    /// The sequence.
    pub tokens: Vec<T>,
    /// One class for each token when tagging; otherwise one for the whole sequence. None when
    /// the answers are not known.
    pub classes: Vec<usize>,
}

/// The input of one training step.
#[derive(Clone, Debug)]
pub struct Batch<N: Network> {
    /// The samples' tokens.
    pub sequences: N::Input,
    /// The samples' classes, end to end.
    pub targets: Tensor<1, Int>,
}

impl<N: Network> Batch<N> {
    /// Uploads the samples at `indices`.
    pub fn new(
        samples: &[Sample<N::Token>],
        indices: &[usize],
        device: &Device,
    ) -> Result<Self, SegmentsError> {
        Ok(Self {
            sequences: N::upload(&tokens_at(samples, indices), device)?,
            targets: Tensor::from_data(classes_at(samples, indices), device),
        })
    }
}

/// The sequences of the samples at `indices`.
pub fn tokens_at<'a, T>(samples: &'a [Sample<T>], indices: &[usize]) -> Vec<&'a [T]> {
    let tokens = |&index: &usize| samples[index].tokens.as_slice();
    indices.iter().map(tokens).collect()
}

/// The classes of the samples at `indices`, end to end.
pub fn classes_at<T>(samples: &[Sample<T>], indices: &[usize]) -> TensorData {
    let classes = indices.iter().flat_map(|&index| &samples[index].classes);
    TensorData::from(Vec::from_iter(classes.map(|&class| class as i32)).as_slice())
}

/// Shuffles the samples' indices and cuts them into batches of about `batch_size` tokens.
///
/// The batches take equal shares of the tokens, leaving no small one at the end. A captured step
/// costs as much for that as for the largest, and Burn would tune its kernels again for it.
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

    fn samples(lengths: impl IntoIterator<Item = usize>) -> Vec<Sample<()>> {
        let sample = |length| Sample {
            tokens: vec![(); length],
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
