//! Softmax down each column of each segment. [`plan`] explains how the work is divided,
//! and [`column`] how it is for a single column.
//!
//! The backward pass is the same walk with one more total. It takes `x` and computes the weights
//! again, which moves no more bytes than reading them would, and keeps a half's rounding of them
//! out of the gradient.

use self::pass::Pass;
use self::plan::Plan;
use crate::families::ragged::policy::softmax::BACKWARD_WIDTH;
use crate::launch::{KernelError, Launcher, Output, TensorHandle, accumulator, check, scratch};
use crate::primitives::segments::DeviceSegments;

mod chunks;
mod column;
mod pass;
mod plan;
mod ranges;
mod tile;

/// The softmax of each column of `x` within each segment.
///
/// An element of -inf gives 0, even if all are. NaN or +inf makes its segment's column NaN.
///
/// ```
/// # use kindling_kernels::{KernelError, Launcher, TensorHandle};
/// # use kindling_kernels::ragged::{DeviceSegments, softmax};
/// /// With lengths `[2, 1]`, turns `[[4], [4], [9]]` into `[[0.5], [0.5], [1]]`.
/// fn attention_weights(
///     launcher: &Launcher,
///     scores: &TensorHandle,
///     segments: &DeviceSegments,
/// ) -> Result<TensorHandle, KernelError> {
///     softmax(launcher, scores, segments)
/// }
/// ```
pub fn softmax(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: &DeviceSegments,
) -> Result<TensorHandle, KernelError> {
    launch(launcher, x, None, segments)
}

/// The gradient of [`softmax`] with respect to `x`, given that of its result. An element whose
/// weight is 0 passes no gradient on, not even an infinite or NaN one.
///
/// ```
/// # use kindling_kernels::{KernelError, Launcher, TensorHandle};
/// # use kindling_kernels::ragged::{DeviceSegments, softmax, softmax_backward};
/// fn both_passes(
///     launcher: &Launcher,
///     x: &TensorHandle,
///     grad: &TensorHandle,
///     segments: &DeviceSegments,
/// ) -> Result<[TensorHandle; 2], KernelError> {
///     let weights = softmax(launcher, x, segments)?;
///     // It takes the forward pass's input, not its result.
///     Ok([weights, softmax_backward(launcher, x, grad, segments)?])
/// }
/// ```
pub fn softmax_backward(
    launcher: &Launcher,
    x: &TensorHandle,
    grad: &TensorHandle,
    segments: &DeviceSegments,
) -> Result<TensorHandle, KernelError> {
    check::like("grad", grad, x)?;
    launch(launcher, x, Some(grad), segments)
}

fn launch(
    launcher: &Launcher,
    x: &TensorHandle,
    grad: Option<&TensorHandle>,
    segments: &DeviceSegments,
) -> Result<TensorHandle, KernelError> {
    check::float("x", x)?;
    let columns = segments.counts.packed_width("x", x.shape())?;
    if segments.counts.rows() > 0 && column::suits(launcher, x, &segments.counts) {
        return column::launch(launcher, x, grad, segments);
    }
    let width = launcher.vector_width_dividing(x.dtype, columns);
    let width = grad.map_or(width, |_| width.min(BACKWARD_WIDTH));
    let out = Output::row_major(launcher, x.shape(), x.dtype, width);
    if out.is_empty() {
        return Ok(out.finish());
    }

    let plan = Plan::new(launcher, x, width, &segments.counts, grad.is_some());
    let entries = [plan.chunks.max(1), plan.shape.totals(), columns];
    let pass = Pass {
        launcher,
        workspace: plan
            .shape
            .has_long
            .then(|| scratch(launcher, &entries, accumulator(x.dtype))),
        plan,
        x,
        grad,
        segments,
    };
    if pass.plan.chunks > 0 {
        ranges::total_chunks(&pass)?;
        chunks::merge(&pass)?;
    }
    ranges::normalize(&pass, &out)?;
    Ok(out.finish())
}
