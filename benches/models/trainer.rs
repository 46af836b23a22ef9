//! A training step in Burn, the same for every model.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use burn::optim::{AdamWConfig, GradientsParams, ModuleOptimizer};
use burn::prelude::*;
use burn_kindling::optim::FusedAdamWConfig;
use kindling_support::training::Network;
use serde::Serialize;
use tagger::TextModel;

use super::case::Inputs;

/// How every contestant trains and is timed, PyTorch included.
#[derive(Serialize)]
pub struct Recipe {
    /// The batches that the steps cycle through.
    pub batches: usize,
    /// The steps of a loss curve.
    pub curve_steps: usize,
    pub rounds: usize,
    /// The fewest passes over the batches in a round.
    pub passes: usize,
    pub learning_rate: f64,
    pub weight_decay: f32,
    pub epsilon: f32,
    /// The tagger's, while it is timed.
    pub dropout: f64,
    pub label_smoothing: Option<f32>,
}

pub const RECIPE: Recipe = Recipe {
    batches: 4,
    curve_steps: 32,
    rounds: 3,
    passes: 2,
    learning_rate: 1e-3,
    weight_decay: 0.01,
    epsilon: 1e-5,
    dropout: 0.2,
    label_smoothing: TextModel::LABEL_SMOOTHING,
};

/// A model with its loss.
pub trait Model: Module + 'static {
    type Batch;

    fn loss(&self, batch: &Self::Batch) -> Tensor<1>;
}

/// One version of a model, with its batches on the device.
pub struct Contestant {
    pub name: &'static str,
    pub version: &'static str,
    /// Starts training from the first weights, with the given dropout.
    pub start: Box<dyn Fn(f64) -> Result<Box<dyn Trainer>>>,
}

impl Contestant {
    /// Kindling's version. `build` takes the dropout.
    pub fn kindling<M: Model>(
        inputs: &Inputs,
        device: &Device,
        batches: Vec<M::Batch>,
        build: impl Fn(f64, &Device) -> M + 'static,
    ) -> Self {
        let device = device.clone().autodiff();
        let optimizer = FusedAdamWConfig::new()
            .with_weight_decay(RECIPE.weight_decay)
            .with_epsilon(RECIPE.epsilon);
        Self::new(
            ["kindling", "plain"],
            inputs,
            device,
            batches,
            build,
            move || optimizer.init(),
        )
    }

    /// Stock Burn's versions. Recomputing element-wise ops saves memory, and can save time.
    pub fn stock<M: Model>(
        inputs: &Inputs,
        device: &Device,
        batches: Vec<M::Batch>,
        build: impl Fn(f64, &Device) -> M + Clone + 'static,
    ) -> [Self; 2] {
        let (plain, batches) = (device.clone().autodiff(), Rc::<[_]>::from(batches));
        let checkpointed = plain.clone().gradient_checkpointing();
        [("plain", plain), ("checkpointed", checkpointed)].map(|(version, device)| {
            let (batches, build) = (batches.clone(), build.clone());
            let optimizer = AdamWConfig::new()
                .with_weight_decay(RECIPE.weight_decay)
                .with_epsilon(RECIPE.epsilon);
            Self::new(
                ["burn", version],
                inputs,
                device,
                batches,
                build,
                move || optimizer.init(),
            )
        })
    }

    fn new<M: Model>(
        [name, version]: [&'static str; 2],
        inputs: &Inputs,
        device: Device,
        batches: impl Into<Rc<[M::Batch]>>,
        build: impl Fn(f64, &Device) -> M + 'static,
        optimizer: impl Fn() -> ModuleOptimizer + 'static,
    ) -> Self {
        let (inputs, batches) = (inputs.clone(), batches.into());
        let start = move |dropout| -> Result<Box<dyn Trainer>> {
            Ok(Box::new(Training {
                model: Some(inputs.with_weights(build(dropout, &device))?),
                optimizer: optimizer(),
                batches: batches.clone(),
                steps: 0,
            }))
        };
        Self {
            name,
            version,
            start: Box::new(start),
        }
    }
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

struct Training<M: Model> {
    /// The optimizer takes the model by value. Given a clone, it could not work in place.
    model: Option<M>,
    optimizer: ModuleOptimizer,
    batches: Rc<[M::Batch]>,
    steps: usize,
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
