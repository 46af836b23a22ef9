//! Feeding burn-train with ragged batches.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::vec;

use anyhow::{Result, ensure};
use burn::data::dataloader::{DataLoader, DataLoaderIterator, Progress};
use burn::data::dataset::DatasetError;
use burn::tensor::Device;

use super::{Batch, Network, Recipe, Sample, batch};

/// One device's part of a batch.
#[derive(Clone, Debug)]
pub struct Share<N: Network> {
    pub batch: Batch<N>,
    /// The largest of its targets.
    pub last_class: usize,
    /// Its fraction of the whole batch's targets. So weighted, the parts' mean losses add up to
    /// the whole's.
    pub weight: f64,
}

/// Batches by tokens, where Burn's own loader counts samples. An epoch's order depends only on
/// the seed and the epoch's number, so a resumed run sees the batches that it would have seen.
#[derive(Clone)]
pub struct Loader<N: Network> {
    samples: Arc<[Sample<N::Token>]>,
    recipe: Recipe,
    next_epoch: Arc<AtomicUsize>,
    device: Device,
    /// How many devices share each batch, and which of them this loader feeds.
    shares: usize,
    rank: usize,
}

impl<N: Network> Loader<N> {
    pub fn new(
        samples: &[Sample<N::Token>],
        recipe: &Recipe,
        epochs_done: usize,
        devices: &[Device],
    ) -> Self {
        Self {
            samples: samples.into(),
            recipe: recipe.clone(),
            next_epoch: Arc::new(epochs_done.into()),
            device: devices[0].clone(),
            shares: devices.len(),
            rank: 0,
        }
    }
}

/// How many batches a run has, from its very start. Each must give all `shares` a sequence.
pub fn count_steps<T>(samples: &[Sample<T>], recipe: &Recipe, shares: usize) -> Result<usize> {
    let mut batches = (0..recipe.epochs).flat_map(|epoch| plan(samples, recipe, epoch));
    batches.try_fold(0, |steps, batch| {
        ensure!(
            batch.len() >= shares,
            "a batch has fewer sequences ({}) than there are devices ({shares}); raise --batch-size",
            batch.len()
        );
        Ok(steps + 1)
    })
}

/// The batches of an epoch, which is counted from 0.
pub fn plan<T>(samples: &[Sample<T>], recipe: &Recipe, epoch: usize) -> Vec<Vec<usize>> {
    // Rotated, so that neighbouring seeds share no epoch's order.
    let seed = recipe.seed.rotate_left(32) ^ epoch as u64;
    batch::plan(samples, recipe.batch_size, seed)
}

/// Gives each sample of `batch` to the share that has the fewest tokens so far.
fn deal<T>(samples: &[Sample<T>], batch: &[usize], shares: usize) -> Vec<Vec<usize>> {
    let mut hands = vec![(0, Vec::new()); shares];
    for &index in batch {
        let lightest = hands
            .iter_mut()
            .min_by_key(|(tokens, hand)| (*tokens, hand.len()));
        let (tokens, hand) = lightest.expect("there is a device");
        *tokens += samples[index].tokens.len();
        hand.push(index);
    }
    hands.into_iter().map(|(_, hand)| hand).collect()
}

impl<N: Network> DataLoader<Share<N>> for Loader<N> {
    fn iter(&self) -> Box<dyn DataLoaderIterator<Share<N>> + '_> {
        let epoch = self.next_epoch.fetch_add(1, Ordering::Relaxed);
        let targets = |indices: &[usize]| -> usize {
            indices.iter().map(|&i| self.samples[i].classes.len()).sum()
        };
        let share = |batch: Vec<usize>| {
            let hand = deal(&self.samples, &batch, self.shares).swap_remove(self.rank);
            let weight = targets(&hand) as f64 / targets(&batch) as f64;
            (hand, weight)
        };
        let batches = plan(&self.samples, &self.recipe, epoch);
        let shares = Vec::from_iter(batches.into_iter().map(share));
        Box::new(Epoch {
            loader: self,
            samples: shares.iter().map(|(hand, _)| hand.len()).sum(),
            samples_done: 0,
            shares: shares.into_iter(),
        })
    }

    fn num_items(&self) -> usize {
        self.samples.len()
    }

    fn to_device(&self, device: &Device) -> Arc<dyn DataLoader<Share<N>>> {
        Arc::new(Self {
            device: device.clone(),
            ..self.clone()
        })
    }

    /// burn-train asks for an equal slice of the samples for each device. Each gets a share of
    /// every batch instead: all then take the same number of steps, without which an all-reduce
    /// waits for ever, and a step learns the same on any number of devices.
    fn slice(&self, start: usize, _end: usize) -> Arc<dyn DataLoader<Share<N>>> {
        Arc::new(Self {
            next_epoch: Arc::new(self.next_epoch.load(Ordering::Relaxed).into()),
            rank: start / (self.samples.len() / self.shares),
            ..self.clone()
        })
    }
}

struct Epoch<'a, N: Network> {
    loader: &'a Loader<N>,
    shares: vec::IntoIter<(Vec<usize>, f64)>,
    samples: usize,
    samples_done: usize,
}

impl<N: Network> Iterator for Epoch<'_, N> {
    type Item = Result<Share<N>, DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        let (indices, weight) = self.shares.next()?;
        self.samples_done += indices.len();
        let samples = &self.loader.samples;
        let classes = indices.iter().flat_map(|&index| &samples[index].classes);
        let last_class = classes.copied().max().unwrap_or(0);
        let batch = Batch::new(samples, &indices, &self.loader.device);
        let share = batch.map(|batch| Share {
            batch,
            last_class,
            weight,
        });
        Some(share.map_err(DatasetError::new))
    }
}

impl<N: Network> DataLoaderIterator<Share<N>> for Epoch<'_, N> {
    fn progress(&self) -> Progress {
        Progress::new(
            self.samples_done,
            self.samples,
            Some("sequences".to_owned()),
        )
    }
}

#[cfg(test)]
mod tests {
    use burn::data::dataloader::split::split_dataloader;

    use super::*;
    use crate::training::network::Constant;

    /// Each share of an epoch: the classes in it, and its weight.
    fn epoch_of(loader: &dyn DataLoader<Share<Constant>>) -> Vec<(Vec<i32>, f64)> {
        let read = |share: Share<_>| (share.batch.targets.try_into_vec_as().unwrap(), share.weight);
        loader.iter().map(|share| read(share.unwrap())).collect()
    }

    #[test]
    fn the_devices_shares_make_up_each_batch_of_a_resumed_run() {
        let sample = |number: usize| Sample {
            tokens: vec![[0]; 1 + number % 5],
            classes: vec![number; 1 + number % 5],
        };
        let samples = Vec::from_iter((0..41).map(sample));
        let recipe = Recipe {
            epochs: 4,
            batch_size: 30,
            learning_rate: 0.1,
            dropout: 0.0,
            seed: 0,
            precision: Default::default(),
        };
        let devices = vec![Device::flex(); 3];
        let whole = Loader::new(&samples, &recipe, 2, &devices[..1]);
        let parts = Arc::new(Loader::new(&samples, &recipe, 2, &devices));
        let parts = split_dataloader(parts, &devices);
        for _epoch in 2..4 {
            let shares = Vec::from_iter(parts.iter().map(|part| epoch_of(&**part)));
            let batches = epoch_of(&whole);
            assert!(shares.iter().all(|steps| steps.len() == batches.len()));
            for (step, (mut expected, _)) in batches.into_iter().enumerate() {
                let mut found = Vec::<i32>::new();
                for (classes, weight) in shares.iter().map(|steps| &steps[step]) {
                    assert_eq!(*weight, classes.len() as f64 / expected.len() as f64);
                    assert!(classes.len().abs_diff(expected.len() / 3) <= 5);
                    found.extend(classes);
                }
                found.sort_unstable();
                expected.sort_unstable();
                assert_eq!(found, expected);
            }
        }
    }
}
