use burn::module::{Content, DisplaySettings, Module, ModuleDisplay};
use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use crate::{BinaryOp, pairwise, pairwise_scalar};

/// Configuration of a [`PairwiseMerge`] layer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PairwiseMergeConfig {
    /// The op between the two inputs.
    pub pairwise: BinaryOp,
    /// An op between that result and `scalar`.
    pub then: Option<BinaryOp>,
    /// The second operand of `then`.
    #[serde(with = "kindling_kernels::any_float")]
    pub scalar: f64,
}

super::impl_config!(PairwiseMergeConfig);

impl PairwiseMergeConfig {
    /// With no second op, and a scalar of 0.
    pub fn new(pairwise: BinaryOp) -> Self {
        Self {
            pairwise,
            then: None,
            scalar: 0.0,
        }
    }

    /// Sets [`Self::then`].
    pub fn with_then(self, then: Option<BinaryOp>) -> Self {
        Self { then, ..self }
    }

    /// Sets [`Self::scalar`].
    pub fn with_scalar(self, scalar: f64) -> Self {
        Self { scalar, ..self }
    }

    /// Builds the layer.
    pub fn init(&self) -> PairwiseMerge {
        PairwiseMerge {
            pairwise: self.pairwise,
            then: self.then,
            scalar: self.scalar,
        }
    }
}

/// Merges two tensors in one kernel: [`pairwise_scalar`] as a layer, with its ops from a config.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct PairwiseMerge {
    #[module(skip)]
    pairwise: BinaryOp,
    #[module(skip)]
    then: Option<BinaryOp>,
    scalar: f64,
}

impl PairwiseMerge {
    /// Merges `x` and `y`, which broadcast against each other.
    #[track_caller]
    pub fn forward<const D: usize>(&self, x: Tensor<D>, y: Tensor<D>) -> Tensor<D> {
        match self.then {
            Some(then) => pairwise_scalar(x, y, self.pairwise, then, self.scalar),
            None => pairwise(x, y, self.pairwise),
        }
    }
}

impl ModuleDisplay for PairwiseMerge {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        super::on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let content = content.add_debug_attribute("pairwise", &self.pairwise);
        match self.then {
            Some(then) => content
                .add_debug_attribute("then", &then)
                .add("scalar", &self.scalar),
            None => content,
        }
        .optional()
    }
}
