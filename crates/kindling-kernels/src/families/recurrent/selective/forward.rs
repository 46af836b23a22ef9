//! The forward pass.

use cubecl::prelude::*;

use super::Selective;
use super::chunks::{Chunks, Plan};
use super::summary::{Offsets, Pass, Tables};
use super::tile::{Inputs, PlacedInputs, Projected, Projections, zeros};
use crate::families::recurrent::workspace::{
    Operand, Placed, WorkspaceBuilder, entry_or_zero, state_or_zero,
};
use crate::families::recurrent::{handed_on, zeros_like};
use crate::launch::{KernelError, Launcher, Output, Target, TensorHandle, accumulator};
use crate::primitives::math::exp;
use crate::primitives::segments::DeviceSegments;
use crate::primitives::types::{Acc, Stored};

/// The buffers that the last kernel binds, if every input has its own.
const BINDINGS: usize = 13;

/// Runs Mamba's selective scan along each segment. Returns the result, and each segment's final
/// states.
///
/// At each row, with `d` its time step, every state becomes `h = exp(d * a) * h + d * x * b`. The
/// result is the sum of `h * c` over a channel's states.
///
/// ```
/// # use kindling_kernels::recurrent::{Selective, selective_scan, selective_scan_backward};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let segments = device.segments(&[3]);
/// // At this rate, each step of 1 halves the state.
/// let (ones, a) = (device.floats(&[3, 1], &[1.0; 3]), device.floats(&[1, 1], &[0.5f32.ln()]));
/// let scan = Selective::new(&ones, &ones, &a, &ones, &ones);
/// let [y, finals] = selective_scan(launcher, scan, &segments)?;
/// assert_eq!(device.read(&y), [1.0, 1.5, 1.75]);
/// assert_eq!(device.read(&finals), [1.75]);
///
/// let grads = selective_scan_backward(launcher, scan, &segments, &ones, None)?;
/// assert_eq!(device.read(&grads.x), [1.75, 1.5, 1.0]);
/// # Ok(()) });
/// ```
pub fn selective_scan(
    launcher: &Launcher,
    scan: Selective,
    segments: &DeviceSegments,
) -> Result<[TensorHandle; 2], KernelError> {
    let state_shape = scan.check(&segments.counts)?;
    let (x, sums) = (scan.x, accumulator(scan.x.dtype));
    if x.shape().num_elements() == 0 {
        let finals = handed_on(launcher, scan.initial, &state_shape, sums)?;
        return Ok([zeros_like(launcher, x)?, finals]);
    }
    let plan = Plan::new(launcher, &scan, segments);
    let mut builder = WorkspaceBuilder::new(launcher, sums, BINDINGS);
    let carries = segments.counts.longest() > plan.chunk;
    let offsets = carries.then(|| Offsets::forward(&plan, &mut builder));
    let pass = Pass {
        inputs: PlacedInputs::new(scan, &mut builder),
        workspace: builder.allocate()?,
        offsets: offsets.unwrap_or_default(),
        launcher,
        plan,
    };
    if carries {
        pass.summarise(None)?;
        pass.carry(None)?;
    }

    let y = Output::row_major(launcher, x.shape(), x.dtype, 1);
    let finals = Output::row_major(launcher, &state_shape, sums, 1);
    let grid = pass.grid(
        pass.plan.cubes(),
        pass.plan.form.units,
        &[Some(&finals.tensor)],
    )?;
    // SAFETY: rows and channels are clamped to those of a chunk that exists, only a segment of
    // several chunks reads the tables, and `Target` guards every write.
    unsafe {
        scan_chunks::launch_unchecked::<Stored, Acc, Projected>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            pass.tables(),
            pass.inputs.arg(pass.plan.form),
            pass.plan.arg(),
            pass.inputs.initial.as_ref().map(Placed::arg).into(),
            y.arg(),
            finals.arg(),
            pass.inputs.types(),
        );
    }
    Ok([y.finish(), finals.finish()])
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn scan_chunks<E: Float, A: Float, P: Float>(
    tables: &Tables,
    inputs: &Inputs,
    chunks: &Chunks,
    initial: &ComptimeOption<Operand<Acc>>,
    y: &mut Target<Stored, Const<1>>,
    finals: &mut Target<Acc, Const<1>>,
    #[define(E, A, P)] _types: [ElemType; 3],
) {
    let form = comptime!(chunks.form);
    let (rows, count) = (comptime!(form.tile), comptime!(form.states));
    let mut projections = Projections::new(form);
    let chunk = chunks.own();
    if chunk.exists {
        let rates = inputs.rates(&chunk);
        let skip = entry_or_zero::<Acc>(&inputs.skip, chunk.channel);
        let mut states = Array::<Acc>::new(count);
        for state in 0..count {
            if chunk.opens {
                states[state] = state_or_zero::<Acc>(initial, chunk.segment, chunk.channel, state);
            } else {
                states[state] = tables.get(tables.summaries, chunk.slot, state, chunk.channel);
            }
        }

        let mut first = chunk.first;
        while first < chunk.end {
            let tile = inputs.tile(&chunk, first);
            let mut results = zeros(rows, true);
            for state in 0..count {
                let place = projections.reach(inputs, &chunk, first, state);
                let rate = rates[state];
                let mut value = states[state];
                #[unroll]
                for row in 0..rows {
                    let decay = exp::<Acc>(tile.steps[row] * rate);
                    value = decay * value + tile.drives[row] * projections.b(place + row);
                    results[row] += value * projections.c(place + row);
                }
                states[state] = value;
            }
            #[unroll]
            for within in 0..rows {
                let row = first + within;
                if inputs.skip.is_some() {
                    results[within] += skip * inputs.x(&chunk, row);
                }
                let (factor, _) = inputs.gating(&chunk, row);
                if chunk.live & (row < chunk.end) {
                    let result = Vector::cast_from(results[within] * factor);
                    y.write(row * chunks.width + chunk.channel, result);
                }
            }
            first += rows;
        }

        if chunk.closes & chunk.live {
            let place = (chunk.segment * chunks.width + chunk.channel) * count;
            for state in 0..count {
                finals.write(place + state, Vector::new(states[state]));
            }
        }
    }
}
