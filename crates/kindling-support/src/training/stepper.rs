//! The two ways in which one device takes a step.

use anyhow::Result;
use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::optim::GradientsParams;
use burn::prelude::*;
use burn_kindling::{CaptureStatus, MultiTensorAdamW, seeded};

use super::scores::Scores;
use super::{Batch, Capacity, Network, PackedBatch, PackedStep, Sample, loss};

/// A network in training, with its optimizer.
pub trait Stepper<N: Network> {
    /// Learns from the samples at `indices`.
    fn step(
        &mut self,
        rate: ModuleLearningRate,
        samples: &[Sample<N::Token>],
        indices: &[usize],
    ) -> Result<Scores>;

    fn network(&self) -> N;

    fn optimizer(&self) -> &MultiTensorAdamW;

    /// None if no capture was asked for.
    fn capture(&self) -> Option<&CaptureStatus>;
}

/// Uploads each batch at its own size. It drops the values that a captured step would.
pub struct Plain<N> {
    /// The optimizer takes it by value, to update it in place.
    pub network: Option<N>,
    pub optimizer: MultiTensorAdamW,
    pub device: Device,
    /// That of the next step.
    pub seed: u64,
}

const PUT_BACK: &str = "each step puts the network back";

impl<N: Network> Stepper<N> for Plain<N> {
    fn step(
        &mut self,
        rate: ModuleLearningRate,
        samples: &[Sample<N::Token>],
        indices: &[usize],
    ) -> Result<Scores> {
        let Batch { sequences, targets } = Batch::<N>::new(samples, indices, &self.device)?;
        let network = self.network.take().expect(PUT_BACK);
        let logits = seeded(self.seed, || network.forward(sequences));
        self.seed = self.seed.wrapping_add(1);
        let loss = loss::<N>(logits.clone(), targets.clone());
        let scores = Scores::new(loss.clone(), logits, targets);
        let grads =
            GradientsParams::from_grads(self.optimizer.scale_loss(loss).backward(), &network);
        self.network = Some(self.optimizer.step(rate, network, grads));
        Ok(scores)
    }

    fn network(&self) -> N {
        self.network.clone().expect(PUT_BACK)
    }

    fn optimizer(&self) -> &MultiTensorAdamW {
        &self.optimizer
    }

    fn capture(&self) -> Option<&CaptureStatus> {
        None
    }
}

/// Replays one step on every batch.
pub struct Captured<N> {
    pub step: PackedStep<N>,
    pub capacity: Capacity,
}

impl<N: Network> Stepper<N> for Captured<N> {
    fn step(
        &mut self,
        rate: ModuleLearningRate,
        samples: &[Sample<N::Token>],
        indices: &[usize],
    ) -> Result<Scores> {
        let batch = PackedBatch::new(samples, indices, self.capacity);
        let (loss, logits) = batch.run(&mut self.step, rate)?;
        Ok(Scores::new(
            loss,
            logits,
            Tensor::from_data(batch.targets, &Device::flex()),
        ))
    }

    fn network(&self) -> N {
        self.step.model()
    }

    fn optimizer(&self) -> &MultiTensorAdamW {
        self.step.optimizer()
    }

    fn capture(&self) -> Option<&CaptureStatus> {
        Some(self.step.status())
    }
}
