//! A stack of minimal GRUs that learns to repeat random input one step late.

use std::rc::Rc;

use anyhow::Result;
use burn::module::Param;
use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::DType;
use burn::tensor::activation::sigmoid;
use burn_kindling::nn::{MinGru, MinGruConfig};
use burn_kindling::{RowBuffer, TrainingStep};
use kindling_catalogue::scan::baselines;

use super::captured::Captured;
use super::inputs::Inputs;
use super::recipe::RECIPE;
use super::split_k::Projection;
use super::trainer::Model;
use super::version::{CAPTURED, Version, our_optimizer};

/// The steps cycle through these, which are all of one shape.
pub const BATCHES: usize = 4;

#[derive(Clone, Copy)]
pub struct Size {
    /// Sequences, steps and width. Stock's recurrence needs the steps to be a power of two.
    pub shape: [usize; 3],
    pub layers: usize,
}

#[derive(Clone)]
pub struct Batch {
    inputs: Tensor<3>,
    targets: Tensor<3>,
}

impl Batch {
    /// The inputs have the type of the activations, and the targets stay f32.
    fn new(inputs: Tensor<3>, dtype: DType) -> Self {
        let targets = baselines::delayed(inputs.clone(), 0.0);
        Self {
            inputs: inputs.cast(dtype),
            targets,
        }
    }

    fn joined(batches: &[Self]) -> Self {
        let parts = batches.iter().cloned();
        let (inputs, targets) = parts.map(|batch| (batch.inputs, batch.targets)).unzip();
        Self {
            inputs: Tensor::cat(inputs, 0),
            targets: Tensor::cat(targets, 0),
        }
    }

    fn select(&self, sequences: Tensor<1, Int>) -> Self {
        Self {
            inputs: self.inputs.clone().select(0, sequences.clone()),
            targets: self.targets.clone().select(0, sequences),
        }
    }

    fn error(&self, outputs: Tensor<3>) -> Tensor<1> {
        (outputs.cast(DType::F32) - self.targets.clone())
            .square()
            .mean()
    }
}

/// Each batch's inputs, the same in every process.
fn draw(size: Size, device: &Device) -> impl Iterator<Item = Tensor<3>> {
    (0..BATCHES as u64).map(move |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let values = (0..size.shape.iter().product()).map(|_| 2.0 * rng.f32() - 1.0);
        Tensor::from_data(TensorData::new(values.collect(), size.shape), device)
    })
}

pub fn write(size: Size, inputs: &Inputs, device: &Device) -> Result<()> {
    let batches = Vec::from_iter(draw(size, device).map(Param::from_tensor));
    inputs.save(&layers(size, device), &batches)
}

pub fn kindling(size: Size, inputs: &Inputs, dtype: DType, device: &Device) -> Vec<Version> {
    let batches: Rc<[_]> = draw(size, device).map(|x| Batch::new(x, dtype)).collect();
    let captured = captured(size, inputs, Batch::joined(&batches), device);
    let build = move |_, device: &Device| layers(size, device);
    vec![Version::plain(inputs, device, batches, build), captured]
}

/// All the sequences stay on the device, and a step's input is the numbers of those that it takes.
fn captured(size: Size, inputs: &Inputs, all: Batch, device: &Device) -> Version {
    let (training, device) = (device.clone().autodiff(), device.clone());
    let (build, [sequences, ..]) = (move |_| layers(size, &training), size.shape);
    Version::new(CAPTURED, inputs, build, move |model, next_batch| {
        let (optimizer, all) = (our_optimizer(&model), all.clone());
        let numbers = RowBuffer::<1, Int>::new([sequences], 0, &device);
        let step = TrainingStep::new(model, optimizer, numbers, move |model, numbers| {
            model.loss(&all.select(numbers.tensor()))
        });
        Ok(Captured::boxed(
            step,
            next_batch,
            &device,
            move |step, number| {
                let first = (number % BATCHES * sequences) as i32;
                let numbers = Vec::from_iter((first..).take(sequences));
                Ok(step.run(RECIPE.learning_rate, TensorData::from(&numbers[..]))?)
            },
        ))
    })
}

pub fn stock(size: Size, inputs: &Inputs, dtype: DType, device: &Device) -> Vec<Version> {
    let batches: Rc<[_]> = draw(size, device).map(|x| Batch::new(x, dtype)).collect();
    let build = move |projection, _dropout, device: &Device| {
        let linear = LinearConfig::new(size.shape[2], size.shape[2]);
        let layer = |_| StockMinGru {
            update: linear.init(device),
            candidate: linear.init(device),
            projection,
        };
        Vec::from_iter((0..size.layers).map(layer))
    };
    Version::stock(inputs, device, |_| batches.clone(), build)
}

fn layers(size: Size, device: &Device) -> Vec<MinGru> {
    let layer = MinGruConfig::new(size.shape[2], size.shape[2]);
    (0..size.layers).map(|_| layer.init(device)).collect()
}

impl Model for Vec<MinGru> {
    type Batch = Batch;

    fn loss(&self, batch: &Batch) -> Tensor<1> {
        let apply = |x, layer: &MinGru| layer.forward(x, None);
        batch.error(self.iter().fold(batch.inputs.clone(), apply))
    }
}

#[derive(Module, Debug)]
struct StockMinGru {
    update: Linear,
    candidate: Linear,
    #[module(skip)]
    projection: Projection,
}

impl Model for Vec<StockMinGru> {
    type Batch = Batch;

    fn loss(&self, batch: &Batch) -> Tensor<1> {
        let apply = |x: Tensor<3>, layer: &StockMinGru| {
            let replaced = sigmoid(layer.projection.apply(&layer.update, x.clone()));
            let candidate = layer.projection.apply(&layer.candidate, x);
            baselines::recurrence(1.0 - replaced.clone(), replaced * candidate)
        };
        batch.error(self.iter().fold(batch.inputs.clone(), apply))
    }
}
