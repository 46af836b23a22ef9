//! Giving a parameter new values, and leaving its part in autodiff as it was.

use burn::module::ParamId;
use burn::tensor::{GradientCheckpointingStrategy, Tensor};

/// All that autodiff knows of a parameter.
pub(crate) struct Tracking {
    /// None without autodiff.
    checkpointing: Option<GradientCheckpointingStrategy>,
    requires_grad: bool,
    is_distributed: bool,
}

impl Tracking {
    pub fn of<const D: usize>(parameter: &Tensor<D>) -> Self {
        Self {
            checkpointing: parameter.gradient_checkpointing_strategy(),
            requires_grad: parameter.is_require_grad(),
            is_distributed: parameter.is_distributed(),
        }
    }

    /// Makes `values`, which have no autodiff, the parameter `id`.
    pub fn apply<const D: usize>(self, values: Tensor<D>, id: ParamId) -> Tensor<D> {
        let Some(strategy) = self.checkpointing else {
            return values;
        };
        let values = values
            .autodiff()
            .with_gradient_checkpointing_strategy(strategy);
        let values = values.set_require_grad(self.requires_grad);
        match self.is_distributed {
            true => values.set_distributed(id),
            false => values,
        }
    }
}
