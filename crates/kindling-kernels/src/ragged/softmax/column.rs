//! Softmax of one column in short segments, as attention scores are.
//!
//! Teams would load such rows one by one, and be half idle. Instead a cube takes a fixed *window* of
//! rows, and each unit holds a *run* of them, wherever segments begin. A cube writes all but the
//! margins of its window. Those are as long as any segment, so it sees the whole of each that it writes.

use cubecl::prelude::*;

use super::totals::{inverse, weighted};
use crate::collective::{Market, Trading, first_moved, join};
use crate::launch::{Output, Strided, Target, accumulator};
use crate::math::exp;
use crate::ragged::table::{Boundaries, DeviceSegments, LONG_SEGMENT, SegmentCounts};
use crate::{KernelError, Launcher, TensorHandle};

const UNITS: usize = 128;
/// The size of a run. It has at most 32 rows, as each has a bit in one word.
const RUN_BYTES: usize = 64;

/// Whether this kernel can serve. A device with tiny cubes has no room between the margins.
pub(super) fn suits(launcher: &Launcher, x: &TensorHandle, counts: &SegmentCounts) -> bool {
    let window = launcher.units_up_to(UNITS) * run_rows(x.dtype);
    x.shape()[1] == 1 && counts.long() == 0 && window >= 4 * LONG_SEGMENT
}

fn run_rows(dtype: ElemType) -> usize {
    RUN_BYTES / dtype.size().max(2)
}

/// The softmax of `x`, which has rows, or with a `grad` its gradient.
pub(super) fn launch(
    launcher: &Launcher,
    x: &TensorHandle,
    grad: Option<&TensorHandle>,
    segments: &DeviceSegments,
) -> Result<TensorHandle, KernelError> {
    let (units, width) = (launcher.units_up_to(UNITS), launcher.vector_width(x.dtype));
    let out = Output::row_major(launcher, x.shape(), x.dtype, width);
    let trading = Trading::new(launcher, units, run_rows(x.dtype) / width);
    let margin = (segments.counts.longest() - 1).div_ceil(width);
    let step = units * trading.items - 2 * margin;
    let cubes = out.vectors().saturating_sub(margin).div_ceil(step).max(1);
    let grid = launcher.grid(cubes, units, [x, &segments.table].into_iter().chain(grad))?;
    // SAFETY: `Strided` and `Target` keep every access within its tensor, and the table is asked
    // about no row past its last mark.
    unsafe {
        softmax_column::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            width,
            1 + usize::from(grad.is_some()),
            Strided::row_major(x, width),
            grad.map(|grad| Strided::row_major(grad, width)).into(),
            segments.arg(),
            out.arg(),
            WindowsLaunch::new(step, margin, trading),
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
    trading: Trading,
}

#[cube]
impl Windows {
    /// This unit's `item`th vector to move, counted from the window's start.
    fn moved(&self, item: usize) -> usize {
        first_moved(comptime!(self.trading)) + item * comptime!(self.trading.traders)
    }

    fn fetch<E: Float, N: Size>(&self, input: &Strided<E, N>) -> Array<Vector<E, N>> {
        let mut vectors = Array::new(comptime!(self.trading.items));
        #[unroll]
        for item in 0..comptime!(self.trading.items) {
            vectors[item] = input.vector(CUBE_POS * self.step + self.moved(item));
        }
        vectors
    }

    fn store<E: Float, N: Size>(&self, vectors: &Array<Vector<E, N>>, out: &mut Target<E, N>) {
        #[unroll]
        for item in 0..comptime!(self.trading.items) {
            let place = self.moved(item);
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
    marks: Shared<[u32]>,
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
        let mut marks = Shared::<[u32]>::new_slice(units);
        marks[unit] = starts;
        Run {
            starts,
            marks,
            rows,
            units,
        }
    }

    /// Replaces each value with its segment's largest, or its sum. Every unit must call it.
    fn total<A: Float, P: Size>(
        &self,
        values: &mut Array<Vector<A, P>>,
        #[comptime] largest: bool,
    ) {
        let rows = comptime!(self.rows);
        // Never -inf, so that an element of -inf is 0 even where all are.
        let neutral = Vector::<A, P>::new(if largest {
            A::min_value()
        } else {
            A::new(0.0f32)
        });
        let in_head = (self.starts - 1) & !self.starts;
        let mut head = neutral;
        let mut running = neutral;
        #[unroll]
        for row in 0..rows {
            running = join::<A, P>(
                select(has(self.starts, row), neutral, running),
                values[row],
                largest,
            );
            values[row] = running;
            head = select(has(in_head, row), running, head);
        }
        let (head, tail) = self.close::<A, P>(head, running, largest);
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
    fn close<A: Float, P: Size>(
        &self,
        head: Vector<A, P>,
        tail: Vector<A, P>,
        #[comptime] largest: bool,
    ) -> (Vector<A, P>, Vector<A, P>) {
        let unit = UNIT_POS as usize;
        let mut heads = Shared::<[Vector<A, P>]>::new_slice(comptime!(self.units));
        heads[unit] = head;
        sync_cube();
        let mut total = tail;
        let mut past = unit + 1;
        let mut open = self.starts != 0;
        while open & (past < comptime!(self.units)) {
            total = join::<A, P>(total, heads[past], largest);
            open = self.marks[past] == 0;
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

/// The sums are those of [`super::totals::Totals`], as the `P` lanes of a vector.
#[cube(launch_unchecked, address_type = "dynamic")]
fn softmax_column<E: Float, A: Float, N: Size, P: Size>(
    x: &Strided<E, N>,
    grad: &ComptimeOption<Strided<E, N>>,
    segments: &Boundaries,
    out: &mut Target<E, N>,
    windows: &Windows,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let (trading, width) = (comptime!(windows.trading), N::value());
    let (rows, backward) = (comptime!(trading.items * width), grad.is_some());
    let mut vectors = windows.fetch::<E, N>(x);
    let mut grads = #[comptime]
    match grad {
        ComptimeOption::Some(grad) => windows.fetch::<E, N>(grad),
        ComptimeOption::None => Array::new(comptime!(trading.items)),
    };
    let run = Run::new(
        segments,
        CUBE_POS * windows.step * width,
        rows,
        comptime!(trading.units),
    );
    let mut market = Market::<E, N>::new(trading);
    market.trade(&mut vectors, true);
    if backward {
        market.trade(&mut grads, true);
    }

    let mut largest = Array::<Vector<A, Const<1>>>::new(rows);
    #[unroll]
    for row in 0..rows {
        largest[row] = element::<E, A, N>(&vectors, row);
    }
    run.total::<A, Const<1>>(&mut largest, true);

    let mut powers = Array::<Vector<A, Const<1>>>::new(rows);
    let mut sums = Array::<Vector<A, P>>::new(rows);
    #[unroll]
    for row in 0..rows {
        let power = exp::<A>((element::<E, A, N>(&vectors, row) - largest[row]).extract(0usize));
        powers[row] = Vector::new(power);
        let mut terms = Vector::<A, P>::new(power);
        if backward {
            let flow = weighted::<A, Const<1>>(powers[row], element::<E, A, N>(&grads, row));
            terms.insert(1usize, flow.extract(0usize));
        }
        sums[row] = terms;
    }
    run.total::<A, P>(&mut sums, false);

    #[unroll]
    for item in 0..comptime!(trading.items) {
        let mut results = Vector::<A, N>::empty();
        #[unroll]
        for lane in 0..width {
            let row = comptime!(item * width + lane);
            let scale = inverse::<A>(sums[row].extract(0usize));
            let mut result = powers[row] * Vector::new(scale);
            if backward {
                let mean_grad = Vector::new(sums[row].extract(1usize) * scale);
                result =
                    weighted::<A, Const<1>>(result, element::<E, A, N>(&grads, row) - mean_grad);
            }
            results.insert(lane, result.extract(0usize));
        }
        vectors[item] = Vector::cast_from(results);
    }
    market.trade(&mut vectors, false);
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
