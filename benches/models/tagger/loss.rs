//! The loss that Kindling's tagger and the stock one share.

use burn::nn::loss::CrossEntropyLossConfig;
use burn::prelude::*;

use super::super::recipe::RECIPE;

pub fn cross_entropy(logits: Tensor<2>, targets: &Tensor<1, Int>) -> Tensor<1> {
    CrossEntropyLossConfig::new()
        .with_smoothing(RECIPE.label_smoothing)
        .init(&logits.device())
        .forward(logits, targets.clone())
}
