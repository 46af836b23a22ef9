//! How well a model predicts a text.

use anyhow::{Result, ensure};
use burn::tensor::Device;

use super::progress::Progress;
use super::{HostBatch, LanguageModel, Window};
use crate::training::batch::plan;

/// The cross-entropy of some tokens.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    /// Its sum over the tokens.
    pub nats: f64,
    /// The number of tokens that were predicted.
    pub tokens: usize,
}

impl Score {
    /// Scores `model` on `windows`, in batches of about `batch_size` tokens.
    pub fn of(
        model: &impl LanguageModel,
        windows: &[Window],
        batch_size: usize,
        device: &Device,
    ) -> Result<Self> {
        let batches = plan(windows, batch_size, 0);
        let mut progress = Progress::new("scoring batch", 0, batches.len());
        let mut score = Self::default();
        for indices in batches {
            let windows = indices.iter().map(|&index| &windows[index]);
            let batch = HostBatch::of(windows).upload(model.vocabulary(), device)?;
            let (loss, tokens) = (model.loss(&batch), batch.tokens.len());
            score.nats += loss.clone().try_into_scalar::<f64>()? * tokens as f64;
            score.tokens += tokens;
            ensure!(score.nats.is_finite(), "the model's loss is {}", score.nats);
            progress.count(loss, tokens);
            if progress.is_due() {
                progress.report()?;
            }
        }
        Ok(score)
    }

    /// The exponential of the mean cross-entropy.
    pub fn perplexity(self) -> f64 {
        (self.nats / self.tokens as f64).exp()
    }
}
