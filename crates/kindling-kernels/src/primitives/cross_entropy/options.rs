//! The settings of a cross-entropy loss.

use serde::{Deserialize, Serialize};

use crate::launch::KernelError;

/// What becomes of the rows' losses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum LossReduction {
    /// Their mean over the rows that count, as `[1]`. It is 0 if no row counts.
    #[default]
    Mean,
    /// Their sum, as `[1]`.
    Sum,
    /// They are returned as they are, as `[rows]`. A row that does not count has 0.
    None,
}

/// The settings of a cross-entropy loss.
///
/// ```
/// # use kindling_kernels::cross_entropy::{LossOptions, LossReduction};
/// let options = LossOptions::new().with_smoothing(0.1);
/// assert_eq!((options.smoothing(), options.reduction()), (0.1, LossReduction::Mean));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LossOptions {
    smoothing: f64,
    reduction: LossReduction,
}

impl LossOptions {
    /// The mean over the rows that count, with no smoothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes this share of the probability from the target, and spreads it evenly over all the
    /// classes, the target included. It must be from 0 to 1.
    pub fn with_smoothing(self, smoothing: f64) -> Self {
        Self { smoothing, ..self }
    }

    /// Asks for the mean, the sum, or a loss for each row.
    pub fn with_reduction(self, reduction: LossReduction) -> Self {
        Self { reduction, ..self }
    }

    /// The share that [`Self::with_smoothing`] set.
    pub fn smoothing(&self) -> f64 {
        self.smoothing
    }

    /// The reduction that [`Self::with_reduction`] set.
    pub fn reduction(&self) -> LossReduction {
        self.reduction
    }

    #[doc(hidden)]
    pub fn check(&self) -> Result<(), KernelError> {
        if (0.0..=1.0).contains(&self.smoothing) {
            return Ok(());
        }
        let message = format!("`smoothing` must be from 0 to 1, not {}", self.smoothing);
        Err(KernelError::Argument(message))
    }

    /// The length of the loss of this many rows.
    #[doc(hidden)]
    pub fn output_len(&self, rows: usize) -> usize {
        match self.reduction {
            LossReduction::None => rows,
            _ => 1,
        }
    }
}
