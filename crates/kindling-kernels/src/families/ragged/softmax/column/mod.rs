//! Softmax of one column in short segments, as attention scores are.
//!
//! Groups would load such rows one by one, and be half idle. Instead a cube takes a fixed *window*
//! of rows, and each unit holds a *run* of them, wherever segments begin. A cube writes all but the
//! margins of its window. Those are as long as any segment, so it sees the whole of each that it
//! writes.

mod kernel;
mod window;

use cubecl::prelude::*;

use self::kernel::softmax_column;
use self::window::WindowsLaunch;
use super::form::SoftmaxForm;
use crate::families::ragged::policy::softmax::{
    COLUMN_UNITS, COLUMN_UNITS_WITH_CUBE_BARRIERS, RUN_BYTES,
};
use crate::launch::{KernelError, Launcher, Output, Strided, TensorHandle, accumulator};
use crate::primitives::exchange::ExchangeShape;
use crate::primitives::policy::segments::LONG_SEGMENT;
use crate::primitives::segments::{DeviceSegments, SegmentCounts};

/// This leaves half of a window between its margins.
const SHORTEST_WINDOW: usize = 4 * LONG_SEGMENT;

/// Whether this kernel can serve. A device with tiny cubes has no room between the margins.
pub(super) fn suits(launcher: &Launcher, x: &TensorHandle, counts: &SegmentCounts) -> bool {
    let window = launcher.units_up_to(COLUMN_UNITS) * run_rows(x.dtype);
    x.shape()[1] == 1 && counts.rows() > 0 && counts.long() == 0 && window >= SHORTEST_WINDOW
}

fn units(launcher: &Launcher, dtype: ElemType, backward: bool) -> usize {
    let wanted = if backward || launcher.syncs_planes() {
        COLUMN_UNITS
    } else {
        COLUMN_UNITS_WITH_CUBE_BARRIERS.max(SHORTEST_WINDOW / run_rows(dtype))
    };
    launcher.units_up_to(wanted)
}

fn run_rows(dtype: ElemType) -> usize {
    RUN_BYTES / dtype.size().max(2)
}

/// The softmax of `x` in this `form`, or with an `incoming` gradient, that of `x`. A log sum must
/// have that gradient, and no empty segment.
pub(super) fn launch(
    launcher: &Launcher,
    x: &TensorHandle,
    incoming: Option<&TensorHandle>,
    segments: &DeviceSegments,
    form: SoftmaxForm,
) -> Result<TensorHandle, KernelError> {
    let units = units(launcher, x.dtype, incoming.is_some());
    let width = launcher.vector_width(x.dtype);
    let exchange_shape = ExchangeShape::new(launcher, units, run_rows(x.dtype) / width);
    let margin = (segments.counts.longest() - 1).div_ceil(width);
    let step = units * exchange_shape.items - 2 * margin;
    let out = Output::row_major(launcher, x.shape(), x.dtype, width);
    let cubes = out.vectors().saturating_sub(margin).div_ceil(step).max(1);
    let grid = launcher.grid(
        cubes,
        units,
        [x, &segments.table].into_iter().chain(incoming),
    )?;
    let pools = form == SoftmaxForm::LogSum;
    let (grad, segment_grad) = (incoming.filter(|_| !pools), incoming.filter(|_| pools));
    // SAFETY: `Strided` and `Target` keep every access within its tensor, and the table is asked
    // about no row past its last head flag.
    unsafe {
        softmax_column::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            width,
            1 + usize::from(grad.is_some()),
            Strided::row_major(x, width),
            grad.map(|grad| Strided::row_major(grad, width)),
            segment_grad.map(|grad| Strided::row_major(grad, 1)),
            segments.arg(),
            out.arg(),
            WindowsLaunch::new(step, margin, exchange_shape),
            form == SoftmaxForm::Logs,
            [x.dtype, accumulator(x.dtype)],
        );
    }
    Ok(out.finish())
}
