//! The first kernel of pooling: teams reduce short segments, and the chunks of long ones.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::Pooling;
use super::partial::{Board, Partial, Reduction, neutral};
use super::plan::Plan;
use super::results::{Buffers, Chunks, Results};
use crate::launch::Strided;
use crate::math::agree;
use crate::ragged::matrix::{Matrix, RowVectors};
use crate::ragged::table::{Boundaries, DeviceSegments};
use crate::{KernelError, Launcher, TensorHandle};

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
        (!folded).then(|| Matrix::arg(x, vectors)).into(),
        folded.then(|| Strided::row_major(x, plan.width)).into(),
        x.shape()[1],
        plan.fold.ilog2() as usize,
    );
    let chunk_cubes = plan.cubes(plan.chunks, plan.chunk_depth);
    let segment_cubes = plan.cubes(segments.counts.segments(), plan.segment_depth);
    let teams = TeamsLaunch::new(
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
    // SAFETY: ranges come from the table, whose rows are those of `x`; a team outside the ranges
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
            teams,
            buffers.results(),
            buffers.chunks(plan),
            plan.units,
            loads(x.dtype, buffers.pooling),
            buffers.types(),
        );
    }
    Ok(())
}

/// The loads that a unit has in flight. The more work each takes, the more it needs.
fn loads(dtype: ElemType, pooling: Pooling) -> usize {
    match (dtype.size(), pooling.has_winner()) {
        (2, _) => 11,
        (_, true) => 8,
        (_, false) => 4,
    }
}

/// The input, as a matrix or, when folded, as one sequence.
#[derive(CubeType, CubeLaunch)]
struct Rows<E: Float, N: Size> {
    matrix: ComptimeOption<Matrix<E, N>>,
    folded: ComptimeOption<Strided<E, N>>,
    columns: usize,
    fold_log2: usize,
}

#[derive(CubeType, CubeLaunch)]
struct Teams {
    breadth: usize,
    by_breadth: FastDivmod<usize>,
    by_blocks: FastDivmod<usize>,
    /// The levels in a cube, all its teams together.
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
    /// Reduces this unit's vector of every `depth`th step of `start..end`, and posts the lanes.
    fn reduce<A: Float>(
        &self,
        board: &mut Board<A>,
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
            board.set(lane, lanes.index(lane));
        }
    }

    fn load(&self, step: usize, vector: usize) -> Vector<E, N> {
        #[comptime]
        match &self.folded {
            ComptimeOption::Some(sequence) => {
                sequence.vector(step * ((self.columns << self.fold_log2) / N::value()) + vector)
            }
            ComptimeOption::None => self.matrix.as_ref().unwrap().run(step, vector * N::value()),
        }
    }

    /// The total for the `column`th column of the team whose first unit is `leader`.
    fn total<A: Float>(
        &self,
        board: &Board<A>,
        leader: usize,
        column: usize,
        #[comptime] reduction: Reduction,
    ) -> Partial<A> {
        let width = N::value();
        let mut total = board.get(leader + column / width, column % width);
        if comptime!(self.folded.is_some()) {
            for row in 1..(1usize << self.fold_log2) {
                let at = row * self.columns + column;
                total.merge(board.get(leader + at / width, at % width), reduction);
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
    teams: &Teams,
    results: &mut Results<E, I>,
    chunks: &mut Chunks<A>,
    #[comptime] units: usize,
    #[comptime] loads: usize,
    #[define(E, A, I)] _types: [ElemType; 3],
) {
    let reduction = comptime!(results.reduction);
    let width = N::value();
    let (cube, block) = teams.by_blocks.div_mod(CUBE_POS);
    let of_chunks = cube < teams.chunk_cubes;
    let depth_log2 = select(of_chunks, teams.chunk_depth_log2, teams.segment_depth_log2);
    let depth = 1usize << depth_log2;
    let (level_in_cube, across) = teams.by_breadth.div_mod(UNIT_POS as usize);
    let (team, level) = (level_in_cube >> depth_log2, level_in_cube & (depth - 1));
    let teams_in_cube = teams.levels >> depth_log2;
    let in_team = team < teams_in_cube;
    let range = (cube - select(of_chunks, 0, teams.chunk_cubes)) * teams_in_cube + team;

    let mut start = 0usize;
    let mut end = 0usize;
    let mut active = false;
    if in_team & (range < select(of_chunks, teams.chunks, teams.segments)) {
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

    let vector = block * teams.breadth + across;
    let reads = active & (vector * width < rows.columns << rows.fold_log2);
    let mut board = Board::<A>::new(units, width, reduction);
    let read_to = select(reads, end, start);
    rows.reduce::<A>(
        &mut board, start, read_to, vector, level, depth, loads, reduction,
    );
    board.merge_levels(level, depth, teams.breadth, in_team);

    let first_column = block * teams.breadth * width;
    let columns = (rows.columns - first_column).min(teams.breadth * width);
    let team_units = teams.breadth << depth_log2;
    let mut column = level * teams.breadth + across;
    while active & (column < columns) {
        let total = rows.total::<A>(&board, team * team_units, column, reduction);
        if of_chunks {
            let place = range * rows.columns + first_column + column;
            #[comptime]
            if let ComptimeOption::Some(values) = &mut chunks.values {
                values[place] = total.value;
            }
            #[comptime]
            if let ComptimeOption::Some(origins) = &mut chunks.origins {
                origins[place] = total.origin as u32;
            }
        } else {
            results.write::<A>(range, first_column + column, total, start, end);
        }
        column += team_units;
    }
}
