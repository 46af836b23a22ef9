//! Gradients that go straight to their places, through shared memory where a line fits there.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use crate::families::sort::lines::segment_start;
use crate::families::sort::policy::{ITEMS, UNSORTED_ITEMS};
use crate::launch::{KernelError, Launcher, Optional, Output, Strided, TensorHandle, buffer};
use crate::primitives::segments::{Boundaries, DeviceSegments};

/// Fills `out`. `grad` is not empty.
pub(super) fn unsort(
    launcher: &Launcher,
    indices: &TensorHandle,
    grad: &TensorHandle,
    segments: Option<&DeviceSegments>,
    dim: usize,
    out: &Output,
) -> Result<(), KernelError> {
    let (shape, count) = (out.tensor.shape(), grad.shape().num_elements());
    let (len, keep) = (shape[dim], grad.shape()[dim]);
    let (inner, units) = (shape[dim + 1..].iter().product::<usize>(), launcher.units());
    let tile = (units * UNSORTED_ITEMS).min(launcher.shared_bytes() / grad.dtype.size());
    let grid = |cubes| launcher.grid(cubes, units, [indices, grad, &out.tensor]);
    let (client, types) = (launcher.client(), [grad.dtype, indices.dtype]);
    let (to, slabs) = (buffer(&out.tensor), tile / (len * inner));
    if slabs > 0 {
        let (taken, given) = (slabs * keep * inner, slabs * len * inner);
        let grid = grid(count.div_ceil(taken))?;
        let shares = SharesLaunch::new(taken, given, shape.num_elements());
        // SAFETY: `Strided` keeps reads within its tensor, and an index is held within its line, which
        // is within this cube's share.
        unsafe {
            unsort_in_cubes::launch_unchecked(
                client,
                grid.count,
                grid.dim,
                grid.address,
                Moves::arg(indices, grad, segments, dim, len),
                to,
                shares,
                tile,
                types,
            );
        }
    } else {
        if keep < len {
            out.clear(launcher)?;
        }
        let grid = grid(count.div_ceil(units))?;
        // SAFETY: as above.
        unsafe {
            scatter::launch_unchecked(
                client,
                grid.count,
                grid.dim,
                grid.address,
                Moves::arg(indices, grad, segments, dim, len),
                to,
                types,
            );
        }
    }
    Ok(())
}

/// The gradient is `[outer, keep, inner]`, and the result `[outer, len, inner]`.
#[derive(CubeType, CubeLaunch)]
struct Moves<E: Float, I: Int> {
    grad: Strided<E, Const<1>>,
    indices: Strided<I, Const<1>>,
    segments: Optional<Boundaries>,
    count: usize,
    len: usize,
    by_keep: FastDivmod<usize>,
    inner: usize,
    by_inner: FastDivmod<usize>,
}

impl<E: Float, I: Int> Moves<E, I> {
    fn arg(
        indices: &TensorHandle,
        grad: &TensorHandle,
        segments: Option<&DeviceSegments>,
        dim: usize,
        len: usize,
    ) -> MovesLaunch<E, I> {
        let inner = grad.shape()[dim + 1..].iter().product();
        MovesLaunch::new(
            Strided::row_major(grad, 1),
            Strided::row_major(indices, 1),
            segments.map(DeviceSegments::arg),
            grad.shape().num_elements(),
            len,
            grad.shape()[dim],
            inner,
            inner,
        )
    }
}

#[cube]
impl<E: Float, I: Int> Moves<E, I> {
    /// Where in the result the gradient's element number `job` goes.
    fn place(&self, job: usize) -> usize {
        let (rest, inner) = self.by_inner.div_mod(job);
        let (outer, rank) = self.by_keep.div_mod(rest);
        let index = usize::cast_from(self.indices.element(job));
        let position = segment_start(&self.segments, rank) + index;
        (outer * self.len + position.min(self.len - 1)) * self.inner + inner
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn scatter<E: Float, I: Int>(
    moves: &Moves<E, I>,
    out: &mut [E],
    #[define(E, I)] _types: [ElemType; 2],
) {
    let job = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    if job < moves.count {
        out[moves.place(job)] = moves.grad.element(job);
    }
}

/// The elements of the gradient that a cube takes, and those of the result that it gives. Both are
/// of the same whole lines.
#[derive(CubeType, CubeLaunch)]
struct Shares {
    taken: usize,
    given: usize,
    all_given: usize,
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn unsort_in_cubes<E: Float, I: Int>(
    moves: &Moves<E, I>,
    out: &mut [E],
    shares: &Shares,
    #[comptime] tile: usize,
    #[define(E, I)] _types: [ElemType; 2],
) {
    let (unit, units) = (UNIT_POS as usize, CUBE_DIM as usize);
    let (start, first_place) = (CUBE_POS * shares.taken, CUBE_POS * shares.given);
    let end = (start + shares.taken).min(moves.count);
    let mut unsorted = Shared::<[E]>::new_slice(tile);
    for slot in range_stepped(unit, tile, units) {
        unsorted[slot] = E::from_int(0);
    }
    sync_cube();
    for first in range_stepped(start + unit, end, units * ITEMS) {
        let mut places = Array::<usize>::new(ITEMS);
        let mut values = Array::<E>::new(ITEMS);
        #[unroll]
        for item in 0..ITEMS {
            let job = (first + item * units).min(end - 1);
            places[item] = moves.place(job);
            values[item] = moves.grad.element(job);
        }
        #[unroll]
        for item in 0..ITEMS {
            if first + item * units < end {
                unsorted[places[item] - first_place] = values[item];
            }
        }
    }
    sync_cube();
    let last_place = (first_place + shares.given).min(shares.all_given);
    for place in range_stepped(first_place + unit, last_place, units) {
        out[place] = unsorted[place - first_place];
    }
}
