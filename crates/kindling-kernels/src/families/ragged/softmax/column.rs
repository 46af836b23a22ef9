//! Softmax of one column in short segments, as attention scores are.
//!
//! Groups would load such rows one by one, and be half idle. Instead a cube takes a fixed *window*
//! of rows, and each unit holds a *run* of them, wherever segments begin. A cube writes all but the
//! margins of its window. Those are as long as any segment, so it sees the whole of each that it
//! writes.

use cubecl::prelude::*;

use super::form::SoftmaxForm;
use crate::families::ragged::policy::softmax::{COLUMN_UNITS, RUN_BYTES};
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Output, Strided, Target, TensorHandle,
    accumulator,
};
use crate::primitives::exchange::{BlockExchange, ExchangeShape, first_striped};
use crate::primitives::fast_math::{self, exp, ln, reciprocal};
use crate::primitives::online_softmax::weighted;
use crate::primitives::operator::{Max, ReduceOp, Sum};
use crate::primitives::policy::segments::LONG_SEGMENT;
use crate::primitives::segments::{Boundaries, DeviceSegments, SegmentCounts};

/// Whether this kernel can serve. A device with tiny cubes has no room between the margins.
pub(super) fn suits(launcher: &Launcher, x: &TensorHandle, counts: &SegmentCounts) -> bool {
    let window = launcher.units_up_to(COLUMN_UNITS) * run_rows(x.dtype);
    x.shape()[1] == 1 && counts.long() == 0 && window >= 4 * LONG_SEGMENT
}

fn run_rows(dtype: ElemType) -> usize {
    RUN_BYTES / dtype.size().max(2)
}

/// The weights of `x`, which has rows, or their logarithms. With a `grad`, it is their gradient.
pub(super) fn launch(
    launcher: &Launcher,
    x: &TensorHandle,
    grad: Option<&TensorHandle>,
    segments: &DeviceSegments,
    form: SoftmaxForm,
) -> Result<TensorHandle, KernelError> {
    let (units, width) = (
        launcher.units_up_to(COLUMN_UNITS),
        launcher.vector_width(x.dtype),
    );
    let out = Output::row_major(launcher, x.shape(), x.dtype, width);
    let exchange_shape = ExchangeShape::new(launcher, units, run_rows(x.dtype) / width);
    let margin = (segments.counts.longest() - 1).div_ceil(width);
    let step = units * exchange_shape.items - 2 * margin;
    let cubes = out.vectors().saturating_sub(margin).div_ceil(step).max(1);
    let grid = launcher.grid(cubes, units, [x, &segments.table].into_iter().chain(grad))?;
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
            segments.arg(),
            out.arg(),
            WindowsLaunch::new(step, margin, exchange_shape),
            form == SoftmaxForm::Logs,
            [x.dtype, accumulator(x.dtype)],
        );
    }
    Ok(out.finish())
}

/// Sizes count vectors.
#[derive(CubeType, CubeLaunch)]
struct Windows {
    step: usize,
    margin: usize,
    #[cube(comptime)]
    exchange_shape: ExchangeShape,
}

#[cube]
impl Windows {
    /// This unit's `item`th vector to move, counted from the window's start.
    fn striped(&self, item: usize) -> usize {
        first_striped(comptime!(self.exchange_shape)) + item * comptime!(self.exchange_shape.stripe)
    }

    fn fetch<E: Float, N: Size>(&self, input: &Strided<E, N>) -> Array<Vector<E, N>> {
        let mut vectors = Array::new(comptime!(self.exchange_shape.items));
        #[unroll]
        for item in 0..comptime!(self.exchange_shape.items) {
            vectors[item] = input.vector(CUBE_POS * self.step + self.striped(item));
        }
        vectors
    }

    fn store<E: Float, N: Size>(&self, vectors: &Array<Vector<E, N>>, out: &mut Target<E, N>) {
        #[unroll]
        for item in 0..comptime!(self.exchange_shape.items) {
            let place = self.striped(item);
            if ((place >= self.margin) | (CUBE_POS == 0)) & (place < self.margin + self.step) {
                out.write(CUBE_POS * self.step + place, vectors[item]);
            }
        }
    }
}

/// A unit's rows. Its *head* is those before the first start, and its *tail* those from the last on.
#[derive(CubeType)]
struct Run {
    /// A bit for each row that starts a segment.
    starts: u32,
    /// Every unit's `starts`.
    head_flags: Shared<[u32]>,
    #[cube(comptime)]
    rows: usize,
    #[cube(comptime)]
    units: usize,
}

#[cube]
impl Run {
    fn new(
        segments: &Boundaries,
        window: usize,
        #[comptime] rows: usize,
        #[comptime] units: usize,
    ) -> Run {
        let unit = UNIT_POS as usize;
        let found = segments.starts_from((window + unit * rows).min(segments.rows));
        let starts = (found & comptime!(u32::MAX >> (32 - rows))) | u32::cast_from(unit == 0);
        let mut head_flags = Shared::<[u32]>::new_slice(units);
        head_flags[unit] = starts;
        Run {
            starts,
            head_flags,
            rows,
            units,
        }
    }

    /// Replaces each value with the reduction of its segment, which `neutral` does not change.
    /// Every unit must call it.
    fn total<O: ReduceOp, A: Float, P: Size>(&self, values: &mut Array<Vector<A, P>>, neutral: A) {
        let (rows, neutral) = (comptime!(self.rows), Vector::<A, P>::new(neutral));
        let in_head = (self.starts - 1) & !self.starts;
        let mut head = neutral;
        let mut running = neutral;
        #[unroll]
        for row in 0..rows {
            let joined = O::reduce::<A, P>(running, values[row]);
            running = select(has(self.starts, row), values[row], joined);
            values[row] = running;
            head = select(has(in_head, row), running, head);
        }
        let (head, tail) = self.close::<O, A, P>(head, running);
        let mut total = tail;
        #[unroll]
        for turn in 0..rows {
            let row = comptime!(rows - 1 - turn);
            if comptime!(turn > 0) {
                total = select(has(self.starts, comptime!(row + 1)), values[row], total);
            }
            values[row] = select(has(in_head, row), head, total);
        }
    }

    /// The totals of the whole segments that the head and the tail are parts of. The unit in which
    /// a segment starts collects the heads that continue it, and hands the total back.
    fn close<O: ReduceOp, A: Float, P: Size>(
        &self,
        head: Vector<A, P>,
        tail: Vector<A, P>,
    ) -> (Vector<A, P>, Vector<A, P>) {
        let unit = UNIT_POS as usize;
        let mut heads = Shared::<[Vector<A, P>]>::new_slice(comptime!(self.units));
        heads[unit] = head;
        sync_cube();
        let mut total = tail;
        let mut past = unit + 1;
        let mut open = self.starts != 0;
        while open & (past < comptime!(self.units)) {
            total = O::reduce::<A, P>(total, heads[past]);
            open = self.head_flags[past] == 0;
            past += 1;
        }
        for later in unit + 1..past {
            heads[later] = total;
        }
        sync_cube();
        (heads[unit], total)
    }
}

#[cube]
fn has(bits: u32, #[comptime] bit: usize) -> bool {
    bits & comptime!(1u32 << bit) != 0
}

/// Adding this changes no sum but 0, which it makes fit to divide by. Selecting would be slower.
const VANISHING: f32 = 1e-30;

/// The sums are those of an online softmax, as the `P` lanes of a vector.
#[cube(launch_unchecked, address_type = "dynamic")]
fn softmax_column<E: Float, A: Float, N: Size, P: Size>(
    x: &Strided<E, N>,
    grad: &Optional<Strided<E, N>>,
    segments: &Boundaries,
    out: &mut Target<E, N>,
    windows: &Windows,
    #[comptime] of_logs: bool,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let (exchange_shape, width) = (comptime!(windows.exchange_shape), N::value());
    let (rows, backward) = (comptime!(exchange_shape.items * width), grad.is_some());
    let fast = fast_math::suits::<E>();
    let mut vectors = windows.fetch::<E, N>(x);
    let mut grads = #[comptime]
    match grad {
        Optional::Some(grad) => windows.fetch::<E, N>(grad),
        Optional::None => Array::new(comptime!(exchange_shape.items)),
    };
    let run = Run::new(
        segments,
        CUBE_POS * windows.step * width,
        rows,
        comptime!(exchange_shape.units),
    );
    let mut exchange = BlockExchange::<E, N>::new(exchange_shape);
    exchange.striped_to_blocked(&mut vectors);
    if backward {
        exchange.striped_to_blocked(&mut grads);
    }

    let mut largest = Array::<Vector<A, Const<1>>>::new(rows);
    #[unroll]
    for row in 0..rows {
        // Never -inf, so that an element of -inf is 0 even where all are.
        largest[row] = max(
            element::<E, A, N>(&vectors, row),
            Vector::new(A::min_value()),
        );
    }
    run.total::<Max, A, Const<1>>(&mut largest, A::min_value());

    // Each row keeps its `e`, or for a logarithm the exponent of that.
    let mut exps = Array::<Vector<A, Const<1>>>::new(rows);
    let mut sums = Array::<Vector<A, P>>::new(rows);
    #[unroll]
    for row in 0..rows {
        let exponent = element::<E, A, N>(&vectors, row) - largest[row];
        let e = exp::<A>(exponent.extract(0usize), fast);
        exps[row] = Vector::new(e);
        if comptime!(of_logs && !backward) {
            exps[row] = exponent;
        }
        let mut terms = Vector::<A, P>::new(e);
        if backward {
            let mut grad_sum = element::<E, A, N>(&grads, row);
            if comptime!(!of_logs) {
                grad_sum = weighted::<A, Const<1>>(exps[row], grad_sum);
            }
            terms.insert(1usize, grad_sum.extract(0usize));
        }
        sums[row] = terms;
    }
    run.total::<Sum, A, P>(&mut sums, A::new(0.0f32));

    #[unroll]
    for item in 0..comptime!(exchange_shape.items) {
        let mut results = Vector::<A, N>::empty();
        #[unroll]
        for lane in 0..width {
            let row = comptime!(item * width + lane);
            let sum = sums[row].extract(0usize) + A::new(VANISHING);
            let scale = reciprocal::<A>(sum, fast);
            let mut result = exps[row] * Vector::new(scale);
            if comptime!(of_logs && !backward) {
                result = exps[row] - Vector::new(ln::<A>(sum, fast));
            } else if of_logs {
                let grad_sum = Vector::new(sums[row].extract(1usize));
                result =
                    element::<E, A, N>(&grads, row) - weighted::<A, Const<1>>(result, grad_sum);
            } else if backward {
                let mean_grad = Vector::new(sums[row].extract(1usize) * scale);
                result =
                    weighted::<A, Const<1>>(result, element::<E, A, N>(&grads, row) - mean_grad);
            }
            results.insert(lane, result.extract(0usize));
        }
        vectors[item] = Vector::cast_from(results);
    }
    exchange.blocked_to_striped(&mut vectors);
    windows.store::<E, N>(&vectors, out);
}

#[cube]
fn element<E: Float, A: Float, N: Size>(
    vectors: &Array<Vector<E, N>>,
    #[comptime] row: usize,
) -> Vector<A, Const<1>> {
    let width = N::value();
    Vector::new(A::cast_from(
        vectors[comptime!(row / width)].extract(comptime!(row % width)),
    ))
}
