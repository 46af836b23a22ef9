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
/// An element of -inf gets a weight of 0, even if its whole column is -inf. A NaN or +inf makes
/// that column of its segment NaN.
///
/// ```
/// # use kindling_kernels::ragged::{softmax, softmax_backward};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let segments = device.segments(&[2, 1]);
/// let x = device.floats(&[3, 1], &[4.0, 4.0, 9.0]);
/// let weights = softmax(launcher, &x, &segments)?;
/// assert_eq!(device.read(&weights), [0.5, 0.5, 1.0]);
///
/// // The backward pass takes the forward pass's input, not its result.
/// let grad = device.floats(&[3, 1], &[1.0, 0.0, 7.0]);
/// let x_grad = softmax_backward(launcher, &x, &grad, &segments)?;
/// assert_eq!(device.read(&x_grad), [0.25, -0.25, 0.0]);
/// # Ok(()) });
/// ```
pub fn softmax(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: &DeviceSegments,
) -> Result<TensorHandle, KernelError> {
    launch(launcher, x, None, segments)
}

/// The gradient of [`softmax()`] with respect to `x`, given the gradient of its result.
///
/// An element whose weight is 0 passes no gradient on, not even an infinite or NaN one. The example
/// of [`softmax()`] shows both passes.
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
