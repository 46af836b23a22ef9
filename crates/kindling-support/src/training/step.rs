//! The loss, and the steps that burn-train calls.

use burn::prelude::*;
use burn::train::{InferenceStep, TrainOutput, TrainStep};
use burn_kindling::{LossOptions, cross_entropy};

use super::Network;
use super::loader::Share;
use super::scores::Scores;

/// A network under a cross-entropy loss.
#[derive(Module, Debug)]
pub struct WithLoss<N> {
    pub network: N,
}

/// The mean loss of `N` over the `targets` that are not negative.
pub fn loss<N: Network>(logits: Tensor<2>, targets: Tensor<1, Int>) -> Tensor<1> {
    let smoothing = N::LABEL_SMOOTHING.map_or(0.0, f64::from);
    cross_entropy(
        logits,
        targets,
        LossOptions::new().with_smoothing(smoothing),
    )
}

impl<N: Network> InferenceStep for WithLoss<N> {
    type Input = Share<N>;
    type Output = Scores;

    fn step(
        &self,
        Share {
            batch, last_class, ..
        }: Share<N>,
    ) -> Scores {
        let logits = self.network.forward(batch.sequences);
        let [_, classes] = logits.dims();
        let mut targets = batch.targets.clone();
        if last_class >= classes {
            // A label that training never saw has no logit. It costs what the least likely does.
            let unknown = targets.clone().greater_equal_scalar(classes as i32);
            targets = targets.mask_where(unknown, logits.clone().argmin(1).squeeze_dim(1));
        }
        Scores::new(loss::<N>(logits.clone(), targets), logits, batch.targets)
    }
}

impl<N: Network> TrainStep for WithLoss<N> {
    type Input = Share<N>;
    type Output = Scores;

    fn step(&self, Share { batch, weight, .. }: Share<N>) -> TrainOutput<Scores> {
        let logits = self.network.forward(batch.sequences);
        let loss = loss::<N>(logits.clone(), batch.targets.clone());
        let scores = Scores::new(loss.clone(), logits, batch.targets);
        TrainOutput::new(self, (loss * weight).backward(), scores)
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
