//! A cube's window of rows, and each unit's run of them.

use cubecl::prelude::*;

use crate::launch::{Strided, Target};
use crate::primitives::exchange::{ExchangeShape, first_striped};
use crate::primitives::operator::{Max, ReduceOp};
use crate::primitives::segments::Boundaries;

/// Sizes count vectors.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Windows {
    step: usize,
    margin: usize,
    #[cube(comptime)]
    pub exchange_shape: ExchangeShape,
}

#[cube]
impl Windows {
    /// This unit's `item`th vector to move, counted from the window's start.
    fn striped(&self, item: usize) -> usize {
        first_striped(comptime!(self.exchange_shape)) + item * comptime!(self.exchange_shape.stripe)
    }

    pub fn fetch<E: Float, N: Size>(&self, input: &Strided<E, N>) -> Array<Vector<E, N>> {
        let mut vectors = Array::new(comptime!(self.exchange_shape.items));
        #[unroll]
        for item in 0..comptime!(self.exchange_shape.items) {
            vectors[item] = input.vector(CUBE_POS * self.step + self.striped(item));
        }
        vectors
    }

    pub fn store<E: Float, N: Size>(&self, vectors: &Array<Vector<E, N>>, out: &mut Target<E, N>) {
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
pub(super) struct Run {
    first_row: usize,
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
    pub fn new(segments: &Boundaries, windows: &Windows, #[comptime] width: usize) -> Run {
        let (unit, units) = (UNIT_POS as usize, comptime!(windows.exchange_shape.units));
        let rows = comptime!(windows.exchange_shape.items * width);
        let first_row = CUBE_POS * windows.step * width + unit * rows;
        let found = segments.starts_from(first_row.min(segments.rows));
        let starts = (found & comptime!(u32::MAX >> (32 - rows))) | u32::cast_from(unit == 0);
        let mut head_flags = Shared::<[u32]>::new_slice(units);
        head_flags[unit] = starts;
        Run {
            first_row,
            starts,
            head_flags,
            rows,
            units,
        }
    }

    /// The rank of the segment that holds the first row, or of the last one if there is no such row.
    pub fn first_rank(&self, segments: &Boundaries) -> usize {
        segments.rank(self.first_row.min(segments.rows - 1))
    }

    /// The segments that start after the first row, up to and including `row`.
    pub fn started_by(&self, #[comptime] row: usize) -> usize {
        (self.starts & comptime!(u32::MAX >> (31 - row) & !1)).count_ones() as usize
    }

    /// For each row, the largest element of its segment. Every unit must call it.
    pub fn maxima<E: Float, A: Float, N: Size>(
        &self,
        vectors: &Array<Vector<E, N>>,
    ) -> Array<Vector<A, Const<1>>> {
        let mut largest = Array::<Vector<A, Const<1>>>::new(comptime!(self.rows));
        #[unroll]
        for row in 0..comptime!(self.rows) {
            // Never -inf, so that an element of -inf is 0 even where all are.
            largest[row] = max(
                element::<E, A, N>(vectors, row),
                Vector::new(A::min_value()),
            );
        }
        self.total::<Max, A, Const<1>>(&mut largest, A::min_value());
        largest
    }

    /// Replaces each value with the reduction of its segment, which `neutral` does not change.
    /// Every unit must call it.
    pub fn total<O: ReduceOp, A: Float, P: Size>(
        &self,
        values: &mut Array<Vector<A, P>>,
        neutral: A,
    ) {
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

#[cube]
pub(super) fn element<E: Float, A: Float, N: Size>(
    vectors: &Array<Vector<E, N>>,
    #[comptime] row: usize,
) -> Vector<A, Const<1>> {
    let width = N::value();
    Vector::new(A::cast_from(
        vectors[comptime!(row / width)].extract(comptime!(row % width)),
    ))
}
