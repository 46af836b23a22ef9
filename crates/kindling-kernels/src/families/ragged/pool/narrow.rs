//! Pooling many short segments whose rows are a few bytes each.
//!
//! A vector then spans several segments, so groups would mask off much of what they load. Instead a
//! cube copies its segments' rows to shared memory in whole vectors, a window at a time, and each
//! unit walks one column of one segment there.

use cubecl::prelude::*;

use super::partial::{Partial, Reduction, neutral};
use super::results::{Buffers, Results};
use crate::families::ragged::policy::pool::{NARROW_LOADS, NARROW_UNROLL};
use crate::launch::{KernelError, Launcher, Strided, TensorHandle};
use crate::primitives::segments::{Boundaries, DeviceSegments};

pub(super) fn launch(
    launcher: &Launcher,
    x: &TensorHandle,
    segments: &DeviceSegments,
    buffers: &Buffers,
) -> Result<(), KernelError> {
    let (units, width) = (launcher.units(), launcher.vector_width(x.dtype));
    let (columns, count) = (x.shape()[1], segments.counts.segments());
    let cubes = count.div_ceil(units / columns);
    // The half of a `Window` that is not in use takes a vector's room, and may be padded by another.
    let loads = NARROW_LOADS.min((launcher.shared_bytes() / (width * x.dtype.size()) - 2) / units);
    let grid = launcher.grid(cubes, units, [x, buffers.pooled, &segments.table])?;
    // SAFETY: `Strided` keeps reads within `x`; a unit past the last segment writes nothing.
    unsafe {
        pool_narrow::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            width,
            Strided::row_major(x, width),
            segments.arg(),
            buffers.results(),
            count,
            columns,
            units,
            loads,
            buffers.types(),
        );
    }
    Ok(())
}

/// Rows in shared memory. One column is read back in vectors, and several in elements.
#[derive(CubeType)]
struct Window<E: Float, N: Size> {
    vectors: Shared<[Vector<E, N>]>,
    elements: Shared<[E]>,
    #[cube(comptime)]
    columns: usize,
}

#[cube]
impl<E: Float, N: Size> Window<E, N> {
    fn new(#[comptime] vectors: usize, #[comptime] columns: usize) -> Window<E, N> {
        let width = N::value();
        Window::<E, N> {
            vectors: Shared::new_slice(comptime!(if columns == 1 { vectors } else { 1 })),
            elements: Shared::new_aligned_slice(
                comptime!(if columns == 1 { 1 } else { vectors * width }),
                16usize,
            ),
            columns,
        }
    }

    fn set(&mut self, index: usize, vector: Vector<E, N>) {
        if comptime!(self.columns == 1) {
            self.vectors[index] = vector;
        } else {
            #[unroll]
            for lane in 0..N::value() {
                self.elements[index * N::value() + lane] = vector.extract(lane);
            }
        }
    }

    /// Adds to `total` one column's elements, from `first` up to `stop`, and gives the next one's
    /// place. The window starts at `origin` in the input.
    fn reduce<A: Float>(
        &self,
        total: &mut Partial<A>,
        first: usize,
        stop: usize,
        origin: usize,
        #[comptime] reduction: Reduction,
    ) -> usize {
        if comptime!(self.columns == 1) {
            self.reduce_vectors::<A>(total, first, stop, origin, reduction)
        } else {
            self.reduce_elements::<A>(total, first, stop, origin, reduction)
        }
    }

    /// Shared memory is the limit, so this reads whole vectors and masks off their ends.
    fn reduce_vectors<A: Float>(
        &self,
        total: &mut Partial<A>,
        first: usize,
        stop: usize,
        origin: usize,
        #[comptime] reduction: Reduction,
    ) -> usize {
        let (width, count) = (N::value(), stop.max(first) - first);
        let mut vector = first / width;
        while (vector * width < first + count) & (count > 0) {
            let values = Vector::<A, N>::cast_from(self.vectors[vector]);
            #[unroll]
            for lane in 0..width {
                let place = vector * width + lane;
                let value = select(
                    place - first < count,
                    values.extract(lane),
                    neutral::<A>(reduction),
                );
                total.push(value, origin + place, reduction);
            }
            vector += 1;
        }
        first + count
    }

    fn reduce_elements<A: Float>(
        &self,
        total: &mut Partial<A>,
        first: usize,
        stop: usize,
        origin: usize,
        #[comptime] reduction: Reduction,
    ) -> usize {
        let columns = comptime!(self.columns);
        let mut at = first;
        #[unroll]
        for stage in 0..2usize {
            let reads = comptime!(if stage == 0 { NARROW_UNROLL } else { 1 });
            while at + comptime!((reads - 1) * columns) < stop {
                #[unroll]
                for _ in 0..reads {
                    total.push(A::cast_from(self.elements[at]), origin + at, reduction);
                    at += columns;
                }
            }
        }
        at
    }
}

/// `columns` is comptime, as there are at most 16, and the inner loop is then a load and an add.
#[cube(launch_unchecked, address_type = "dynamic")]
fn pool_narrow<E: Float, A: Float, I: Int, N: Size>(
    x: &Strided<E, N>,
    segments: &Boundaries,
    results: &mut Results<E, I>,
    count: usize,
    #[comptime] columns: usize,
    #[comptime] units: usize,
    #[comptime] loads: usize,
    #[define(E, A, I)] _types: [ElemType; 3],
) {
    let (reduction, width) = (comptime!(results.reduction), N::value());
    let (unit, per_cube) = (UNIT_POS as usize, comptime!(units / columns));
    let first = (CUBE_POS * per_cube).min(count);
    let past = (first + per_cube).min(count);
    let (in_cube, column) = (unit / columns, unit % columns);
    let id = (first + in_cube).min(past);
    let (start, end) = (segments.start(id), segments.start((id + 1).min(past)));

    let window_len = comptime!(units * loads * width);
    let mut window = Window::<E, N>::new(comptime!(units * loads), columns);
    let mut window_start = segments.start(first) * columns / width * width;
    let cube_end = segments.start(past) * columns;
    let mut position = start * columns + column;
    let mut total = Partial::<A>::new(reduction);
    while window_start < cube_end {
        let mut loaded = Array::<Vector<E, N>>::new(loads);
        #[unroll]
        for load in 0..loads {
            loaded[load] =
                x.vector((window_start / width + load * units + unit).min((cube_end - 1) / width));
        }
        sync_cube();
        #[unroll]
        for load in 0..loads {
            window.set(load * units + unit, loaded[load]);
        }
        sync_cube();

        let first = position.max(window_start) - window_start;
        let stop = (end * columns)
            .max(window_start)
            .min(window_start + window_len)
            - window_start;
        position =
            window_start + window.reduce::<A>(&mut total, first, stop, window_start, reduction);
        window_start += window_len;
    }
    if id < past {
        total.origin /= columns;
        results.write::<A>(id, column, total, start, end);
    }
}
