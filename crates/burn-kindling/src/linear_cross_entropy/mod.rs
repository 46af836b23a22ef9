//! A linear layer and its cross-entropy loss, as one op.

mod backend;
#[cfg(feature = "_cube")]
mod cube;
mod stock;

use burn::backend::Dispatch;
use burn::tensor::{Int, Tensor};
use kindling_kernels::cross_entropy::{LossOptions, MOST_CLASSES, STATS};

use crate::check::types::accumulator;
use crate::check::{other_result, parameter, require, runs_kernels};
use crate::cross_entropy::check_targets;
use crate::matmul_precision;
use backend::{LinearLossOps, Settings};

const OP: &str = "linear_cross_entropy";

/// Computes `cross_entropy(linear(x, weight, None), targets, options)` without holding all the
/// logits.
///
/// `x` is `[rows, width]`, and `weight` is `[width, classes]`. The weight may be the transpose of an
/// embedding table, and may be f32 beside f16 or bf16 `x`. The loss follows the rules of
/// [`cross_entropy`](crate::cross_entropy()).
///
/// The logits are made for a chunk of rows at a time. For a mean or a sum under autodiff, the
/// forward pass also works out the gradients, so that no chunk is made twice. So evaluate a model
/// without autodiff.
///
/// # Panics
///
/// Panics if a shape, type or device does not match, if the smoothing is not from 0 to 1, or if
/// there are 2^31 classes or more.
///
/// # Examples
///
/// ```
/// # use burn::tensor::{Device, Tensor};
/// use burn_kindling::{LossOptions, linear_cross_entropy};
///
/// # let device = Device::flex();
/// let x = Tensor::<2>::from_floats([[1.0, 2.0]], &device);
/// let weight = Tensor::from_floats([[2.0, 0.0], [0.0, 1.0]], &device);
/// // Both logits are 2, so the target has a probability of a half.
/// let loss = linear_cross_entropy(x, weight, Tensor::from_ints([1], &device), LossOptions::new());
/// assert!((loss.into_scalar::<f32>() - 2f32.ln()).abs() < 1e-6);
/// ```
#[track_caller]
pub fn linear_cross_entropy(
    x: Tensor<2>,
    weight: Tensor<2>,
    targets: Tensor<1, Int>,
    options: LossOptions,
) -> Tensor<1> {
    let ([rows, width], [_, classes], device) = (x.dims(), weight.dims(), x.device());
    require(OP, options.check());
    parameter(OP, "weight", &weight, &x, &[width, classes]);
    check_targets(OP, &targets, rows, &device);
    assert!(
        classes <= MOST_CLASSES,
        "{OP}: `weight` has {classes} classes, which is more than the limit of {MOST_CLASSES}"
    );
    if !runs_kernels(OP, &x, 0) {
        return stock::linear_cross_entropy(OP, x, weight, targets, options);
    }
    // Either factor may be a view that takes no memory until it is copied or differentiated.
    let wide = accumulator(x.dtype());
    other_result(OP, &device, x.dtype(), &[rows, width]);
    other_result(OP, &device, wide, &[width, classes]);
    other_result(OP, &device, wide, &[rows, STATS]);
    let settings = Settings {
        options,
        precision: matmul_precision(),
    };
    let (x, weight, targets) = (
        x.into_dispatch(),
        weight.into_dispatch(),
        targets.into_dispatch(),
    );
    Tensor::from_dispatch(Dispatch::linear_cross_entropy(x, weight, targets, settings))
}
