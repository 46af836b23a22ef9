//! Feeding burn-train with ragged batches.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::vec;

use burn::data::dataloader::{DataLoader, DataLoaderIterator, Progress};
use burn::data::dataset::DatasetError;
use burn::tensor::Device;

use super::Recipe;
use crate::batch::{self, Batch, Sample, Token};

/// Batches by tokens, where Burn's own loader counts samples. An epoch's order depends only on
/// the seed and the epoch's number, so a resumed run sees the batches that it would have seen.
#[derive(Clone)]
pub struct Loader<T> {
    samples: Arc<[Sample<T>]>,
    recipe: Recipe,
    next_epoch: Arc<AtomicUsize>,
    device: Device,
}

impl<T: Token> Loader<T> {
    pub fn new(
        samples: &[Sample<T>],
        recipe: &Recipe,
        epochs_done: usize,
        device: &Device,
    ) -> Self {
        Self {
            samples: samples.into(),
            recipe: recipe.clone(),
            next_epoch: Arc::new(epochs_done.into()),
            device: device.clone(),
        }
    }

    /// How many batches a run of `epochs` has, from its very start.
    pub fn batches_in(&self, epochs: usize) -> usize {
        (0..epochs).map(|epoch| self.plan(epoch).len()).sum()
    }

    fn plan(&self, epoch: usize) -> Vec<Vec<usize>> {
        // Rotated, so that neighbouring seeds share no epoch's order.
        let seed = self.recipe.seed.rotate_left(32) ^ epoch as u64;
        batch::plan(&self.samples, self.recipe.batch_size, seed)
    }
}

impl<T: Token> DataLoader<Batch> for Loader<T> {
    fn iter(&self) -> Box<dyn DataLoaderIterator<Batch> + '_> {
        let epoch = self.next_epoch.fetch_add(1, Ordering::Relaxed);
        Box::new(Epoch {
            loader: self,
            batches: self.plan(epoch).into_iter(),
            samples_done: 0,
        })
    }

    fn num_items(&self) -> usize {
        self.samples.len()
    }

    fn to_device(&self, device: &Device) -> Arc<dyn DataLoader<Batch>> {
        Arc::new(Self {
            device: device.clone(),
            ..self.clone()
        })
    }

    fn slice(&self, start: usize, end: usize) -> Arc<dyn DataLoader<Batch>> {
        let epochs_done = self.next_epoch.load(Ordering::Relaxed);
        let samples = &self.samples[start..end];
        Arc::new(Self::new(samples, &self.recipe, epochs_done, &self.device))
    }
}

struct Epoch<'a, T> {
    loader: &'a Loader<T>,
    batches: vec::IntoIter<Vec<usize>>,
    samples_done: usize,
}

impl<T: Token> Iterator for Epoch<'_, T> {
    type Item = Result<Batch, DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        let indices = self.batches.next()?;
        self.samples_done += indices.len();
        let batch = Batch::new(&self.loader.samples, &indices, &self.loader.device);
        Some(batch.map_err(DatasetError::new))
    }
}

impl<T: Token> DataLoaderIterator<Batch> for Epoch<'_, T> {
    fn progress(&self) -> Progress {
        let unit = Some("sequences".to_owned());
        Progress::new(self.samples_done, self.loader.num_items(), unit)
    }
}
