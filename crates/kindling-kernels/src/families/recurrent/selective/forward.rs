//! The forward pass.

use cubecl::prelude::*;

use super::Selective;
use super::chunks::{Chunk, Chunks, Form, Plan, QUAD};
use super::pass::{Offsets, Pass, Tables};
use super::projections::Quad;
use super::tile::{Inputs, PlacedInputs, Projected, Rows};
use super::walk::{States, Walk, held, if_state};
use crate::families::recurrent::workspace::{
    Operand, Placed, WorkspaceBuilder, entry_or_zero, state_or_zero,
};
use crate::families::recurrent::{handed_on, zeros_like};
use crate::launch::{KernelError, Launcher, Optional, Output, Target, TensorHandle, accumulator};
use crate::primitives::segments::DeviceSegments;
use crate::primitives::types::{Acc, Stored, Width};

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
    let width = launcher
        .vector_width_dividing(sums, state_shape[2])
        .min(QUAD);
    let finals = Output::row_major(launcher, &state_shape, sums, width);
    let grid = pass.grid(
        pass.plan.cubes(),
        pass.plan.form.units,
        &[Some(&finals.tensor)],
    )?;
    // SAFETY: rows and channels are clamped to those of a chunk that exists, only a segment of
    // several chunks reads the tables, and `Target` guards every write.
    unsafe {
        scan_chunks::launch_unchecked::<Stored, Acc, Projected, Width>(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            pass.tables(),
            pass.inputs.arg(pass.plan.form),
            pass.plan.arg(),
            pass.inputs.initial.as_ref().map(Placed::arg),
            y.arg(),
            finals.arg(),
            pass.inputs.types(),
            width,
        );
    }
    Ok([y.finish(), finals.finish()])
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn scan_chunks<E: Float, A: Float, P: Float, W: Size>(
    tables: &Tables,
    inputs: &Inputs,
    chunks: &Chunks,
    initial: &Optional<Operand<Acc>>,
    y: &mut Target<Stored, Const<1>>,
    finals: &mut Target<Acc, Width>,
    #[define(E, A, P)] _types: [ElemType; 3],
    #[define(W)] _width: usize,
) {
    let form = comptime!(chunks.form);
    let (quads, unrolls) = (comptime!(form.quads()), comptime!(form.unrolls));
    let chunk = chunks.own();
    if chunk.exists {
        let no_grad = Optional::<Rows>::new_None();
        let mut walk = Walk::new(inputs, &chunk, form);
        if chunk.first < chunk.end {
            walk.fetch(inputs, &no_grad, &chunk, chunk.first);
        }
        let skip = entry_or_zero::<Acc>(&inputs.skip, chunk.channel);
        if chunk.opens {
            enter(&mut walk.states, tables, initial, &chunk, true, form);
        } else {
            enter(&mut walk.states, tables, initial, &chunk, false, form);
        }

        for first in range_stepped(chunk.first, chunk.end, comptime!(form.batch())) {
            walk.advance(inputs, &no_grad, &chunk, first, true);
            let start = walk.place(&chunk, first);
            #[unroll]
            for item in 0..comptime!(form.batch()) {
                let row = walk.row(inputs, &chunk, first, item);
                let mut terms = Quad::new(Acc::from_int(0));
                #[unroll(unrolls)]
                for quad in 0..quads {
                    let place = start + comptime!(item * quads) + quad;
                    walk.step(&row, quad, place);
                    terms = fma(walk.states.quads[quad], walk.c(place), terms);
                }
                let mut result = (terms.extract(0usize) + terms.extract(1usize))
                    + (terms.extract(2usize) + terms.extract(3usize));
                if inputs.skip.is_some() {
                    result += skip * row.x;
                }
                if chunk.live & (first + item < chunk.end) {
                    let at = (first + item) * chunks.width + chunk.channel;
                    y.write(at, Vector::cast_from(result * row.factor));
                }
            }
        }

        if chunk.closes & chunk.live {
            let width = Width::value();
            let place = (chunk.segment * chunks.width + chunk.channel) * comptime!(form.states);
            #[unroll(unrolls)]
            for quad in 0..quads {
                let states = walk.states.quads[quad];
                #[unroll]
                for part in 0..comptime!(QUAD / width) {
                    let state = quad * QUAD + comptime!(part * width);
                    let mut vector = Vector::<Acc, Width>::empty();
                    #[unroll]
                    for lane in 0..width {
                        vector.insert(lane, states.extract(comptime!(part * width + lane)));
                    }
                    if state < comptime!(form.states) {
                        finals.write((place + state) / width, vector);
                    }
                }
            }
        }
    }
}

/// Sets the `states` that enter a chunk, which `opens` its segment or has them from the carry.
#[cube]
fn enter(
    states: &mut States,
    tables: &Tables,
    initial: &Optional<Operand<Acc>>,
    chunk: &Chunk,
    #[comptime] opens: bool,
    #[comptime] form: Form,
) {
    let unrolls = comptime!(form.unrolls);
    #[unroll(unrolls)]
    for quad in 0..comptime!(form.quads()) {
        let mut own = Quad::empty();
        #[unroll]
        for lane in 0..QUAD {
            let state = held(quad * QUAD + lane, form);
            let number = if comptime!(opens) {
                state_or_zero::<Acc>(initial, chunk.segment, chunk.channel, state)
            } else {
                tables.get(tables.summaries, chunk.slot, state, chunk.channel)
            };
            own.insert(lane, if_state(quad * QUAD + lane, number, form));
        }
        states.quads[quad] = own;
    }
}
