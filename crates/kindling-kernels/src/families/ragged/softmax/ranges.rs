//! The kernels that walk the rows: one totals chunks, one writes a result for each row, and one
//! a result for each segment.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::chunks::Workspace;
use super::pass::Pass;
use super::tile::{Inputs, RowSlice};
use super::writer::Writer;
use crate::launch::{KernelError, Optional, OptionalExpand, Output, Target};
use crate::primitives::math::{agree, infinity};
use crate::primitives::online_softmax::OnlineSoftmax;
use crate::primitives::segments::Boundaries;

pub(super) fn total_chunks(pass: &Pass) -> Result<(), KernelError> {
    let plan = &pass.plan;
    let cubes = plan.cubes(plan.chunks, plan.chunk_depth);
    let grid = pass
        .launcher
        .grid(cubes, plan.shape.units, pass.tensors())?;
    // SAFETY: slices come from the table, whose rows are the inputs', and the workspace has an
    // entry for each chunk. An idle unit reads the first row and writes nothing.
    unsafe {
        softmax_totals::launch_unchecked(
            pass.launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            plan.width,
            Inputs::arg(pass),
            pass.segments.arg(),
            Groups::arg(pass),
            Workspace::arg(pass),
            pass.types(),
        );
    }
    Ok(())
}

pub(super) fn normalize(pass: &Pass, out: &Output) -> Result<(), KernelError> {
    let plan = &pass.plan;
    let cubes = plan.cubes(plan.chunks, plan.chunk_depth)
        + plan.cubes(pass.segments.counts.segments(), plan.segment_depth);
    let grid = pass
        .launcher
        .grid(cubes, plan.shape.units, pass.tensors())?;
    // SAFETY: as for `total_chunks`; `Target` keeps every write within the result.
    unsafe {
        softmax_results::launch_unchecked(
            pass.launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            plan.width,
            Inputs::arg(pass),
            pass.segments.arg(),
            Groups::arg(pass),
            Workspace::arg(pass),
            out.arg(),
            pass.types(),
        );
    }
    Ok(())
}

pub(super) fn log_sums(pass: &Pass, out: &Output) -> Result<(), KernelError> {
    let plan = &pass.plan;
    let cubes = plan.cubes(pass.segments.counts.segments(), plan.segment_depth);
    let tensors = pass.tensors().chain([&out.tensor]);
    let grid = pass.launcher.grid(cubes, plan.shape.units, tensors)?;
    // SAFETY: as for `normalize`.
    unsafe {
        softmax_log_sums::launch_unchecked(
            pass.launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            plan.width,
            Inputs::arg(pass),
            pass.segments.arg(),
            Groups::arg(pass),
            Workspace::arg(pass),
            out.arg(),
            pass.types(),
        );
    }
    Ok(())
}

#[derive(CubeType, CubeLaunch)]
struct Groups {
    by_blocks: FastDivmod<usize>,
    breadth_log2: usize,
    segment_depth_log2: usize,
    chunk_depth_log2: usize,
    /// Cubes of chunks come before those of segments.
    chunk_cubes: usize,
    chunks: usize,
    segments: usize,
}

/// A unit's part in its group's range.
#[derive(CubeType)]
struct Task {
    slice: RowSlice,
    /// Whether there is such a range, and such a vector in its rows.
    exists: bool,
    /// Whether the range is this group's to walk. A segment that is cut is not, though its chunks are.
    active: bool,
    /// The number of the chunk or segment.
    range: usize,
    segment: usize,
    /// Where the range's whole segment starts.
    segment_start: usize,
}

impl Groups {
    fn arg(pass: &Pass) -> GroupsLaunch {
        let plan = &pass.plan;
        GroupsLaunch::new(
            plan.blocks(),
            plan.breadth.ilog2() as usize,
            plan.segment_depth.ilog2() as usize,
            plan.chunk_depth.ilog2() as usize,
            plan.cubes(plan.chunks, plan.chunk_depth),
            plan.chunks,
            pass.segments.counts.segments(),
        )
    }
}

#[cube]
impl Groups {
    fn breadth(&self) -> usize {
        1usize << self.breadth_log2
    }

    /// This unit's task, as part of cube number `cube` of those for chunks or for segments.
    fn task<A: Float, N: Size>(
        &self,
        segments: &Boundaries,
        workspace: &Workspace<A, N>,
        cube: usize,
        of_chunks: bool,
    ) -> Task {
        let depth_log2 = select(of_chunks, self.chunk_depth_log2, self.segment_depth_log2);
        let (depth, unit) = (1usize << depth_log2, UNIT_POS as usize);
        let size_log2 = depth_log2 + self.breadth_log2;
        let group = cube * (CUBE_DIM as usize >> size_log2) + (unit >> size_log2);
        let (range, block) = self.by_blocks.div_mod(group);
        let vector = (block << self.breadth_log2) + (unit & (self.breadth() - 1));

        let exists =
            (range < select(of_chunks, self.chunks, self.segments)) & (vector < workspace.vectors);
        let mut segment = 0usize;
        let mut segment_start = 0usize;
        let mut start = 0usize;
        let mut end = 0usize;
        let mut active = false;
        if exists {
            let cut = workspace.cut(range);
            segment = range;
            if of_chunks {
                segment = segments.id(cut);
            }
            segment_start = segments.start(segment);
            start = segment_start;
            end = segments.end(segment);
            active = agree(end - start > workspace.split_above, of_chunks);
            if of_chunks {
                // A segment's first chunk reaches back to its start.
                start = select(cut - start < workspace.rows, start, cut);
                end = end.min(cut + workspace.rows);
            }
        }
        let slice = RowSlice {
            first: start + ((unit >> self.breadth_log2) & (depth - 1)),
            end: select(active, end, 0),
            step: depth,
            vector: vector.min(workspace.vectors - 1),
        };
        Task {
            slice,
            exists,
            active,
            range,
            segment,
            segment_start,
        }
    }
}

/// Takes in the rows of `slice` from `first` on, a batch at a time.
#[cube]
fn add_rest<E: Float, A: Float, N: Size>(
    totals: &mut OnlineSoftmax<A, N>,
    inputs: &Inputs<E, N>,
    slice: &RowSlice,
    first: usize,
    #[comptime] batch: usize,
) {
    let mut row = first;
    while row < slice.end {
        let tile = inputs.tile(slice, row, batch);
        tile.add_to::<A>(totals, slice, row == first);
        row += batch * slice.step;
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn softmax_totals<E: Float, A: Float, N: Size>(
    inputs: &Inputs<E, N>,
    segments: &Boundaries,
    groups: &Groups,
    workspace: &mut Workspace<A, N>,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let shape = comptime!(workspace.shape);
    let task = groups.task::<A, N>(segments, &*workspace, CUBE_POS, true);
    let slice = &task.slice;
    let mut totals = workspace.no_totals();
    add_rest::<E, A, N>(
        &mut totals,
        inputs,
        slice,
        slice.first,
        comptime!(shape.tile_rows),
    );
    let mut group = workspace.group(groups.breadth(), groups.breadth() * slice.step);
    totals.all_reduce(&mut group);
    if task.active & group.leads() {
        workspace.set(task.range, slice.vector, &totals);
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn softmax_results<E: Float, A: Float, N: Size>(
    inputs: &Inputs<E, N>,
    segments: &Boundaries,
    groups: &Groups,
    workspace: &Workspace<A, N>,
    out: &mut Target<E, N>,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let shape = comptime!(workspace.shape);
    let (tile_rows, batch) = (comptime!(shape.tile_rows), comptime!(shape.batch_rows()));
    // Chunks go last to first, so that those totalled most recently are still in cache.
    let of_chunks = (CUBE_POS < groups.chunk_cubes) & comptime!(shape.has_long);
    let cube = select(
        of_chunks,
        groups.chunk_cubes - 1 - CUBE_POS,
        CUBE_POS - groups.chunk_cubes,
    );
    let task = groups.task::<A, N>(segments, workspace, cube, of_chunks);
    let slice = &task.slice;

    let held = inputs.tile(slice, slice.first, tile_rows);
    let rest = slice.first + tile_rows * slice.step;
    let mut totals = workspace.no_totals();
    if !of_chunks {
        add_rest::<E, A, N>(&mut totals, inputs, slice, rest, batch);
    }
    let exps = held.add_to::<A>(&mut totals, slice, of_chunks | (rest >= slice.end));

    // A chunk's totals are in the workspace, so its units have nothing to reduce.
    let size = groups.breadth() * select(of_chunks, 1, slice.step);
    let mut group = workspace.group(groups.breadth(), size);
    let mut factor = totals.all_reduce(&mut group);
    if comptime!(shape.has_long) {
        if of_chunks & task.active {
            factor = totals
                .extend_to(&workspace.get(workspace.chunk_from(task.segment_start), slice.vector));
        }
    }

    let inverse = totals.inverse();
    let mut writer = Writer::<A, N>::new(&totals, inverse, workspace.vectors, shape);
    #[comptime]
    if let Optional::Some(grad) = &inputs.segment_grad {
        writer.shared_grad = Vector::cast_from(grad.run(task.segment, slice.vector * N::value()));
    }
    writer.write::<E>(out, slice, &held, &exps, factor * inverse);
    let mut row = rest;
    while row < slice.end {
        let tile = inputs.tile(slice, row, batch);
        let mut exps = Array::new(batch);
        #[unroll]
        for item in 0..batch {
            exps[item] = totals.exponential(Vector::cast_from(tile.x[item]));
        }
        writer.write::<E>(out, slice, &tile, &exps, inverse);
        row += batch * slice.step;
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn softmax_log_sums<E: Float, A: Float, N: Size>(
    inputs: &Inputs<E, N>,
    segments: &Boundaries,
    groups: &Groups,
    workspace: &Workspace<A, N>,
    out: &mut Target<E, N>,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let shape = comptime!(workspace.shape);
    let task = groups.task::<A, N>(segments, workspace, CUBE_POS, false);
    let slice = &task.slice;
    let mut totals = workspace.no_totals();
    add_rest::<E, A, N>(
        &mut totals,
        inputs,
        slice,
        slice.first,
        comptime!(shape.tile_rows),
    );
    let mut group = workspace.group(groups.breadth(), groups.breadth() * slice.step);
    totals.all_reduce(&mut group);
    if task.exists & group.leads() {
        if comptime!(shape.has_long) {
            if !task.active {
                let first = workspace.chunk_from(task.segment_start);
                totals.extend_to(&workspace.get(first, slice.vector));
            }
        }
        let nothing = totals.sum.equal(&Vector::new(A::new(0.0f32)));
        let log_sum = totals.largest + totals.log_sum();
        let result = select_many(nothing, Vector::new(-infinity::<A>()), log_sum);
        out.write(
            task.segment * workspace.vectors + slice.vector,
            Vector::cast_from(result),
        );
    }
}
