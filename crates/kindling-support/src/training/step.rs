//! The loss, and the steps that burn-train calls.

use burn::nn::loss::CrossEntropyLossConfig;
use burn::prelude::*;
use burn::train::{ClassificationOutput, InferenceStep, TrainOutput, TrainStep};

use super::Network;
use super::loader::Share;

/// A network under a cross-entropy loss.
#[derive(Module, Debug)]
pub struct WithLoss<N> {
    pub network: N,
}

impl<N: Network> InferenceStep for WithLoss<N> {
    type Input = Share<N>;
    type Output = ClassificationOutput;

    fn step(
        &self,
        Share {
            batch, last_class, ..
        }: Share<N>,
    ) -> ClassificationOutput {
        let logits = self.network.forward(batch.sequences);
        let [_, classes] = logits.dims();
        let mut targets = batch.targets.clone();
        if last_class >= classes {
            // A label that training never saw has no logit. It costs what the least likely does.
            let unknown = targets.clone().greater_equal_scalar(classes as i32);
            targets = targets.mask_where(unknown, logits.clone().argmin(1).squeeze_dim(1));
        }
        let loss = CrossEntropyLossConfig::new()
            .with_smoothing(N::LABEL_SMOOTHING)
            .init(&logits.device())
            .forward(logits.clone(), targets);
        ClassificationOutput::new(loss, logits, batch.targets)
    }
}

impl<N: Network> TrainStep for WithLoss<N> {
    type Input = Share<N>;
    type Output = ClassificationOutput;

    fn step(&self, share: Share<N>) -> TrainOutput<ClassificationOutput> {
        let weight = share.weight;
        let output = InferenceStep::step(self, share);
        TrainOutput::new(self, (output.loss.clone() * weight).backward(), output)
    }
}

#[cfg(test)]
mod tests {
    use burn::module::Param;

    use super::*;
    use crate::training::Batch;
    use crate::training::network::Constant;

    #[test]
    fn an_unknown_label_costs_what_the_least_likely_class_does() {
        let device = Device::flex();
        let logits = Tensor::from_data([[0.5, 0.125, 0.375], [0.5, 0.125, 0.375]], &device).log();
        let logits = Param::from_tensor(logits);
        let network = Constant { logits };
        let batch = Batch {
            sequences: (),
            targets: Tensor::from_data([0, 3], &device),
        };
        let share = Share {
            batch,
            last_class: 3,
            weight: 1.0,
        };
        let loss: f32 = InferenceStep::step(&WithLoss { network }, share)
            .loss
            .into_scalar();
        assert!((loss - 4f32.ln()).abs() < 1e-6, "{loss}");
    }
}
