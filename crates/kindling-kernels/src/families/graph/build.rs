//! Sorting a graph's edges into its table.

use cubecl::prelude::*;

use super::table::{
    DeviceGraph, Edges, End, GraphCounts, NEIGHBOUR, NODE, NUMBER, OFFSETS, PLACE, TARGET,
};
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Output, Strided, TensorHandle, buffer, check,
};
use crate::primitives::integers::count_below;
use crate::primitives::radix_sort::{Entry, radix_sort};

/// Builds a graph from the `i32` ids of its edges' ends. An id out of range counts as the last node.
///
/// Without `sources`, each edge has a source of its own, whose id is the edge's number.
pub fn build_graph(
    launcher: &Launcher,
    sources: Option<&TensorHandle>,
    targets: &TensorHandle,
    counts: GraphCounts,
) -> Result<DeviceGraph, KernelError> {
    check_ends(sources, targets, counts)?;
    launcher.check_addressable(counts.words())?;
    let out = Output::row_major(launcher, &[counts.words()], i32::elem_type_native(), 1);
    if counts.edges == 0 {
        out.clear(launcher)?;
    }
    let table = out.finish();
    let graph = DeviceGraph { table, counts };
    if counts.edges > 0 {
        sort_by_target(launcher, &graph, sources, targets)?;
        sort_by_source(launcher, &graph, sources.is_none())?;
    }
    Ok(graph)
}

fn check_ends(
    sources: Option<&TensorHandle>,
    targets: &TensorHandle,
    counts: GraphCounts,
) -> Result<(), KernelError> {
    let named = sources.map(|ids| ("sources", ids));
    for (name, ids) in named.into_iter().chain([("targets", targets)]) {
        check::dtype(name, ids, i32::elem_type_native())?;
        check::shape(name, ids, &[counts.edges])?;
    }
    let fits = counts.edges.max(counts.sources).max(counts.targets) <= GraphCounts::LIMIT;
    let has_ends = counts.edges == 0 || counts.sources.min(counts.targets) > 0;
    if fits && has_ends && (sources.is_some() || counts.sources == counts.edges) {
        Ok(())
    } else {
        Err(KernelError::Argument(format!("no graph has {counts:?}")))
    }
}

/// `count` words of `tensor`'s buffer, `stride` apart.
fn words(tensor: &TensorHandle, count: usize, stride: usize) -> TensorHandle {
    let (handle, dtype) = (tensor.handle.clone(), u32::elem_type_native());
    TensorHandle::new(handle, vec![count], vec![stride], dtype)
}

fn sort_by_target(
    launcher: &Launcher,
    graph: &DeviceGraph,
    sources: Option<&TensorHandle>,
    targets: &TensorHandle,
) -> Result<(), KernelError> {
    let (counts, units) = (graph.counts, launcher.units());
    let sorted = radix_sort(launcher, targets, counts.targets as u32 - 1)?;
    let cubes = counts.edges.max(counts.targets + 1).div_ceil(units);
    let grid = launcher.grid(
        cubes,
        units,
        [&graph.table, targets].into_iter().chain(sources),
    )?;
    // SAFETY: the sort gives each number once, and the kernel guards both of its parts.
    unsafe {
        fill_by_target::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            buffer(&sorted),
            Strided::row_major(&words(&sorted, counts.edges, 2), 1),
            sources.map(|ids| Strided::row_major(ids, 1)),
            Strided::row_major(targets, 1),
            graph.sorted_by(End::Target),
            counts.sources as u32 - 1,
            counts.targets,
        );
    }
    Ok(())
}

/// A unit fills one position, one number and one offset.
#[cube(launch_unchecked, address_type = "dynamic")]
fn fill_by_target(
    sorted: &[Entry],
    keys: &Strided<u32, Const<1>>,
    sources: &Optional<Strided<u32, Const<1>>>,
    targets: &Strided<u32, Const<1>>,
    edges: &mut Edges,
    last_source: u32,
    nodes: usize,
) {
    let index = ABSOLUTE_POS;
    if index < edges.count {
        let entry = sorted[index];
        let target = entry.extract(0usize) as usize;
        let number = entry.extract(1usize) as usize;
        let mut source = number;
        #[comptime]
        if let Optional::Some(sources) = sources {
            source = sources.element(number).min(last_source) as usize;
        }
        edges.set(NEIGHBOUR, index, source);
        edges.set(NODE, index, target);
        edges.set(NUMBER, index, number);
        edges.set(
            TARGET,
            index,
            (targets.element(index) as usize).min(nodes - 1),
        );
    }
    if index <= nodes {
        let start = count_below::<u32>(keys, edges.count, index as u32);
        edges.set(OFFSETS, index, start);
    }
}

/// Sorts the order by target again, so that each source meets its targets in rising order. Where
/// the sources are the edges' numbers, their order is known already.
fn sort_by_source(
    launcher: &Launcher,
    graph: &DeviceGraph,
    sources_are_numbers: bool,
) -> Result<(), KernelError> {
    const { assert!(NEIGHBOUR == 0) };
    let (counts, units) = (graph.counts, launcher.units());
    let sources = words(&graph.table, counts.edges, 1);
    let sort = || radix_sort(launcher, &sources, counts.sources as u32 - 1);
    let sorted = (!sources_are_numbers).then(sort).transpose()?;
    let grid = launcher.grid(counts.edges.div_ceil(units), units, [&graph.table])?;
    // SAFETY: both the sort's values and the numbers are permutations of the positions.
    unsafe {
        fill_by_source::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            sorted.as_ref().map(buffer),
            graph.sorted_by(End::Target),
        );
    }
    Ok(())
}

/// A unit fills one position by source.
#[cube(launch_unchecked, address_type = "dynamic")]
fn fill_by_source(sorted: &Optional<Box<[Entry]>>, edges: &mut Edges) {
    let index = ABSOLUTE_POS;
    if index < edges.count {
        #[comptime]
        match sorted {
            Optional::Some(sorted) => {
                let entry = sorted[index];
                let from = entry.extract(1usize) as usize;
                let (target, number) = (edges.node(from), edges.number(from));
                let place = from - edges.start(target);
                edges.set_by_source(index, entry.extract(0usize) as usize, target, number);
                edges.set(PLACE, index, place);
            }
            Optional::None => {
                // Only the places need a random store, from each position by target.
                let (target, number) = (edges.get(TARGET, index), edges.number(index));
                let place = index - edges.start(edges.node(index));
                edges.set_by_source(index, index, target, index);
                edges.set(PLACE, number, place);
            }
        }
    }
}
