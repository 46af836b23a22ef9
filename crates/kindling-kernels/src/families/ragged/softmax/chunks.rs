//! The workspace that holds the totals of the chunks of cut segments, and the kernel that merges
//! them.

use cubecl::prelude::*;

use super::pass::Pass;
use super::plan::Shape;
use crate::launch::{KernelError, Optional, OptionalExpand, buffer};
use crate::primitives::online_softmax::OnlineSoftmax;
use crate::primitives::reduce::GroupReduce;
use crate::primitives::segments::Boundaries;

/// Chunk `k` belongs to the segment that holds its *cut*, row `origin + k * rows`, if that segment
/// is long enough. Once merged, a segment's first chunk has the totals of them all.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Workspace<A: Float, N: Size> {
    entries: Optional<Box<[Vector<A, N>]>>,
    /// The vectors in a row.
    pub vectors: usize,
    origin: usize,
    pub rows: usize,
    pub split_above: usize,
    #[cube(comptime)]
    pub shape: Shape,
}

impl<A: Float, N: Size> Workspace<A, N> {
    pub fn arg(pass: &Pass) -> WorkspaceLaunch<A, N> {
        let plan = &pass.plan;
        WorkspaceLaunch::new(
            pass.workspace.as_ref().map(buffer),
            plan.vectors,
            pass.segments.counts.long_span().start,
            plan.chunk_rows,
            plan.split_above,
            plan.shape,
        )
    }
}

#[cube]
impl<A: Float, N: Size> Workspace<A, N> {
    pub fn cut(&self, chunk: usize) -> usize {
        self.origin + chunk * self.rows
    }

    /// The first chunk whose cut is at or after `row`, which is within or ends a long segment.
    pub fn chunk_from(&self, row: usize) -> usize {
        (row - self.origin + self.rows - 1) / self.rows
    }

    /// The totals of no rows.
    pub fn no_totals(&self) -> OnlineSoftmax<A, N> {
        OnlineSoftmax::<A, N>::of(
            comptime!(self.shape.backward),
            comptime!(self.shape.of_logs()),
            comptime!(self.shape.fast_math),
        )
    }

    pub fn get(&self, chunk: usize, vector: usize) -> OnlineSoftmax<A, N> {
        let (entries, place) = (self.entries.unwrap(), self.place(chunk, vector));
        let mut totals = self.no_totals();
        totals.largest = entries[place];
        totals.sum = entries[place + self.vectors];
        if comptime!(self.shape.backward) {
            totals.grad_sum = entries[place + 2 * self.vectors];
        }
        totals
    }

    pub fn set(&mut self, chunk: usize, vector: usize, totals: &OnlineSoftmax<A, N>) {
        let (place, vectors) = (self.place(chunk, vector), self.vectors);
        #[comptime]
        if let Optional::Some(entries) = &mut self.entries {
            entries[place] = totals.largest;
            entries[place + vectors] = totals.sum;
            if comptime!(totals.backward) {
                entries[place + 2 * vectors] = totals.grad_sum;
            }
        }
    }

    /// A group of `size` units, `breadth` wide, that can reduce its totals.
    pub fn group(&self, breadth: usize, size: usize) -> GroupReduce<A, N> {
        let shape = comptime!(self.shape);
        GroupReduce::<A, N>::butterfly(
            breadth,
            size,
            comptime!(shape.units),
            comptime!(shape.plane),
        )
    }

    fn place(&self, chunk: usize, vector: usize) -> usize {
        chunk * comptime!(self.shape.totals()) * self.vectors + vector
    }
}

pub(super) fn merge(pass: &Pass) -> Result<(), KernelError> {
    let (plan, counts) = (&pass.plan, pass.segments.counts);
    let units = plan.shape.units;
    let depth = (counts.longest() / plan.chunk_rows)
        .next_power_of_two()
        .min(units);
    let breadth = (units / depth).min(plan.vectors.next_power_of_two());
    let blocks = plan.vectors.div_ceil(breadth);
    let grid = pass
        .launcher
        .grid(counts.long() * blocks, units, pass.tensors())?;
    // SAFETY: it touches only the chunks of cut segments, which the first kernel wrote.
    unsafe {
        softmax_merge::launch_unchecked(
            pass.launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            plan.width,
            Workspace::arg(pass),
            pass.segments.arg(),
            counts.long(),
            blocks,
            breadth,
            pass.types()[1],
        );
    }
    Ok(())
}

/// One cube merges one block of columns over the chunks of one long segment.
#[cube(launch_unchecked, address_type = "dynamic")]
fn softmax_merge<A: Float, N: Size>(
    workspace: &mut Workspace<A, N>,
    segments: &Boundaries,
    long_segments: usize,
    blocks: usize,
    breadth: usize,
    #[define(A)] _dtype: ElemType,
) {
    let (listed, unit) = (CUBE_POS / blocks, UNIT_POS as usize);
    let id = segments.long(listed.min(long_segments - 1));
    let (start, end) = (segments.start(id), segments.end(id));
    let vector = CUBE_POS % blocks * breadth + unit % breadth;
    let was_cut = (listed < long_segments) & (end - start > workspace.split_above);
    let active = was_cut & (vector < workspace.vectors);

    let (first, past) = (workspace.chunk_from(start), workspace.chunk_from(end));
    let mut totals = workspace.no_totals();
    let mut chunk = first + unit / breadth;
    while active & (chunk < past) {
        totals.merge(&workspace.get(chunk, vector));
        chunk += CUBE_DIM as usize / breadth;
    }
    let mut group = workspace.group(breadth, CUBE_DIM as usize);
    totals.all_reduce(&mut group);
    if active & group.leads() {
        workspace.set(first, vector, &totals);
    }
}
