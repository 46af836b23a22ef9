//! The versions of a model that Kindling and stock Burn each try.

use std::rc::Rc;

use anyhow::Result;
use burn::optim::{AdamWConfig, ModuleOptimizer};
use burn::tensor::Device;
use burn_kindling::optim::FusedAdamWConfig;

use super::inputs::Inputs;
use super::recipe::RECIPE;
use super::split_k::Projection;
use super::trainer::{Model, Trainer, Training};

pub const KINDLING_VERSIONS: [&str; 1] = ["plain"];
/// A run that is short of time loses the last. Checkpointing has been the slowest, but can be
/// the leanest.
pub const STOCK_VERSIONS: [&str; 3] = ["split-K", "plain", "checkpointed"];

/// One way of writing a model, with its batches on the device.
pub struct Version {
    pub name: &'static str,
    start: Box<dyn Fn(f64) -> Result<Box<dyn Trainer>>>,
}

impl Version {
    /// `build` takes the dropout.
    pub fn kindling<M: Model>(
        inputs: &Inputs,
        device: &Device,
        batches: Rc<[M::Batch]>,
        build: impl Fn(f64, &Device) -> M + 'static,
    ) -> Vec<Self> {
        let ([name], device) = (KINDLING_VERSIONS, device.clone().autodiff());
        let build = move |dropout| build(dropout, &device);
        vec![Self::new(name, inputs, batches, build, fused_adamw)]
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
            Self::new(name, inputs, batches(projection), build, stock_adamw)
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

    /// Starts training from the first weights.
    pub fn start(&self, dropout: f64) -> Result<Box<dyn Trainer>> {
        (self.start)(dropout)
    }

    fn new<M: Model>(
        name: &'static str,
        inputs: &Inputs,
        batches: Rc<[M::Batch]>,
        build: impl Fn(f64) -> M + 'static,
        optimizer: fn() -> ModuleOptimizer,
    ) -> Self {
        let inputs = inputs.clone();
        let start = move |dropout| -> Result<Box<dyn Trainer>> {
            let model = inputs.with_weights(build(dropout))?;
            Ok(Box::new(Training::new(model, optimizer(), batches.clone())))
        };
        Self {
            name,
            start: Box::new(start),
        }
    }
}

fn fused_adamw() -> ModuleOptimizer {
    FusedAdamWConfig::new()
        .with_weight_decay(RECIPE.weight_decay)
        .with_epsilon(RECIPE.epsilon)
        .init()
}

fn stock_adamw() -> ModuleOptimizer {
    AdamWConfig::new()
        .with_weight_decay(RECIPE.weight_decay)
        .with_epsilon(RECIPE.epsilon)
        .init()
}
