//! A line on standard error every few seconds of a long job.

use std::mem;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use burn::tensor::Tensor;

const INTERVAL: Duration = Duration::from_secs(5);

/// Counts a job's batches. Their losses stay on the device until a line needs them, so that the
/// host can queue the next batch while the device works.
pub struct Progress {
    label: &'static str,
    done: usize,
    total: usize,
    /// Each batch since the last line: its mean loss, and its tokens.
    pending: Vec<(Tensor<1>, usize)>,
    since: Instant,
}

impl Progress {
    pub fn new(label: &'static str, done: usize, total: usize) -> Self {
        Self {
            label,
            done,
            total,
            pending: Vec::new(),
            since: Instant::now(),
        }
    }

    pub fn count(&mut self, loss: Tensor<1>, tokens: usize) {
        self.done += 1;
        self.pending.push((loss, tokens));
    }

    pub fn is_due(&self) -> bool {
        self.since.elapsed() >= INTERVAL
    }

    /// Describes the batches since the last line, and fails if their loss is not finite.
    pub fn report(&mut self) -> Result<()> {
        let Self {
            label, done, total, ..
        } = *self;
        let (losses, sizes): (Vec<_>, Vec<_>) = mem::take(&mut self.pending).into_iter().unzip();
        let (mut nats, mut tokens) = (0.0, 0.0);
        for (loss, &size) in losses.into_iter().zip(&sizes) {
            nats += loss.try_into_scalar::<f64>()? * size as f64;
            tokens += size as f64;
        }
        ensure!(nats.is_finite(), "the loss is {nats} by {label} {done}");
        let seconds = mem::replace(&mut self.since, Instant::now())
            .elapsed()
            .as_secs_f64();
        let left = seconds / sizes.len() as f64 * (total - done) as f64;
        eprintln!(
            "{label} {done}/{total}: loss {:.4}, {:.0} tokens/s, {left:.0} s left",
            nats / tokens,
            tokens / seconds
        );
        Ok(())
    }
}
