//! The versions of a model that Kindling and stock Burn each try.

use std::rc::Rc;

use anyhow::Result;
use burn::module::Module;
use burn::optim::AdamWConfig;
use burn::tensor::Device;
use burn_kindling::{FusedAdamWConfig, MultiTensorAdamW};

use super::inputs::Inputs;
use super::recipe::RECIPE;
use super::split_k::Projection;
use super::trainer::{Model, Trainer, Training, Update};

// Kindling's versions.
pub const PLAIN: &str = "plain";
pub const CAPTURED: &str = "captured";
/// A run that is short of time loses the last. Checkpointing has been the slowest, but can be
/// the leanest.
pub const STOCK_VERSIONS: [&str; 3] = ["split-K", "plain", "checkpointed"];

/// One way of writing a model, with its batches on the device.
pub struct Version {
    pub name: &'static str,
    start: Box<Start>,
}

type Start = dyn Fn(f64, usize) -> Result<Box<dyn Trainer>>;

impl Version {
    /// Kindling's step, op by op. `build` takes the dropout.
    pub fn plain<M: Model>(
        inputs: &Inputs,
        device: &Device,
        batches: Rc<[M::Batch]>,
        build: impl Fn(f64, &Device) -> M + 'static,
    ) -> Self {
        let device = device.clone().autodiff();
        let build = move |dropout| build(dropout, &device);
        Self::of_ops(PLAIN, inputs, batches, build, our_update)
    }

    /// `build` takes the projection and the dropout.
    pub fn stock<M: Model>(
        inputs: &Inputs,
        device: &Device,
        batches: impl Fn(Projection) -> Rc<[M::Batch]>,
        build: impl Fn(Projection, f64, &Device) -> M + Clone + 'static,
    ) -> Vec<Self> {
        let version = |name, projection, device| {
            let build = build.clone();
            let build = move |dropout| build(projection, dropout, &device);
            Self::of_ops(name, inputs, batches(projection), build, stock_update)
        };
        let ([split_k, plain, checkpointed], device) = (STOCK_VERSIONS, device.clone().autodiff());
        vec![
            version(split_k, Projection::SplitK, device.clone()),
            version(plain, Projection::Plain, device.clone()),
            version(
                checkpointed,
                Projection::Plain,
                device.gradient_checkpointing(),
            ),
        ]
    }

    /// `build` takes the dropout, and `train` the model with its first weights and the number of
    /// its first batch.
    pub fn new<M: Module>(
        name: &'static str,
        inputs: &Inputs,
        build: impl Fn(f64) -> M + 'static,
        train: impl Fn(M, usize) -> Result<Box<dyn Trainer>> + 'static,
    ) -> Self {
        let inputs = inputs.clone();
        let start = move |dropout, first| train(inputs.with_weights(build(dropout))?, first);
        Self {
            name,
            start: Box::new(start),
        }
    }

    /// Starts training from the first weights, at the batch of this number.
    pub fn start(&self, dropout: f64, first_batch: usize) -> Result<Box<dyn Trainer>> {
        (self.start)(dropout, first_batch)
    }

    fn of_ops<M: Model>(
        name: &'static str,
        inputs: &Inputs,
        batches: Rc<[M::Batch]>,
        build: impl Fn(f64) -> M + 'static,
        update: fn(&M) -> Update<M>,
    ) -> Self {
        Self::new(name, inputs, build, move |model, first| {
            let update = update(&model);
            Ok(Box::new(Training::new(
                model,
                update,
                batches.clone(),
                first,
            )))
        })
    }
}

pub fn our_optimizer(model: &impl Module) -> MultiTensorAdamW {
    FusedAdamWConfig::new()
        .with_weight_decay(RECIPE.weight_decay)
        .with_epsilon(RECIPE.epsilon)
        .init_multi_tensor(model)
}

fn our_update<M: Model>(model: &M) -> Update<M> {
    let mut optimizer = our_optimizer(model);
    Box::new(move |model, grads| optimizer.step(RECIPE.learning_rate, model, grads))
}

fn stock_update<M: Model>(_model: &M) -> Update<M> {
    let mut optimizer = AdamWConfig::new()
        .with_weight_decay(RECIPE.weight_decay)
        .with_epsilon(RECIPE.epsilon)
        .init();
    Box::new(move |model, grads| optimizer.step(RECIPE.learning_rate, model, grads))
}
