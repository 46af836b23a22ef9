//! Kindling's tagger, through captured steps.

use std::rc::Rc;

use anyhow::{Result, ensure};
use burn::prelude::*;
use burn_kindling::CaptureStatus;
use kindling_bench::launches::client_of;
use kindling_support::training::{Capacity, PackedBatch, PackedStep};
use tagger::TextModel;

use super::super::recipe::RECIPE;
use super::super::trainer::Trainer;
use super::super::version::our_optimizer;

/// Its batches are on the host, so each step includes their upload.
pub struct Captured {
    step: PackedStep<TextModel>,
    batches: Rc<[PackedBatch]>,
    next_batch: usize,
    /// Flex and the CPU runtime have none, and serve only to check the benchmark.
    has_graphs: bool,
}

impl Captured {
    pub fn new(
        model: TextModel,
        capacity: Capacity,
        batches: Rc<[PackedBatch]>,
        next_batch: usize,
    ) -> Result<Self> {
        let has_graphs = client_of(&model.devices()[0]).is_ok_and(|client| client.name() != "cpu");
        let optimizer = our_optimizer(&model);
        let step = capacity.step(model, optimizer)?;
        Ok(Self {
            step,
            batches,
            next_batch,
            has_graphs,
        })
    }
}

impl Trainer for Captured {
    fn step(&mut self) -> Tensor<1> {
        let batch = &self.batches[self.next_batch % self.batches.len()];
        self.next_batch += 1;
        let outputs = batch.run(&mut self.step, RECIPE.learning_rate);
        outputs.expect("the capacity is that of these batches").0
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
