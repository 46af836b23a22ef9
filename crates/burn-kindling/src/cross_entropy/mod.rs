//! The cross-entropy loss of logits.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
pub(crate) mod stock;

use burn::backend::Dispatch;
use burn::tensor::{Device, Int, Tensor};
use kindling_kernels::cross_entropy::{LossOptions, MOST_CLASSES, STATS};

use crate::check::types::accumulator;
use crate::check::{other_result, per_row, require, runs_kernels};
use backend::CrossEntropyOps;

const OP: &str = "cross_entropy";

/// Computes the cross-entropy loss of `[rows, classes]` logits, given each row's target class.
///
/// By default the result is the mean over the rows that count, as `[1]`. [`LossOptions`] can ask
/// for their sum, for a loss for each row, and for label smoothing. The loss is f32 for f16 and
/// bf16 logits.
///
/// - A row whose target is negative does not count. Its logits are not used, and their gradient is
///   0. If no row counts, the loss is 0.
/// - A target past the classes makes the loss NaN, and the gradient of its row too.
/// - A logit of negative infinity rules its class out.
///
/// The forward pass reads the logits once, and no probabilities are stored. The backward pass
/// writes the gradient over the logits, if nothing else holds them.
///
/// # Panics
///
/// Panics if there is not one target for each row, on the device of the logits, if the smoothing is
/// not from 0 to 1, or if there are 2^31 classes or more.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// use burn_kindling::{LossOptions, cross_entropy};
///
/// # let device = Device::flex();
/// let logits = Tensor::<2>::from_floats([[0.0, 0.0, 0.0, 0.0], [9.0, 1.0, 1.0, 1.0]], &device);
/// // The second row does not count, and the first gives its target a probability of a quarter.
/// let loss = cross_entropy(logits, Tensor::from_ints([2, -1], &device), LossOptions::new());
/// assert!((loss.into_scalar::<f32>() - 4f32.ln()).abs() < 1e-6);
/// ```
#[track_caller]
pub fn cross_entropy(
    logits: Tensor<2>,
    targets: Tensor<1, Int>,
    options: LossOptions,
) -> Tensor<1> {
    let ([rows, classes], device) = (logits.dims(), logits.device());
    require(OP, options.check());
    check_targets(OP, &targets, rows, &device);
    assert!(
        classes <= MOST_CLASSES,
        "{OP}: `logits` has {classes} classes, which is more than the limit of {MOST_CLASSES}"
    );
    if !runs_kernels(OP, &logits, 0) {
        return stock::cross_entropy(OP, logits, targets, options);
    }
    other_result(OP, &device, accumulator(logits.dtype()), &[rows, STATS]);
    if logits.is_tracked() {
        other_result(OP, &device, logits.dtype(), &[rows, classes]);
    }
    let (logits, targets) = (logits.into_dispatch(), targets.into_dispatch());
    Tensor::from_dispatch(Dispatch::cross_entropy(logits, targets, options))
}

#[track_caller]
pub(crate) fn check_targets(op: &str, targets: &Tensor<1, Int>, rows: usize, device: &Device) {
    per_row(op, "targets", targets, rows, device);
}
