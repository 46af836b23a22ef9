//! Softmax down each column of each segment. [`plan`] explains how the work is divided,
//! and [`column`] how it is for a single column.
//!
//! The backward pass is the same walk with one more total. It takes `x` and computes the weights
//! again, which moves no more bytes than reading them would, and keeps a half's rounding of them
//! out of the gradient.

pub use self::form::SoftmaxForm;
use self::pass::Pass;
use self::plan::Plan;
use crate::families::ragged::policy::softmax::BACKWARD_WIDTH;
use crate::launch::{
    KernelError, Launcher, Output, TensorHandle, accumulator, check, scratch, stand_in,
};
use crate::primitives::segments::DeviceSegments;

mod chunks;
mod column;
mod form;
mod pass;
mod plan;
mod ranges;
mod tile;
mod writer;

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
    softmax_form(launcher, x, segments, SoftmaxForm::Weights)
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
    softmax_form_backward(launcher, x, grad, segments, SoftmaxForm::Weights)
}

/// As [`softmax()`], in any form.
pub fn softmax_form(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: &DeviceSegments,
    form: SoftmaxForm,
) -> Result<TensorHandle, KernelError> {
    launch(launcher, x, None, segments, form)
}

/// The gradient of [`softmax_form`].
pub fn softmax_form_backward(
    launcher: &Launcher,
    x: &TensorHandle,
    grad: &TensorHandle,
    segments: &DeviceSegments,
    form: SoftmaxForm,
) -> Result<TensorHandle, KernelError> {
    check::dtype("grad", grad, x.dtype)?;
    let columns = segments.counts.packed_width("x", x.shape())?;
    check::shape("grad", grad, &[form.rows(&segments.counts), columns])?;
    launch(launcher, x, Some(grad), segments, form)
}

fn launch(
    launcher: &Launcher,
    x: &TensorHandle,
    incoming: Option<&TensorHandle>,
    segments: &DeviceSegments,
    form: SoftmaxForm,
) -> Result<TensorHandle, KernelError> {
    check::float("x", x)?;
    let (counts, pools) = (&segments.counts, form == SoftmaxForm::LogSum);
    let columns = counts.packed_width("x", x.shape())?;
    let is_by_rows = !pools || (incoming.is_some() && !counts.has_empty());
    if is_by_rows && column::suits(launcher, x, counts) {
        return column::launch(launcher, x, incoming, segments, form);
    }
    let (grad, segment_grad) = (incoming.filter(|_| !pools), incoming.filter(|_| pools));
    let width = launcher.vector_width_dividing(x.dtype, columns);
    let width = grad.map_or(width, |_| width.min(BACKWARD_WIDTH));
    let shape = [
        incoming.map_or(form.rows(counts), |_| counts.rows()),
        columns,
    ];
    check::elements(&shape)?;
    let out = Output::row_major(launcher, &shape, x.dtype, width);
    if out.is_empty() {
        return Ok(out.finish());
    }

    let stand_in = stand_in(launcher, x, &[1, columns])?;
    let x = stand_in.as_ref().unwrap_or(x);
    let plan = Plan::new(launcher, x, width, counts, form, incoming.is_some());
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
        segment_grad,
        segments,
    };
    if pass.plan.chunks > 0 {
        ranges::total_chunks(&pass)?;
        chunks::merge(&pass)?;
    }
    if pools && incoming.is_none() {
        ranges::log_sums(&pass, &out)?;
    } else {
        ranges::normalize(&pass, &out)?;
    }
    Ok(out.finish())
}
