//! Training, scoring and sampling any model that predicts the next token.
//!
//! A model implements [`LanguageModel`]. Its documents are cut into [`windows`], which a [`Batch`]
//! packs end to end, and its loss never holds all the logits.

mod batch;
mod packing;
mod placement;
mod progress;
mod sampling;
mod scoring;
mod trainer;

use burn::prelude::*;
use burn_kindling::{Ids, LossOptions, Segments, linear, linear_cross_entropy};

pub use self::batch::{Batch, HostBatch, LanguageStep, Window, training_step, windows};
pub use self::placement::{hide_several_devices, select_device};
pub use self::sampling::{Continuation, draw, temperature};
pub use self::scoring::Score;
pub use self::trainer::train;

/// A model that gives a row for each token, from which a linear head predicts the next token.
pub trait LanguageModel: Module + 'static {
    /// All that the model keeps of one sequence's tokens so far.
    type State;

    /// The head's weight, of shape `[width, vocabulary]`.
    fn head(&self) -> Tensor<2>;

    /// The rows of a packed batch, of shape `[tokens, width]`.
    fn forward(&self, tokens: &Ids, segments: &Segments) -> Tensor<2>;

    /// The state before any token.
    fn start(&self) -> Self::State;

    /// The rows of the next tokens of one sequence, which it takes into `state`.
    fn forward_after(&self, tokens: &Ids, state: &mut Self::State) -> Tensor<2>;

    /// The number of tokens that the model knows.
    fn vocabulary(&self) -> usize {
        self.head().dims()[1]
    }

    /// The logits of the token after each of these rows.
    fn logits(&self, rows: Tensor<2>) -> Tensor<2> {
        linear(rows, self.head(), None)
    }

    /// The mean cross-entropy of a batch's targets, in nats.
    fn loss(&self, batch: &Batch) -> Tensor<1> {
        let rows = self.forward(&batch.tokens, &batch.segments);
        linear_cross_entropy(rows, self.head(), batch.targets.clone(), LossOptions::new())
    }
}
