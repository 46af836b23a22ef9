//! The cross-entropy of logits that are all in memory. Forward reads them once, and backward reads
//! them once more and writes their gradient, over them where it can.

use crate::launch::{KernelError, Launcher, TensorHandle, check};
pub use crate::primitives::cross_entropy::{LossOptions, LossReduction, MOST_CLASSES, STATS};
use crate::primitives::cross_entropy::{logits_grad, new_stats, reduce, row_stats};

/// What the forward pass leaves for the backward. Both are of the loss's type.
#[derive(Clone, Debug)]
pub struct Kept {
    /// `[rows, STATS]`.
    pub stats: TensorHandle,
    /// `[1]`.
    pub factor: TensorHandle,
}

/// The loss of `[rows, classes]` logits against `[rows]` targets. It is f32 for half logits.
pub fn forward(
    launcher: &Launcher,
    logits: &TensorHandle,
    targets: &TensorHandle,
    options: &LossOptions,
) -> Result<(TensorHandle, Kept), KernelError> {
    let rows = logits.shape().first().copied().unwrap_or(0);
    check::shape("targets", targets, &[rows])?;
    let stats = new_stats(launcher, rows, logits.dtype);
    row_stats(launcher, logits, targets, 0, &stats, options)?;
    let (loss, factor) = reduce(launcher, &stats, targets, options)?;
    Ok((loss, Kept { stats, factor }))
}

/// The gradient of the logits, given that of the loss.
pub fn backward(
    launcher: &Launcher,
    logits: TensorHandle,
    targets: &TensorHandle,
    kept: &Kept,
    grad: &TensorHandle,
    options: &LossOptions,
) -> Result<TensorHandle, KernelError> {
    let Kept { stats, factor } = kept;
    logits_grad(
        launcher,
        logits,
        targets,
        0,
        stats,
        Some(factor),
        Some(grad),
        options,
    )
}
