//! Kindling's steps, recorded once and then replayed.

use anyhow::{Result, ensure};
use burn::prelude::*;
use burn_kindling::{CaptureStatus, StepInputs, StepOutput, TrainingStep};
use kindling_bench::launches::client_of;

use super::trainer::Trainer;

/// Runs a step on the batch of a number, and gives its loss.
type Run<S> = Box<dyn FnMut(&mut S, usize) -> Result<Tensor<1>>>;

/// Each step includes the refilling of its inputs.
pub struct Captured<M, I, O> {
    step: TrainingStep<M, I, O>,
    run: Run<TrainingStep<M, I, O>>,
    next_batch: usize,
    /// Flex and the CPU runtime have none, and serve only to check the benchmark.
    has_graphs: bool,
}

impl<M: Module + 'static, I: StepInputs + 'static, O: StepOutput + 'static> Captured<M, I, O> {
    /// `run` is given ever larger numbers, from `next_batch` on.
    pub fn boxed(
        step: TrainingStep<M, I, O>,
        next_batch: usize,
        device: &Device,
        run: impl FnMut(&mut TrainingStep<M, I, O>, usize) -> Result<Tensor<1>> + 'static,
    ) -> Box<dyn Trainer> {
        Box::new(Self {
            step,
            run: Box::new(run),
            next_batch,
            has_graphs: client_of(device).is_ok_and(|client| client.name() != "cpu"),
        })
    }
}

impl<M: Module, I: StepInputs, O: StepOutput> Trainer for Captured<M, I, O> {
    fn step(&mut self) -> Tensor<1> {
        let loss = (self.run)(&mut self.step, self.next_batch);
        self.next_batch += 1;
        loss.expect("the inputs have room for every batch")
    }

    fn check(&self) -> Result<()> {
        let status = self.step.status();
        ensure!(
            *status == CaptureStatus::Captured || !self.has_graphs,
            "it ran {status}"
        );
        Ok(())
    }
}
