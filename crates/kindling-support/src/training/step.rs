//! The loss, and the steps that burn-train calls.

use burn::nn::loss::CrossEntropyLossConfig;
use burn::prelude::*;
use burn::train::{ClassificationOutput, InferenceStep, TrainOutput, TrainStep};

use super::loader::Share;
use crate::network::Network;

/// A network under a cross-entropy loss.
#[derive(Module, Debug)]
pub struct WithLoss<N> {
    pub network: N,
}

impl<N: Network> InferenceStep for WithLoss<N> {
    type Input = Share;
    type Output = ClassificationOutput;

    fn step(&self, Share { batch, .. }: Share) -> ClassificationOutput {
        let logits = self.network.forward(batch.sequences);
        let loss = CrossEntropyLossConfig::new()
            .with_smoothing(N::LABEL_SMOOTHING)
            .init(&logits.device())
            .forward(logits.clone(), batch.targets.clone());
        ClassificationOutput::new(loss, logits, batch.targets)
    }
}

impl<N: Network> TrainStep for WithLoss<N> {
    type Input = Share;
    type Output = ClassificationOutput;

    fn step(&self, share: Share) -> TrainOutput<ClassificationOutput> {
        let weight = share.weight;
        let output = InferenceStep::step(self, share);
        TrainOutput::new(self, (output.loss.clone() * weight).backward(), output)
    }
}
