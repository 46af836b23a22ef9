//! Gradient checkpointing for single ops, whatever the strategy of the model around them.
//!
//! A matmul keeps its input for its weight's gradient. Where that input is a norm or an activation
//! of tensors which are kept anyway, computing it again takes a few percent of a block's time, and
//! saves a third of its memory.

use burn::tensor::{GradientCheckpointingStrategy, Tensor};

/// The strategy that an op's tensors leave and come back to. It is `None` without autodiff.
///
/// A result must stay within its layer: a second backward pass could not compute it again.
pub(super) struct Checkpointing(Option<GradientCheckpointingStrategy>);

impl Checkpointing {
    /// For an op whose first input is `x`.
    pub fn around<const D: usize>(x: &Tensor<D>) -> Self {
        Self(x.gradient_checkpointing_strategy())
    }

    pub fn enter<const D: usize>(&self, input: Tensor<D>) -> Tensor<D> {
        under(
            self.0.map(|_| GradientCheckpointingStrategy::Balanced),
            input,
        )
    }

    pub fn leave<const D: usize>(&self, result: Tensor<D>) -> Tensor<D> {
        under(self.0, result)
    }
}

fn under<const D: usize>(
    strategy: Option<GradientCheckpointingStrategy>,
    tensor: Tensor<D>,
) -> Tensor<D> {
    match strategy {
        Some(strategy) if tensor.is_autodiff() => {
            tensor.with_gradient_checkpointing_strategy(strategy)
        }
        _ => tensor,
    }
}
