//! The two numbers that the backward pass needs of each query: its normalizer, and the weighted mean
//! of its weights' gradients. That mean equals the dot product of its output and the output's gradient.

use cubecl::prelude::*;

use super::attended::Attended;
use super::heads::Heads;
use super::inputs::AttentionInputs;
use super::policy::DOT_LOADS;
use crate::launch::{KernelError, Launcher, Strided, TensorHandle, buffer, scratch};
use crate::primitives::groups::Groups;
use crate::primitives::operator::Sum;
use crate::primitives::reduce::GroupReduce;

/// Gives `[key heads, slots, 2]`.
pub(super) fn query_stats(
    launcher: &Launcher,
    inputs: &AttentionInputs,
    Attended {
        output,
        normalizers,
    }: &Attended,
    grad: &TensorHandle,
) -> Result<TensorHandle, KernelError> {
    let (places, dim) = (normalizers.shape()[0], output.shape()[2]);
    let stats = scratch(launcher, &[places, 2], normalizers.dtype);
    let width = launcher.vector_width_dividing(output.dtype, dim);
    let (size, loads) = match launcher.is_software() {
        true => (1, 1),
        false => ((dim / width).div_ceil(DOT_LOADS), DOT_LOADS),
    };
    let size = launcher.units_up_to(size.next_power_of_two());
    let groups = Groups::new(launcher, launcher.units(), size);
    let grid = launcher.grid(
        places.div_ceil(groups.count()),
        groups.units,
        [output, grad, &stats],
    )?;
    // SAFETY: `Strided` keeps every read within its tensor, and `stats` has all the places.
    unsafe {
        gather_stats::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            width,
            Strided::row_major(output, width),
            Strided::row_major(grad, width),
            Strided::row_major(normalizers, 1),
            buffer(&stats),
            Heads::arg(inputs),
            dim / width,
            groups,
            loads,
            [output.dtype, stats.dtype],
        );
    }
    Ok(stats)
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn gather_stats<E: Float, A: Float, N: Size>(
    output: &Strided<E, N>,
    grad: &Strided<E, N>,
    normalizers: &Strided<A, Const<1>>,
    stats: &mut [Vector<A, Const<2>>],
    heads: &Heads,
    vectors: usize,
    #[comptime] groups: Groups,
    #[comptime] loads: usize,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let (unit, size) = (UNIT_POS as usize, comptime!(groups.size));
    let head = CUBE_POS * comptime!(groups.count()) + unit / size;
    let place = heads.place(head);
    let mut both = Vector::<A, Const<2>>::new(normalizers.element(place));
    let mut dot = A::from_int(0);
    for first in range_stepped(unit % size, vectors, comptime!(loads * size)) {
        #[unroll]
        for load in 0..loads {
            let vector = first + load * size;
            let index = head * vectors + vector;
            let products = Vector::<A, N>::cast_from(output.vector(index))
                * Vector::<A, N>::cast_from(grad.vector(index));
            let mut sum = dot;
            #[unroll]
            for lane in 0..N::value() {
                sum += products.extract(lane);
            }
            dot = select(vector < vectors, sum, dot);
        }
    }
    let mut group = GroupReduce::<A, Const<1>>::plane_raking(groups);
    let mean = group.reduce::<Sum>(Vector::new(dot)).extract(0usize);
    if (head < heads.count) & (unit % size == 0) {
        both.insert(1usize, mean);
        stats[place] = both;
    }
}
