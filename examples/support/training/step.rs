//! The loss, and the steps that burn-train calls.

use burn::nn::loss::CrossEntropyLossConfig;
use burn::prelude::*;
use burn::train::{ClassificationOutput, InferenceStep, TrainOutput, TrainStep};

use crate::batch::Batch;
use crate::network::Network;

/// A network under a cross-entropy loss.
#[derive(Module, Debug)]
pub struct WithLoss<N> {
    pub network: N,
}

impl<N: Network> InferenceStep for WithLoss<N> {
    type Input = Batch;
    type Output = ClassificationOutput;

    fn step(&self, batch: Batch) -> ClassificationOutput {
        let logits = self.network.forward(batch.sequences);
        let loss = CrossEntropyLossConfig::new()
            .with_smoothing(N::LABEL_SMOOTHING)
            .init(&logits.device())
            .forward(logits.clone(), batch.targets.clone());
        ClassificationOutput::new(loss, logits, batch.targets)
    }
}

impl<N: Network> TrainStep for WithLoss<N> {
    type Input = Batch;
    type Output = ClassificationOutput;

    fn step(&self, batch: Batch) -> TrainOutput<ClassificationOutput> {
        let output = InferenceStep::step(self, batch);
        TrainOutput::new(self, output.loss.backward(), output)
    }
}
