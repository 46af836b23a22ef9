//! How every contestant trains and is timed.

use kindling_support::training::Network;
use serde::Serialize;
use tagger::TextModel;

/// PyTorch reads this from each case's folder.
#[derive(Serialize)]
pub struct Recipe {
    /// The steps of a loss curve. The timed steps start at the next batch.
    pub curve_steps: usize,
    pub rounds: usize,
    /// The fewest steps in a round. It is enough to record a step and replay it.
    pub least_steps: usize,
    pub learning_rate: f64,
    pub weight_decay: f32,
    pub epsilon: f32,
    /// The tagger's, while it is timed.
    pub dropout: f64,
    pub label_smoothing: Option<f32>,
}

pub const RECIPE: Recipe = Recipe {
    curve_steps: 32,
    rounds: 3,
    least_steps: 8,
    learning_rate: 1e-3,
    weight_decay: 0.01,
    epsilon: 1e-5,
    dropout: 0.2,
    label_smoothing: TextModel::LABEL_SMOOTHING,
};
