//! The backward pass, which walks the rows forwards too.
//!
//! Beside its window of places a unit slides one of their gradients. Each row adds to all of those,
//! and completes the oldest. A run first goes over the `taps - 1` rows before it, whose places it
//! will complete. It leaves its share of the parameters' gradients for [`sum_partials`].

use cubecl::prelude::*;

use super::CausalConv;
use super::window::{Batches, Channels, Convolution, Plan, Segment, Window, silu, state_channels};
use crate::families::recurrent::policy::causal_conv::{BACKWARD, BACKWARD_CUBES};
use crate::families::recurrent::workspace::{Operand, WorkspaceBuilder};
use crate::families::recurrent::{check_all, handed_on, zeros_like};
use crate::launch::{
    KernelError, Launcher, Matrix, Optional, OptionalExpand, Output, Target, TensorHandle,
    accumulator, buffer, check,
};
use crate::primitives::reduce::sum_partials;
use crate::primitives::segments::DeviceSegments;
use crate::primitives::tile::leave_registers_for;
use crate::primitives::types::{Acc, Stored, Width};

/// The buffers that the kernel binds, if every input has its own.
const BINDINGS: usize = 10;

/// The gradients of a [`causal_conv1d`](super::causal_conv1d). Each is present if its input was.
#[derive(Debug)]
#[non_exhaustive]
pub struct CausalConvGrads {
    /// The gradient of the rows.
    pub x: TensorHandle,
    /// The gradient of the weight.
    pub weight: TensorHandle,
    /// The gradient of the bias.
    pub bias: Option<TensorHandle>,
    /// The gradient of the initial states.
    pub initial: Option<TensorHandle>,
}

/// All the gradients of [`causal_conv1d`](super::causal_conv1d), given those of its result and
/// perhaps of its final states. Its example shows both passes.
pub fn causal_conv1d_backward(
    launcher: &Launcher,
    conv: CausalConv,
    segments: &DeviceSegments,
    grad: &TensorHandle,
    of_finals: Option<&TensorHandle>,
) -> Result<CausalConvGrads, KernelError> {
    let state_shape = conv.check(&segments.counts)?;
    let (x, sums, channels) = (conv.x, accumulator(conv.x.dtype), state_shape[2]);
    check::like("grad", grad, x)?;
    check_all(sums, &[("of_finals", of_finals, &state_shape)])?;
    if x.shape().num_elements() == 0 {
        let initial = conv
            .initial
            .map(|_| handed_on(launcher, of_finals, &state_shape, sums));
        return Ok(CausalConvGrads {
            x: grad.clone(),
            weight: zeros_like(launcher, conv.weight)?,
            bias: conv
                .bias
                .map(|bias| zeros_like(launcher, bias))
                .transpose()?,
            initial: initial.transpose()?,
        });
    }

    let plan = Plan::new(launcher, conv, segments, BACKWARD);
    let width = plan.vectors.width;
    let mut builder = WorkspaceBuilder::new(launcher, sums, BINDINGS);
    let partials = builder.reserve(&[plan.runs, channels * (conv.taps() + 1), 1]);
    let weight = builder.place(conv.weight);
    let optional = [conv.bias, conv.states(conv.initial), conv.states(of_finals)];
    let [bias, initial, incoming] =
        optional.map(|tensor| tensor.map(|tensor| builder.place(tensor)));
    let workspace = builder.allocate()?;

    let of_x = Output::row_major(launcher, x.shape(), x.dtype, width);
    let of_initial = conv
        .initial
        .map(|_| Output::row_major(launcher, &state_shape, sums, width));
    let written = of_initial.as_ref().filter(|output| !output.is_empty());
    let visits_segments = written.is_some() && segments.counts.has_empty();
    let grid = plan.grid(
        launcher,
        visits_segments,
        &[Some(grad), of_finals, Some(&workspace.whole)],
    )?;
    // SAFETY: as in the forward pass, and the partial sums have a row for each run.
    unsafe {
        convolve_backward::launch_unchecked::<Stored, Acc, Width>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            buffer(&workspace.whole),
            plan.arg(&weight, [bias, initial]),
            Matrix::arg(grad, plan.vectors),
            incoming.map(|incoming| incoming.arg()),
            PlaceGradsLaunch::new(of_x.arg(), written.map(Output::arg)),
            [x.dtype, sums],
            width,
        );
    }
    let shapes = [&conv.weight.shape()[..], &state_shape[2..]];
    let parameters = shapes.map(|shape| Output::row_major(launcher, shape, sums, 1));
    sum_partials(launcher, &workspace.part(&partials), &parameters.each_ref())?;
    let [weight, bias] = parameters.map(Output::finish);
    Ok(CausalConvGrads {
        x: of_x.finish(),
        weight,
        bias: conv.bias.map(|_| bias),
        initial: of_initial.map(Output::finish),
    })
}

/// The gradients of the extended segments.
#[derive(CubeType, CubeLaunch)]
struct PlaceGrads {
    rows: Target<Stored, Width>,
    initial: Optional<Target<Acc, Width>>,
}

#[cube]
impl PlaceGrads {
    fn write(
        &mut self,
        conv: &Convolution,
        segment: &Segment,
        place: usize,
        vector: usize,
        grad: Channels,
    ) {
        let history = comptime!(conv.form.taps - 1);
        if place >= history {
            let row = segment.start + place - history;
            self.rows
                .write(row * conv.row_vectors + vector, Vector::cast_from(grad));
        } else {
            #[comptime]
            if let Optional::Some(initial) = &mut self.initial {
                initial.write(
                    (segment.id * history + place) * conv.row_vectors + vector,
                    grad,
                );
            }
        }
    }

    /// Writes the last places of `segment`, which are its final state. That leaves `pending` zeros.
    fn close(
        &mut self,
        conv: &Convolution,
        segment: &Segment,
        of_finals: &Optional<Operand<Acc>>,
        pending: &mut Window,
        vector: usize,
    ) {
        for slot in 0..comptime!(conv.form.taps - 1) {
            let incoming = state_channels(of_finals, segment.id, slot, vector * Width::value());
            let place = segment.end - segment.start + slot;
            self.write(conv, segment, place, vector, pending.slots[0] + incoming);
            pending.push(Channels::new(Acc::from_int(0)));
        }
    }
}

/// `workspace` starts with the partial sums.
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn convolve_backward<E: Float, A: Float, V: Size>(
    workspace: &mut [Acc],
    conv: &Convolution,
    grad: &Matrix<Stored, Width>,
    of_finals: &Optional<Operand<Acc>>,
    of_places: &mut PlaceGrads,
    #[define(E, A)] _types: [ElemType; 2],
    #[define(V)] _width: usize,
) {
    leave_registers_for::<Acc>(BACKWARD_CUBES);
    let (run, vector) = conv.task();
    if run < conv.runs {
        walk(workspace, conv, grad, of_finals, of_places, run, vector);
    } else if run - conv.runs < conv.segment_count {
        // No run holds an empty segment.
        let segment = Segment::new(&conv.segments, run - conv.runs);
        if segment.start == segment.end {
            let mut pending = Window::zeros(comptime!(conv.form.taps));
            of_places.close(conv, &segment, of_finals, &mut pending, vector);
        }
    }
}

#[cube]
fn walk(
    partials: &mut [Acc],
    conv: &Convolution,
    grad: &Matrix<Stored, Width>,
    of_finals: &Optional<Operand<Acc>>,
    of_places: &mut PlaceGrads,
    run: usize,
    vector: usize,
) {
    let (form, column) = (comptime!(conv.form), vector * Width::value());
    let (taps, loads) = (comptime!(form.taps), comptime!(form.loads));
    let filter = conv.filter(column);
    let own = run * conv.run;
    let end = (own + conv.run).min(conv.segments.rows);
    let earlier = own - conv.segments.start(conv.segments.id(own));
    let mut first = own - earlier.min(comptime!(taps - 1));

    let mut x = Batches::new(loads);
    let mut grads = Batches::new(loads);
    let mut of_weights = Window::zeros(taps);
    let mut of_bias = Channels::new(Acc::from_int(0));
    while first < end {
        x.fetch(&conv.x, first, end, column);
        grads.fetch(grad, first, end, column);
        let segment = Segment::new(&conv.segments, conv.segments.id(first));
        let mut window = conv.window_before(&segment, first, column);
        let mut pending = Window::zeros(taps);
        let stop = end.min(segment.end);
        for batch in range_stepped(first, stop, loads) {
            x.advance(&conv.x, batch, stop, column);
            grads.advance(grad, batch, stop, column);
            #[unroll]
            for item in 0..loads {
                let row = batch + item;
                window.push(x.row(item));
                let mut adjoint = grads.row(item);
                if comptime!(form.silu) {
                    let (_, slope) = silu(filter.apply(&window));
                    adjoint *= slope;
                }
                if row < stop {
                    #[unroll]
                    for tap in 0..taps {
                        pending.slots[tap] += filter.weights[tap] * adjoint;
                    }
                    if row >= own {
                        #[unroll]
                        for tap in 0..taps {
                            of_weights.slots[tap] += window.slots[tap] * adjoint;
                        }
                        of_bias += adjoint;
                        let place = row - segment.start;
                        of_places.write(conv, &segment, place, vector, pending.slots[0]);
                    }
                    pending.push(Channels::new(Acc::from_int(0)));
                }
            }
        }
        if stop == segment.end {
            of_places.close(conv, &segment, of_finals, &mut pending, vector);
        }
        first = stop;
    }

    let channels = conv.row_vectors * Width::value();
    let sums = run * channels * comptime!(taps + 1);
    #[unroll]
    for lane in 0..Width::value() {
        #[unroll]
        for tap in 0..taps {
            partials[sums + (column + lane) * taps + tap] = of_weights.slots[tap].extract(lane);
        }
        partials[sums + channels * taps + column + lane] = of_bias.extract(lane);
    }
}
