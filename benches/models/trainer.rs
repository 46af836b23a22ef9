//! A training step in Burn, the same for every model.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use burn::optim::GradientsParams;
use burn::prelude::*;

/// A model with its loss.
pub trait Model: Module + 'static {
    type Batch;

    fn loss(&self, batch: &Self::Batch) -> Tensor<1>;
}

/// A model in training. Its steps only queue their work.
pub trait Trainer {
    /// Takes a step on the next batch, and returns the loss before it.
    fn step(&mut self) -> Tensor<1>;

    /// Fails if the steps so far were not of the kind that the version is named for.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn phases(&mut self) -> Option<&mut dyn Phases> {
        None
    }

    fn run(&mut self, steps: usize) {
        for _ in 0..steps {
            self.step();
        }
    }
}

/// The parts of a step.
pub trait Phases {
    /// The loss on the next batch.
    fn forward(&mut self) -> Tensor<1>;

    fn backward(&self, loss: Tensor<1>) -> GradientsParams;

    fn update(&mut self, gradients: GradientsParams);
}

/// The wall time of a step, among `steps` that run back to back.
pub fn step_time(trainer: &mut dyn Trainer, steps: usize, device: &Device) -> Result<Duration> {
    device.sync()?;
    let started = Instant::now();
    trainer.run(steps);
    device.sync()?;
    Ok(started.elapsed().div_f64(steps as f64))
}

/// An optimizer's step.
pub type Update<M> = Box<dyn FnMut(M, GradientsParams) -> M>;

/// The [`Trainer`] of any [`Model`], op by op.
pub struct Training<M: Model> {
    /// The optimizer takes the model by value. Given a clone, it could not work in place.
    model: Option<M>,
    update: Update<M>,
    batches: Rc<[M::Batch]>,
    next_batch: usize,
}

impl<M: Model> Training<M> {
    pub fn new(model: M, update: Update<M>, batches: Rc<[M::Batch]>, next_batch: usize) -> Self {
        Self {
            model: Some(model),
            update,
            batches,
            next_batch,
        }
    }
}

const PUT_BACK: &str = "each update puts the model back";

impl<M: Model> Trainer for Training<M> {
    fn step(&mut self) -> Tensor<1> {
        let loss = self.forward();
        let value = loss.clone().inner();
        let gradients = self.backward(loss);
        self.update(gradients);
        value
    }

    fn phases(&mut self) -> Option<&mut dyn Phases> {
        Some(self)
    }
}

impl<M: Model> Phases for Training<M> {
    fn forward(&mut self) -> Tensor<1> {
        let batch = &self.batches[self.next_batch % self.batches.len()];
        self.next_batch += 1;
        self.model.as_ref().expect(PUT_BACK).loss(batch)
    }

    fn backward(&self, loss: Tensor<1>) -> GradientsParams {
        GradientsParams::from_grads(loss.backward(), self.model.as_ref().expect(PUT_BACK))
    }

    fn update(&mut self, gradients: GradientsParams) {
        let model = self.model.take().expect(PUT_BACK);
        self.model = Some((self.update)(model, gradients));
    }
}
