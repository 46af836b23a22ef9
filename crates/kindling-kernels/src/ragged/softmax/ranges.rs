//! The kernels that walk the rows: one totals chunks, and one writes the results.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::Job;
use super::chunks::Ledger;
use super::tile::{Inputs, Strip, Tile};
use super::totals::{Totals, exponentials, weighted};
use crate::KernelError;
use crate::launch::{Output, Target};
use crate::math::agree;
use crate::ragged::table::Boundaries;

pub(super) fn total_chunks(job: &Job) -> Result<(), KernelError> {
    let plan = &job.plan;
    let cubes = plan.cubes(plan.chunks, plan.chunk_depth);
    let grid = job.launcher.grid(cubes, plan.shape.units, job.tensors())?;
    // SAFETY: strips come from the table, whose rows are the inputs', and the ledger has an entry
    // for each chunk. An idle unit reads the first row and writes nothing.
    unsafe {
        softmax_totals::launch_unchecked(
            job.launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            plan.width,
            Inputs::arg(job),
            job.segments.arg(),
            Teams::arg(job),
            Ledger::arg(job),
            job.types(),
        );
    }
    Ok(())
}

pub(super) fn normalize(job: &Job, out: &Output) -> Result<(), KernelError> {
    let plan = &job.plan;
    let cubes = plan.cubes(plan.chunks, plan.chunk_depth)
        + plan.cubes(job.segments.counts.segments(), plan.segment_depth);
    let grid = job.launcher.grid(cubes, plan.shape.units, job.tensors())?;
    // SAFETY: as for `total_chunks`; `Target` keeps every write within the result.
    unsafe {
        softmax_results::launch_unchecked(
            job.launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            plan.width,
            Inputs::arg(job),
            job.segments.arg(),
            Teams::arg(job),
            Ledger::arg(job),
            out.arg(),
            job.types(),
        );
    }
    Ok(())
}

#[derive(CubeType, CubeLaunch)]
struct Teams {
    by_blocks: FastDivmod<usize>,
    breadth_log2: usize,
    segment_depth_log2: usize,
    chunk_depth_log2: usize,
    /// Cubes of chunks come before those of segments.
    chunk_cubes: usize,
    chunks: usize,
    segments: usize,
}

/// A unit's part in its team's range.
#[derive(CubeType)]
struct Task {
    strip: Strip,
    active: bool,
    /// The number of the chunk or segment.
    range: usize,
    /// Where the range's whole segment starts.
    segment_start: usize,
}

impl Teams {
    fn arg(job: &Job) -> TeamsLaunch {
        let plan = &job.plan;
        TeamsLaunch::new(
            plan.blocks(),
            plan.breadth.ilog2() as usize,
            plan.segment_depth.ilog2() as usize,
            plan.chunk_depth.ilog2() as usize,
            plan.cubes(plan.chunks, plan.chunk_depth),
            plan.chunks,
            job.segments.counts.segments(),
        )
    }
}

#[cube]
impl Teams {
    fn breadth(&self) -> usize {
        1usize << self.breadth_log2
    }

    /// This unit's task, as part of cube number `cube` of those for chunks or for segments.
    fn task<A: Float, N: Size>(
        &self,
        segments: &Boundaries,
        ledger: &Ledger<A, N>,
        cube: usize,
        of_chunks: bool,
    ) -> Task {
        let depth_log2 = select(of_chunks, self.chunk_depth_log2, self.segment_depth_log2);
        let (depth, unit) = (1usize << depth_log2, UNIT_POS as usize);
        let size_log2 = depth_log2 + self.breadth_log2;
        let team = cube * (CUBE_DIM as usize >> size_log2) + (unit >> size_log2);
        let (range, block) = self.by_blocks.div_mod(team);
        let vector = (block << self.breadth_log2) + (unit & (self.breadth() - 1));

        let mut segment_start = 0usize;
        let mut start = 0usize;
        let mut end = 0usize;
        let mut active = false;
        if (range < select(of_chunks, self.chunks, self.segments)) & (vector < ledger.vectors) {
            let cut = ledger.cut(range);
            let mut id = range;
            if of_chunks {
                id = segments.id(cut);
            }
            segment_start = segments.start(id);
            start = segment_start;
            end = segments.end(id);
            active = agree(end - start > ledger.split_above, of_chunks);
            if of_chunks {
                // A segment's first chunk reaches back to its start.
                start = select(cut - start < ledger.rows, start, cut);
                end = end.min(cut + ledger.rows);
            }
        }
        let strip = Strip {
            first: start + ((unit >> self.breadth_log2) & (depth - 1)),
            end: select(active, end, 0),
            step: depth,
            vector: vector.min(ledger.vectors - 1),
        };
        Task {
            strip,
            active,
            range,
            segment_start,
        }
    }
}

/// Takes in the rows of `strip` from `first` on, a batch at a time.
#[cube]
fn absorb_rest<E: Float, A: Float, N: Size>(
    totals: &mut Totals<A, N>,
    inputs: &Inputs<E, N>,
    strip: &Strip,
    first: usize,
    #[comptime] batch: usize,
) {
    let mut row = first;
    while row < strip.end {
        totals.absorb::<E>(&inputs.tile(strip, row, batch), strip, row == first);
        row += batch * strip.step;
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn softmax_totals<E: Float, A: Float, N: Size>(
    inputs: &Inputs<E, N>,
    segments: &Boundaries,
    teams: &Teams,
    ledger: &mut Ledger<A, N>,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let shape = comptime!(ledger.shape);
    let task = teams.task::<A, N>(segments, &*ledger, CUBE_POS, true);
    let strip = &task.strip;
    let mut totals = Totals::<A, N>::new(comptime!(shape.backward));
    absorb_rest::<E, A, N>(
        &mut totals,
        inputs,
        strip,
        strip.first,
        comptime!(shape.tile_rows),
    );
    let mut team = ledger.team(teams.breadth(), teams.breadth() * strip.step);
    totals.share(&mut team);
    if task.active & team.leads() {
        ledger.set(task.range, strip.vector, &totals);
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn softmax_results<E: Float, A: Float, N: Size>(
    inputs: &Inputs<E, N>,
    segments: &Boundaries,
    teams: &Teams,
    ledger: &Ledger<A, N>,
    out: &mut Target<E, N>,
    #[define(E, A)] _types: [ElemType; 2],
) {
    let shape = comptime!(ledger.shape);
    let (tile_rows, batch) = (comptime!(shape.tile_rows), comptime!(shape.batch_rows()));
    // Chunks go last to first, so that those totalled most recently are still in cache.
    let of_chunks = (CUBE_POS < teams.chunk_cubes) & comptime!(shape.has_long);
    let cube = select(
        of_chunks,
        teams.chunk_cubes - 1 - CUBE_POS,
        CUBE_POS - teams.chunk_cubes,
    );
    let task = teams.task::<A, N>(segments, ledger, cube, of_chunks);
    let strip = &task.strip;

    let held = inputs.tile(strip, strip.first, tile_rows);
    let rest = strip.first + tile_rows * strip.step;
    let mut totals = Totals::<A, N>::new(comptime!(shape.backward));
    if !of_chunks {
        absorb_rest::<E, A, N>(&mut totals, inputs, strip, rest, batch);
    }
    let powers = totals.absorb::<E>(&held, strip, of_chunks | (rest >= strip.end));

    // A chunk's totals are in the ledger, so its units have nothing to trade.
    let size = teams.breadth() * select(of_chunks, 1, strip.step);
    let mut team = ledger.team(teams.breadth(), size);
    let mut factor = totals.share(&mut team);
    if comptime!(shape.has_long) {
        if of_chunks & task.active {
            factor = totals.adopt(&ledger.get(ledger.chunk_from(task.segment_start), strip.vector));
        }
    }

    let inverse = totals.inverse();
    let writer = Writer::<A, N> {
        mean_grad: totals.flow * inverse,
        vectors: ledger.vectors,
        backward: comptime!(shape.backward),
    };
    writer.write::<E>(out, strip, &held, &powers, factor * inverse);
    let mut row = rest;
    while row < strip.end {
        let tile = inputs.tile(strip, row, batch);
        let mut powers = Array::new(batch);
        #[unroll]
        for item in 0..batch {
            powers[item] = exponentials::<A, N>(Vector::cast_from(tile.x[item]) - totals.largest);
        }
        writer.write::<E>(out, strip, &tile, &powers, inverse);
        row += batch * strip.step;
    }
}

#[derive(CubeType)]
struct Writer<A: Float, N: Size> {
    /// The incoming gradient's mean under the weights.
    mean_grad: Vector<A, N>,
    /// The vectors in a row.
    vectors: usize,
    #[cube(comptime)]
    backward: bool,
}

#[cube]
impl<A: Float, N: Size> Writer<A, N> {
    /// Writes the results for a tile, whose weights are `powers * scale`.
    fn write<E: Float>(
        &self,
        out: &mut Target<E, N>,
        strip: &Strip,
        tile: &Tile<E, N>,
        powers: &Array<Vector<A, N>>,
        scale: Vector<A, N>,
    ) {
        #[unroll]
        for item in 0..comptime!(tile.rows) {
            let row = tile.first + item * strip.step;
            if row < strip.end {
                let mut result = powers[item] * scale;
                if comptime!(self.backward) {
                    let excess = Vector::cast_from(tile.grad[item]) - self.mean_grad;
                    result = weighted::<A, N>(result, excess);
                }
                out.write(row * self.vectors + strip.vector, Vector::cast_from(result));
            }
        }
    }
}
