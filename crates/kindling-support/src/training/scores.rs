//! What a step gives burn-train's metrics.

use burn::backend::ExecutionError;
use burn::prelude::*;
use burn::tensor::DType;
use burn::train::metric::{AccuracyInput, Adaptor, ItemLazy, LossInput};

/// A step's loss, and what it predicted.
pub struct Scores {
    pub loss: Tensor<1>,
    /// Rows past the last target are spare.
    logits: Tensor<2>,
    targets: Tensor<1, Int>,
}

impl Scores {
    pub fn new(loss: Tensor<1>, logits: Tensor<2>, targets: Tensor<1, Int>) -> Self {
        Self {
            loss: loss.inner(),
            logits: logits.inner(),
            targets: targets.inner(),
        }
    }
}

/// burn-train calls this on the metrics' own thread. They are then worked out on the host, so that
/// Burn has no reductions to compile and tune for them.
impl ItemLazy for Scores {
    fn sync(self) -> Result<Self, ExecutionError> {
        let (host, [rows]) = (Device::flex(), self.targets.dims());
        let logits = Tensor::from_data(self.logits.try_into_data()?, (&host, DType::F32));
        Ok(Self {
            loss: Tensor::from_data(self.loss.try_into_data()?, &host),
            logits: logits.narrow(0, 0, rows),
            targets: Tensor::from_data(self.targets.try_into_data()?, &host),
        })
    }
}

impl Adaptor<AccuracyInput> for Scores {
    fn adapt(&self) -> AccuracyInput {
        AccuracyInput::new(self.logits.clone(), self.targets.clone())
    }
}

impl Adaptor<LossInput> for Scores {
    fn adapt(&self) -> LossInput {
        LossInput::new(self.loss.clone())
    }
}
