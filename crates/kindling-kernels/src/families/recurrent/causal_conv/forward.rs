//! The forward pass. Its first units walk the runs, and the rest each gather one final state.

use cubecl::prelude::*;

use super::CausalConv;
use super::window::{Batches, Convolution, Plan, Segment, silu};
use crate::families::recurrent::policy::causal_conv::FORWARD;
use crate::families::recurrent::workspace::Placed;
use crate::families::recurrent::{handed_on, zeros_like};
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Output, Target, TensorHandle, accumulator,
};
use crate::primitives::segments::DeviceSegments;
use crate::primitives::types::{Acc, Stored, Width};

/// Convolves each channel with its own taps, looking only backwards within each segment. Returns
/// the result, and each segment's final state, which is its last `taps - 1` inputs.
///
/// ```
/// # use kindling_kernels::recurrent::{CausalConv, causal_conv1d, causal_conv1d_backward};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let segments = device.segments(&[2, 1]);
/// let (x, weight) = (device.floats(&[3, 1], &[1.0, 2.0, 3.0]), device.floats(&[1, 2], &[10.0, 1.0]));
/// let conv = CausalConv::new(&x, &weight);
/// let [y, finals] = causal_conv1d(launcher, conv, &segments)?;
/// assert_eq!(device.read(&y), [1.0, 12.0, 3.0]);
/// assert_eq!(device.read(&finals), [2.0, 3.0]);
///
/// let grad = device.floats(&[3, 1], &[1.0; 3]);
/// let grads = causal_conv1d_backward(launcher, conv, &segments, &grad, None)?;
/// assert_eq!(device.read(&grads.x), [11.0, 1.0, 1.0]);
/// assert_eq!(device.read(&grads.weight), [1.0, 6.0]);
/// # Ok(()) });
/// ```
pub fn causal_conv1d(
    launcher: &Launcher,
    conv: CausalConv,
    segments: &DeviceSegments,
) -> Result<[TensorHandle; 2], KernelError> {
    let state_shape = conv.check(&segments.counts)?;
    let (x, sums) = (conv.x, accumulator(conv.x.dtype));
    if x.shape().num_elements() == 0 {
        let finals = handed_on(launcher, conv.initial, &state_shape, sums)?;
        return Ok([zeros_like(launcher, x)?, finals]);
    }
    let plan = Plan::new(launcher, conv, segments, FORWARD);
    let width = plan.vectors.width;
    let y = Output::row_major(launcher, x.shape(), x.dtype, width);
    let finals = Output::row_major(launcher, &state_shape, sums, width);
    let optional = [conv.bias, conv.states(conv.initial)].map(|tensor| tensor.map(Placed::Own));
    let grid = plan.grid(launcher, !finals.is_empty(), &[Some(&finals.tensor)])?;
    // SAFETY: every row and state read is one of a segment of the table, every column is within the
    // width, and `Target` guards every write.
    unsafe {
        convolve::launch_unchecked::<Stored, Acc, Width>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            plan.arg(&Placed::Own(conv.weight), optional),
            y.arg(),
            (!finals.is_empty()).then(|| finals.arg()),
            [x.dtype, sums],
            width,
        );
    }
    Ok([y.finish(), finals.finish()])
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn convolve<E: Float, A: Float, V: Size>(
    conv: &Convolution,
    y: &mut Target<Stored, Width>,
    finals: &mut Optional<Target<Acc, Width>>,
    #[define(E, A)] _types: [ElemType; 2],
    #[define(V)] _width: usize,
) {
    let (run, vector) = conv.task();
    if run < conv.runs {
        walk(conv, y, run, vector);
    } else if run - conv.runs < conv.segment_count {
        #[comptime]
        if let Optional::Some(finals) = finals {
            gather_final(conv, finals, run - conv.runs, vector);
        }
    }
}

#[cube]
fn walk(conv: &Convolution, y: &mut Target<Stored, Width>, run: usize, vector: usize) {
    let (form, column) = (comptime!(conv.form), vector * Width::value());
    let filter = conv.filter(column);
    let mut first = run * conv.run;
    let end = (first + conv.run).min(conv.segments.rows);
    let mut x = Batches::new(comptime!(form.loads));
    while first < end {
        x.fetch(&conv.x, first, end, column);
        let segment = Segment::new(&conv.segments, conv.segments.id(first));
        let mut window = conv.window_before(&segment, first, column);
        let stop = end.min(segment.end);
        for batch in range_stepped(first, stop, comptime!(form.loads)) {
            x.advance(&conv.x, batch, stop, column);
            #[unroll]
            for item in 0..comptime!(form.loads) {
                window.push(x.row(item));
                let mut result = filter.apply(&window);
                if comptime!(form.silu) {
                    let (activated, _) = silu(result);
                    result = activated;
                }
                let row = batch + item;
                if row < stop {
                    y.write(row * conv.row_vectors + vector, Vector::cast_from(result));
                }
            }
        }
        first = stop;
    }
}

#[cube]
fn gather_final(conv: &Convolution, finals: &mut Target<Acc, Width>, id: usize, vector: usize) {
    let history = comptime!(conv.form.taps - 1);
    let segment = Segment::new(&conv.segments, id);
    for slot in 0..history {
        let place = segment.end - segment.start + slot;
        let channels = conv.extended(&segment, place, vector * Width::value());
        finals.write((id * history + slot) * conv.row_vectors + vector, channels);
    }
}
