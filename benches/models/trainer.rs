//! A training step in Burn, the same for every model.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use burn::optim::{GradientsParams, ModuleOptimizer};
use burn::prelude::*;

use super::recipe::RECIPE;

/// A model with its loss.
pub trait Model: Module + 'static {
    type Batch;

    fn loss(&self, batch: &Self::Batch) -> Tensor<1>;
}

/// A model in training. Each method only queues its work.
pub trait Trainer {
    /// The loss on the next batch.
    fn forward(&mut self) -> Tensor<1>;

    fn backward(&self, loss: Tensor<1>) -> GradientsParams;

    fn update(&mut self, gradients: GradientsParams);

    /// Takes a step, and returns the loss before it.
    fn step(&mut self) -> Tensor<1> {
        let loss = self.forward();
        let value = loss.clone().inner();
        let gradients = self.backward(loss);
        self.update(gradients);
        value
    }

    /// Takes a step on every batch, `passes` times over.
    fn run(&mut self, passes: usize) {
        for _ in 0..passes * RECIPE.batches {
            self.step();
        }
    }
}

/// The wall time of a step, among `passes` that run back to back.
pub fn step_time(trainer: &mut dyn Trainer, passes: usize, device: &Device) -> Result<Duration> {
    device.sync()?;
    let started = Instant::now();
    trainer.run(passes);
    device.sync()?;
    Ok(started.elapsed().div_f64((passes * RECIPE.batches) as f64))
}

/// The [`Trainer`] of any [`Model`].
pub struct Training<M: Model> {
    /// The optimizer takes the model by value. Given a clone, it could not work in place.
    model: Option<M>,
    optimizer: ModuleOptimizer,
    batches: Rc<[M::Batch]>,
    steps: usize,
}

impl<M: Model> Training<M> {
    pub fn new(model: M, optimizer: ModuleOptimizer, batches: Rc<[M::Batch]>) -> Self {
        Self {
            model: Some(model),
            optimizer,
            batches,
            steps: 0,
        }
    }
}

const PUT_BACK: &str = "each update puts the model back";

impl<M: Model> Trainer for Training<M> {
    fn forward(&mut self) -> Tensor<1> {
        let batch = &self.batches[self.steps % self.batches.len()];
        self.steps += 1;
        self.model.as_ref().expect(PUT_BACK).loss(batch)
    }

    fn backward(&self, loss: Tensor<1>) -> GradientsParams {
        GradientsParams::from_grads(loss.backward(), self.model.as_ref().expect(PUT_BACK))
    }

    fn update(&mut self, gradients: GradientsParams) {
        let model = self.model.take().expect(PUT_BACK);
        self.model = Some(self.optimizer.step(RECIPE.learning_rate, model, gradients));
    }
}
