//! The forward pass of pooling. [`super::plan`] explains how the work is divided.

use cubecl::ir::ElemType;

use super::plan::Plan;
use super::results::Buffers;
use super::{chunks, narrow, ranges};
use crate::launch::{KernelError, Launcher, TensorHandle, check, scratch, stand_in};
use crate::primitives::pooling::Pooling;
use crate::primitives::segments::DeviceSegments;

/// Pools each segment of `x` to one row.
///
/// ```
/// # use kindling_kernels::{KernelError, Launcher, TensorHandle};
/// # use kindling_kernels::ragged::{DeviceSegments, Pooling, pool};
/// /// With lengths `[2, 1]`, turns `[[1], [3], [5]]` into `[[2], [5]]`.
/// fn means(
///     launcher: &Launcher,
///     x: &TensorHandle,
///     segments: &DeviceSegments,
/// ) -> Result<TensorHandle, KernelError> {
///     pool(launcher, x, segments, Pooling::Mean)
/// }
/// ```
pub fn pool(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: &DeviceSegments,
    pooling: Pooling,
) -> Result<TensorHandle, KernelError> {
    launch(launcher, x, segments, pooling, None).map(|(pooled, _)| pooled)
}

/// Each segment's maxima or minima, and their rows counted from the segment's start, as `index` values.
/// An empty segment has index -1.
///
/// ```
/// # use cubecl::prelude::*;
/// # use kindling_kernels::{KernelError, Launcher, TensorHandle};
/// # use kindling_kernels::ragged::{DeviceSegments, Pooling, pool_with_indices};
/// /// With lengths `[2, 1]`, turns `[[1], [3], [5]]` into `[[3], [5]]` and `[[1], [0]]`.
/// fn maxima(
///     launcher: &Launcher,
///     x: &TensorHandle,
///     segments: &DeviceSegments,
/// ) -> Result<(TensorHandle, TensorHandle), KernelError> {
///     pool_with_indices(launcher, x, segments, Pooling::Max, i32::elem_type_native())
/// }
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
