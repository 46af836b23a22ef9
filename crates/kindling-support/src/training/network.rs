//! What training and evaluation need of a model.

use std::fmt::Debug;

use burn::module::ModuleDisplay;
use burn::prelude::*;
use burn::tensor::DType;
use burn_kindling::{Segments, SegmentsError};

/// Makes an `I` of a packed batch: a row of numbers for each token, and the sequences that they form.
pub type FromPacked<I> = fn(Tensor<2, Int>, Segments) -> I;

/// A model that classifies each token of its sequences, or each whole sequence.
pub trait Network: Module + ModuleDisplay + 'static {
    /// The model's shape, which a resumed run must repeat.
    type Config: Config;

    /// One element of a sequence, as the numbers that stand for it.
    type Token: AsRef<[u32]> + Clone + Send + Sync + 'static;

    /// Several sequences on a device.
    type Input: Clone + Debug + Send + 'static;

    /// The share of each target that the loss spreads over all the classes.
    const LABEL_SMOOTHING: Option<f32> = Some(0.1);

    /// A model that has this can train through captured steps. Its batches then end in spare rows,
    /// which form a last sequence, and its forward pass must take nothing but their sizes from the host.
    const FROM_PACKED: Option<FromPacked<Self::Input>> = None;

    /// A model with random weights, which applies `dropout` while it trains.
    fn new(config: &Self::Config, dropout: f64, device: &Device) -> Self;

    /// Makes the model cast its first activations to `dtype`. Its weights stay as they are.
    fn in_precision(self, dtype: DType) -> Self;

    /// Puts the sequences of one batch on the device.
    fn upload(sequences: &[&[Self::Token]], device: &Device) -> Result<Self::Input, SegmentsError>;

    /// The logits: `[tokens, classes]` or `[sequences, classes]`.
    fn forward(&self, input: Self::Input) -> Tensor<2>;

    /// How many rows of logits a sequence of this many tokens gets.
    fn predictions_for(&self, tokens: usize) -> usize;
}

/// A network that takes no account of its input: its weights are its logits.
#[cfg(test)]
#[derive(Module, Debug)]
pub struct Constant {
    pub logits: burn::module::Param<Tensor<2>>,
}

#[cfg(test)]
impl Network for Constant {
    type Config = burn::nn::LinearConfig;
    type Token = [u32; 1];
    type Input = ();

    const LABEL_SMOOTHING: Option<f32> = None;

    fn new(config: &Self::Config, _dropout: f64, device: &Device) -> Self {
        let logits = config.init(device).weight;
        Self { logits }
    }

    fn in_precision(self, _dtype: DType) -> Self {
        self
    }

    fn upload(_sequences: &[&[[u32; 1]]], _device: &Device) -> Result<(), SegmentsError> {
        Ok(())
    }

    fn forward(&self, (): ()) -> Tensor<2> {
        self.logits.val()
    }

    fn predictions_for(&self, tokens: usize) -> usize {
        tokens
    }
}
