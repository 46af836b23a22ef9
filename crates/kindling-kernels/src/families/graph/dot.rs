//! The dot product of the two ends of each edge.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::heads::{Heads, dims};
use super::policy::{DOT_EDGES, DOT_UNITS};
use super::table::{DeviceGraph, Edges, End};
use crate::launch::{KernelError, Launcher, Output, Target, TensorHandle, accumulator, check};
use crate::primitives::operator::Sum;
use crate::primitives::reduce::GroupReduce;

/// Multiplies each head of an edge's source by that of its target. The result is `[edges, heads]`,
/// in `dtype`, which is the inputs' type or the one that they are summed in.
pub fn edge_dot(
    launcher: &Launcher,
    source: &TensorHandle,
    target: &TensorHandle,
    graph: &DeviceGraph,
    dtype: ElemType,
) -> Result<TensorHandle, KernelError> {
    let counts = graph.counts;
    let [_, heads, dim] = dims("source", source, counts.sources)?;
    check::shape("target", target, &[counts.targets, heads, dim])?;
    check::dtype("target", target, source.dtype)?;
    launcher.check_addressable(check::elements(&[counts.edges, heads])?)?;
    let out = Output::row_major(launcher, &[counts.edges, heads], dtype, 1);
    check::parameter("dtype", &out.tensor, source.dtype)?;
    if out.is_empty() {
        return Ok(out.finish());
    }
    if dim == 0 {
        out.clear(launcher)?;
        return Ok(out.finish());
    }

    let width = launcher.vector_width_dividing(source.dtype, dim);
    let (vectors, units) = (dim / width, launcher.units());
    let group = vectors.next_power_of_two().min(DOT_UNITS).min(units);
    let cubes = (counts.edges.div_ceil(DOT_EDGES) * heads).div_ceil(units / group);
    let grid = launcher.grid(cubes, units, [source, target, &graph.table, &out.tensor])?;
    // SAFETY: positions are held within the edges, and the table's nodes and numbers are within its
    // counts, which the tensors were checked against.
    unsafe {
        multiply_ends::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            width,
            Heads::arg(source, width),
            Heads::arg(target, width),
            graph.sorted_by(End::Target),
            out.arg(),
            heads,
            heads,
            vectors,
            group.ilog2() as usize,
            units,
            [source.dtype, dtype, accumulator(dtype)],
        );
    }
    Ok(out.finish())
}

/// A group of units takes one head of a few edges. They go in the order of their targets, so that
/// only the sources' rows miss the cache.
#[cube(launch_unchecked, address_type = "dynamic")]
fn multiply_ends<E: Float, O: Float, A: Float, N: Size>(
    source: &Heads<E, N>,
    target: &Heads<E, N>,
    edges: &Edges,
    out: &mut Target<O, Const<1>>,
    heads: usize,
    by_heads: FastDivmod<usize>,
    vectors: usize,
    group_log2: usize,
    #[comptime] units: usize,
    #[define(E, O, A)] _types: [ElemType; 3],
) {
    let (unit, group) = (UNIT_POS as usize, 1usize << group_log2);
    let (batch, head) = by_heads.div_mod(CUBE_POS * (units >> group_log2) + (unit >> group_log2));
    let first = batch * DOT_EDGES;

    let mut dots = Vector::<A, Const<DOT_EDGES>>::new(A::new(0.0f32));
    for vector in range_stepped(unit & (group - 1), vectors, group) {
        #[unroll]
        for edge in 0..DOT_EDGES {
            let position = (first + edge).min(edges.count - 1);
            let from = source.vector(edges.neighbour(position), head, vector);
            let to = target.vector(edges.node(position), head, vector);
            let products = Vector::<A, N>::cast_from(from) * Vector::<A, N>::cast_from(to);
            let mut dot = dots.extract(edge);
            #[unroll]
            for lane in 0..N::value() {
                dot += products.extract(lane);
            }
            dots.insert(edge, dot);
        }
    }

    let mut members = GroupReduce::<A, Const<DOT_EDGES>>::raking(1usize, group, units, false);
    let totals = members.reduce::<Sum>(dots);
    #[unroll]
    for edge in 0..DOT_EDGES {
        if members.leads() & (first + edge < edges.count) {
            let place = edges.number(first + edge) * heads + head;
            out.write(place, Vector::cast_from(totals.extract(edge)));
        }
    }
}
