//! The first kernel of pooling: groups reduce short segments, and the chunks of long ones.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::partial::{Partial, Reduction, SharedPartials, neutral};
use super::plan::Plan;
use super::results::{Buffers, Chunks, Results};
use crate::families::ragged::policy::pool::loads;
use crate::launch::{
    KernelError, Launcher, Matrix, Optional, OptionalExpand, RowVectors, Strided, TensorHandle,
};
use crate::primitives::math::agree;
use crate::primitives::reduce::reduce_tree;
use crate::primitives::segments::{Boundaries, DeviceSegments};

pub(super) fn launch(
    launcher: &Launcher,
    plan: &Plan,
    x: &TensorHandle,
    segments: &DeviceSegments,
    buffers: &Buffers,
) -> Result<(), KernelError> {
    let vectors = RowVectors {
        width: plan.width,
        straddle: false,
    };
    let folded = plan.fold > 1;
    let rows = RowsLaunch::new(
        (!folded).then(|| Matrix::arg(x, vectors)),
        folded.then(|| Strided::row_major(x, plan.width)),
        x.shape()[1],
        plan.fold.ilog2() as usize,
    );
    let chunk_cubes = plan.cubes(plan.chunks, plan.chunk_depth);
    let segment_cubes = plan.cubes(segments.counts.segments(), plan.segment_depth);
    let groups = GroupsLaunch::new(
        plan.breadth,
        plan.breadth,
        plan.blocks,
        plan.units / plan.breadth,
        plan.segment_depth.ilog2() as usize,
        plan.chunk_depth.ilog2() as usize,
        chunk_cubes,
        plan.chunks,
        segments.counts.segments(),
    );
    let cubes = (chunk_cubes + segment_cubes) * plan.blocks;
    let grid = launcher.grid(cubes, plan.units, [x, buffers.pooled, &segments.table])?;
    // SAFETY: ranges come from the table, whose rows are those of `x`; a group outside the ranges
    // or columns has an empty range and writes nothing.
    unsafe {
        pool_ranges::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            plan.width,
            rows,
            segments.arg(),
            groups,
            buffers.results(),
            buffers.chunks(plan),
            plan.units,
            loads(x.dtype.size(), buffers.pooling.has_winner()),
            buffers.types(),
        );
    }
    Ok(())
}

/// The input, as a matrix or, when folded, as one sequence.
#[derive(CubeType, CubeLaunch)]
struct Rows<E: Float, N: Size> {
    matrix: Optional<Matrix<E, N>>,
    folded: Optional<Strided<E, N>>,
    columns: usize,
    fold_log2: usize,
}

#[derive(CubeType, CubeLaunch)]
struct Groups {
    breadth: usize,
    by_breadth: FastDivmod<usize>,
    by_blocks: FastDivmod<usize>,
    /// The levels in a cube, all its groups together.
    levels: usize,
    segment_depth_log2: usize,
    chunk_depth_log2: usize,
    /// Cubes of chunks come first, because they run the longest.
    chunk_cubes: usize,
    chunks: usize,
    segments: usize,
}

#[cube]
impl<E: Float, N: Size> Rows<E, N> {
    /// Reduces this unit's vector of every `depth`th step of `start..end`, and stores the lanes.
    fn reduce<A: Float>(
        &self,
        partials: &mut SharedPartials<A>,
        start: usize,
        end: usize,
        vector: usize,
        level: usize,
        depth: usize,
        #[comptime] loads: usize,
        #[comptime] reduction: Reduction,
    ) {
        let width = N::value();
        let mut lanes = Sequence::<Partial<A>>::new();
        #[unroll]
        for _ in 0..width {
            let mut partial = Partial::<A>::new(reduction);
            partial.origin = 0usize;
            lanes.push(partial);
        }

        let step_elements = self.columns << self.fold_log2;
        let last = (end.max(1) - 1) >> self.fold_log2;
        let mut step = (start >> self.fold_log2) + level;
        while (step <= last) & (start < end) {
            let mut loaded = Array::<Vector<E, N>>::new(loads);
            #[unroll]
            for load in 0..loads {
                loaded[load] = self.load((step + load * depth).min(last), vector);
            }
            #[unroll]
            for load in 0..loads {
                let values = Vector::<A, N>::cast_from(loaded[load]);
                #[unroll]
                for lane in 0..width {
                    // The origin is the row or, when folded, the position in the whole input.
                    let mut origin = step;
                    // Past the end the last row repeats, which cannot change a winner.
                    let mut inside = (step <= last) | comptime!(reduction.pooling.has_winner());
                    if comptime!(self.folded.is_some()) {
                        origin = step * step_elements + vector * width + lane;
                        // One comparison, as a position before the range wraps to a huge one.
                        inside = origin - start * self.columns < (end - start) * self.columns;
                    }
                    let value = select(inside, values.extract(lane), neutral::<A>(reduction));
                    lanes.index_mut(lane).push(value, origin, reduction);
                }
                step += depth;
            }
        }
        #[unroll]
        for lane in 0..width {
            partials.set(lane, lanes.index(lane));
        }
    }

    fn load(&self, step: usize, vector: usize) -> Vector<E, N> {
        #[comptime]
        match &self.folded {
            Optional::Some(sequence) => {
                sequence.vector(step * ((self.columns << self.fold_log2) / N::value()) + vector)
            }
            Optional::None => self.matrix.unwrap().run(step, vector * N::value()),
        }
    }

    /// The total for the `column`th column of the group whose first unit is `leader`.
    fn total<A: Float>(
        &self,
        partials: &SharedPartials<A>,
        leader: usize,
        column: usize,
        #[comptime] reduction: Reduction,
    ) -> Partial<A> {
        let width = N::value();
        let mut total = partials.get(leader + column / width, column % width);
        if comptime!(self.folded.is_some()) {
            for row in 1..(1usize << self.fold_log2) {
                let at = row * self.columns + column;
                total.merge(partials.get(leader + at / width, at % width), reduction);
            }
            total.origin /= self.columns;
        }
        total
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn pool_ranges<E: Float, A: Float, I: Int, N: Size>(
    rows: &Rows<E, N>,
    segments: &Boundaries,
    groups: &Groups,
    results: &mut Results<E, I>,
    chunks: &mut Chunks<A>,
    #[comptime] units: usize,
    #[comptime] loads: usize,
    #[define(E, A, I)] _types: [ElemType; 3],
) {
    let reduction = comptime!(results.reduction);
    let width = N::value();
    let (cube, block) = groups.by_blocks.div_mod(CUBE_POS);
    let of_chunks = cube < groups.chunk_cubes;
    let depth_log2 = select(
        of_chunks,
        groups.chunk_depth_log2,
        groups.segment_depth_log2,
    );
    let depth = 1usize << depth_log2;
    let (level_in_cube, across) = groups.by_breadth.div_mod(UNIT_POS as usize);
    let (group, level) = (level_in_cube >> depth_log2, level_in_cube & (depth - 1));
    let groups_in_cube = groups.levels >> depth_log2;
    let in_group = group < groups_in_cube;
    let range = (cube - select(of_chunks, 0, groups.chunk_cubes)) * groups_in_cube + group;

    let mut start = 0usize;
    let mut end = 0usize;
    let mut active = false;
    if in_group & (range < select(of_chunks, groups.chunks, groups.segments)) {
        let mut id = range;
        if of_chunks {
            id = segments.id(range * chunks.rows);
        }
        start = segments.start(id);
        end = segments.end(id);
        active = agree(end - start > chunks.split_above, of_chunks);
        if of_chunks {
            // A segment's first chunk reaches back to its start.
            let cut = range * chunks.rows;
            start = select(cut - start < chunks.rows, start, cut);
            end = end.min(cut + chunks.rows);
        }
    }

    let vector = block * groups.breadth + across;
    let reads = active & (vector * width < rows.columns << rows.fold_log2);
    let mut partials = SharedPartials::<A>::new(units, width, reduction);
    let read_to = select(reads, end, start);
    rows.reduce::<A>(
        &mut partials,
        start,
        read_to,
        vector,
        level,
        depth,
        loads,
        reduction,
    );
    reduce_tree::<SharedPartials<A>>(&mut partials, level, depth, groups.breadth, in_group);

    let first_column = block * groups.breadth * width;
    let columns = (rows.columns - first_column).min(groups.breadth * width);
    let group_units = groups.breadth << depth_log2;
    let mut column = level * groups.breadth + across;
    while active & (column < columns) {
        let total = rows.total::<A>(&partials, group * group_units, column, reduction);
        if of_chunks {
            let place = range * rows.columns + first_column + column;
            #[comptime]
            if let Optional::Some(values) = &mut chunks.values {
                values[place] = total.value;
            }
            #[comptime]
            if let Optional::Some(origins) = &mut chunks.origins {
                origins[place] = total.origin as u32;
            }
        } else {
            results.write::<A>(range, first_column + column, total, start, end);
        }
        column += group_units;
    }
}
