//! What training and evaluation need of a model.

use burn::module::ModuleDisplay;
use burn::prelude::*;

use crate::batch::{Sequences, Token};

/// A model that classifies each token of a ragged batch, or each sequence.
pub trait Network: Module + ModuleDisplay + 'static {
    /// The model's shape, which a resumed run must repeat.
    type Config: Config;

    /// What its sequences are made of.
    type Token: Token;

    /// The share of each target that the loss spreads over all the classes.
    const LABEL_SMOOTHING: Option<f32> = Some(0.1);

    /// A model with random weights, which applies `dropout` while it trains.
    fn new(config: &Self::Config, dropout: f64, device: &Device) -> Self;

    /// The logits: `[tokens, classes]` or `[sequences, classes]`.
    fn forward(&self, sequences: Sequences) -> Tensor<2>;

    /// How many rows of logits a sequence of this many tokens gets.
    fn predictions_for(&self, tokens: usize) -> usize;
}
