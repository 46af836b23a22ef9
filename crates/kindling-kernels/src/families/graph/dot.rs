//! The dot product of the two ends of each edge.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::heads::{Heads, dims};
use super::policy::{DOT_CUBE, DOT_EDGES, DOT_ROUNDS, DOT_SECTOR, DOT_UNITS, DOT_VECTORS};
use super::table::{DeviceGraph, Edges, End};
use crate::launch::{KernelError, Launcher, Output, Target, TensorHandle, accumulator, check};
use crate::primitives::groups::Groups;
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
    let (vectors, units) = (dim / width, launcher.units_up_to(DOT_CUBE));
    let wanted = vectors.div_ceil(DOT_VECTORS).max(vectors.min(DOT_SECTOR));
    let group = wanted.next_power_of_two().min(DOT_UNITS).min(units);
    let groups = Groups::new(launcher, units, group);
    let batches = counts.edges.div_ceil(DOT_ROUNDS * DOT_EDGES);
    let cubes = (batches * heads).div_ceil(groups.count());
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
            groups,
            [source.dtype, dtype, accumulator(dtype)],
        );
    }
    Ok(out.finish())
}

/// A group of units takes one head of a batch of edges. They go in the order of their targets, so
/// that only the sources' rows miss the cache.
#[cube(launch_unchecked, address_type = "dynamic")]
fn multiply_ends<E: Float, O: Float, A: Float, N: Size>(
    source: &Heads<E, N>,
    target: &Heads<E, N>,
    edges: &Edges,
    out: &mut Target<O, Const<1>>,
    heads: usize,
    by_heads: FastDivmod<usize>,
    vectors: usize,
    #[comptime] groups: Groups,
    #[define(E, O, A)] _types: [ElemType; 3],
) {
    let (unit, group) = (UNIT_POS as usize, comptime!(groups.size));
    let (batch, head) = by_heads.div_mod(CUBE_POS * comptime!(groups.count()) + unit / group);
    let mut members = GroupReduce::<A, Const<DOT_EDGES>>::plane_raking(groups);
    for round in 0..DOT_ROUNDS {
        let first = (batch * DOT_ROUNDS + round) * DOT_EDGES;
        let mut numbers = Array::<usize>::new(DOT_EDGES);
        #[unroll]
        for edge in 0..DOT_EDGES {
            numbers[edge] = edges.number((first + edge).min(edges.count - 1));
        }
        let mut dots = Vector::<A, Const<DOT_EDGES>>::new(A::new(0.0f32));
        for vector in range_stepped(unit % group, vectors, group) {
            #[unroll]
            for edge in 0..DOT_EDGES {
                let position = (first + edge).min(edges.count - 1);
                let from = source.vector(edges.neighbour(position), head, vector);
                let to = target.vector(edges.node(position), head, vector);
                dots.insert(edge, add_products::<E, A, N>(dots.extract(edge), from, to));
            }
        }
        let totals = members.reduce::<Sum>(dots);
        #[unroll]
        for edge in 0..DOT_EDGES {
            if members.leads() & (first + edge < edges.count) {
                let place = numbers[edge] * heads + head;
                out.write(place, Vector::cast_from(totals.extract(edge)));
            }
        }
    }
}

#[cube]
fn add_products<E: Float, A: Float, N: Size>(sum: A, a: Vector<E, N>, b: Vector<E, N>) -> A {
    let products = Vector::<A, N>::cast_from(a) * Vector::<A, N>::cast_from(b);
    let mut total = sum;
    #[unroll]
    for lane in 0..N::value() {
        total += products.extract(lane);
    }
    total
}
