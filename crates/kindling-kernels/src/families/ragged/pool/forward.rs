//! The forward pass of pooling. [`super::plan`] explains how the work is divided.

use cubecl::ir::ElemType;

use super::plan::Plan;
use super::results::Buffers;
use super::{chunks, narrow, ranges};
use crate::launch::{KernelError, Launcher, TensorHandle, check, scratch, stand_in};
use crate::primitives::pooling::Pooling;
use crate::primitives::segments::DeviceSegments;

/// Pools each segment of `x` to one row, so that `[rows, width]` becomes `[segments, width]`.
///
/// ```
/// # use kindling_kernels::ragged::{Pooling, pool, pool_backward};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let segments = device.segments(&[2, 1]);
/// let x = device.floats(&[3, 1], &[1.0, 3.0, 5.0]);
/// let means = pool(launcher, &x, &segments, Pooling::Mean)?;
/// assert_eq!(device.read(&means), [2.0, 5.0]);
///
/// // The rows of a segment share its gradient equally.
/// let grad = device.floats(&[2, 1], &[10.0, 20.0]);
/// let x_grad = pool_backward(launcher, &grad, None, &segments, Pooling::Mean)?;
/// assert_eq!(device.read(&x_grad), [5.0, 5.0, 20.0]);
/// # Ok(()) });
/// ```
pub fn pool(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: &DeviceSegments,
    pooling: Pooling,
) -> Result<TensorHandle, KernelError> {
    launch(launcher, x, segments, pooling, None).map(|(pooled, _)| pooled)
}

/// Finds each segment's maxima or minima, and the rows that they came from.
///
/// The rows are counted from the segment's start, and have the integer type `index`. An empty
/// segment has index -1.
///
/// ```
/// # use cubecl::prelude::*;
/// # use kindling_kernels::ragged::{Pooling, pool_backward, pool_with_indices};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let segments = device.segments(&[2, 1]);
/// let x = device.floats(&[3, 1], &[1.0, 3.0, 5.0]);
/// let index = i32::elem_type_native();
/// let (maxima, rows) = pool_with_indices(launcher, &x, &segments, Pooling::Max, index)?;
/// assert_eq!(device.read(&maxima), [3.0, 5.0]);
/// assert_eq!(device.read_ints(&rows), [1, 0]);
///
/// // Each segment's gradient goes to the row that won.
/// let grad = device.floats(&[2, 1], &[10.0, 20.0]);
/// let x_grad = pool_backward(launcher, &grad, Some(&rows), &segments, Pooling::Max)?;
/// assert_eq!(device.read(&x_grad), [0.0, 10.0, 20.0]);
/// # Ok(()) });
/// ```
pub fn pool_with_indices(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: &DeviceSegments,
    pooling: Pooling,
    index: ElemType,
) -> Result<(TensorHandle, TensorHandle), KernelError> {
    if !pooling.has_winner() {
        return Err(KernelError::Argument(format!(
            "{pooling:?} pooling has no indices"
        )));
    }
    check::index_type(index, segments.counts.longest().saturating_sub(1))?;
    let (pooled, indices) = launch(launcher, x, segments, pooling, Some(index))?;
    Ok((pooled, indices.expect("indices were asked for")))
}

fn launch(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: &DeviceSegments,
    pooling: Pooling,
    index: Option<ElemType>,
) -> Result<(TensorHandle, Option<TensorHandle>), KernelError> {
    check::float("x", x)?;
    let counts = segments.counts;
    let columns = counts.packed_width("x", x.shape())?;
    let allocate = |rows, dtype| scratch(launcher, &[rows, columns], dtype);
    let pooled = allocate(counts.segments(), x.dtype);
    let indices = index.map(|index| allocate(counts.segments(), index));
    if counts.segments() == 0 || columns == 0 {
        return Ok((pooled, indices));
    }

    let stand_in = stand_in(launcher, x, &[1, columns])?;
    let x = stand_in.as_ref().unwrap_or(x);
    let plan = Plan::new(launcher, x, &counts);
    let buffers = Buffers::new(launcher, &plan, pooling, &pooled, indices.as_ref());
    if plan.narrow {
        narrow::launch(launcher, x, segments, &buffers)?;
    } else {
        ranges::launch(launcher, &plan, x, segments, &buffers)?;
    }
    if plan.chunks > 0 {
        chunks::launch(launcher, &plan, x, segments, &buffers)?;
    }
    Ok((pooled, indices))
}
