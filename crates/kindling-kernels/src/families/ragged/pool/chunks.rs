//! The second kernel of pooling, which runs only if a segment was cut: it merges the chunks.

use cubecl::prelude::*;

use super::partial::{Partial, SharedPartials, neutral};
use super::plan::Plan;
use super::results::{Buffers, Chunks, Results};
use crate::families::ragged::policy::pool::{MERGE_BREADTH, MERGE_LOADS};
use crate::launch::{KernelError, Launcher, Optional, OptionalExpand, TensorHandle};
use crate::primitives::reduce::reduce_tree;
use crate::primitives::segments::{Boundaries, DeviceSegments};

pub(super) fn launch(
    launcher: &Launcher,
    plan: &Plan,
    x: &TensorHandle,
    segments: &DeviceSegments,
    buffers: &Buffers,
) -> Result<(), KernelError> {
    let (columns, long) = (buffers.pooled.shape()[1], segments.counts.long());
    let breadth = columns
        .next_power_of_two()
        .min(MERGE_BREADTH)
        .min(plan.units);
    let blocks = columns.div_ceil(breadth);
    let grid = launcher.grid(
        long * blocks,
        plan.units,
        [x, buffers.pooled, &segments.table],
    )?;
    // SAFETY: it reads only the chunks of cut segments, which the first kernel wrote.
    unsafe {
        pool_chunks::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            segments.arg(),
            buffers.chunks(plan),
            buffers.results(),
            long,
            blocks,
            breadth,
            plan.units,
            buffers.types(),
        );
    }
    Ok(())
}

/// One cube merges one block of columns over the chunks of one long segment.
#[cube(launch_unchecked, address_type = "dynamic")]
fn pool_chunks<E: Float, A: Float, I: Int>(
    segments: &Boundaries,
    chunks: &Chunks<A>,
    results: &mut Results<E, I>,
    long_segments: usize,
    blocks: usize,
    breadth: usize,
    #[comptime] units: usize,
    #[define(E, A, I)] _types: [ElemType; 3],
) {
    let reduction = comptime!(results.reduction);
    let listed = CUBE_POS / blocks;
    let id = segments.long(listed.min(long_segments - 1));
    let (start, end) = (segments.start(id), segments.end(id));
    let (level, depth) = (UNIT_POS as usize / breadth, units / breadth);
    let column = CUBE_POS % blocks * breadth + UNIT_POS as usize % breadth;
    let was_cut = (listed < long_segments) & (end - start > chunks.split_above);
    let active = was_cut & (column < results.columns);

    let mut total = Partial::<A>::new(reduction);
    let last = (end - 1) / chunks.rows;
    let mut chunk = (start + chunks.rows - 1) / chunks.rows + level;
    while active & (chunk <= last) {
        #[unroll]
        for _ in 0..MERGE_LOADS {
            let place = chunk.min(last) * results.columns + column;
            let value = select(
                chunk <= last,
                chunks.values.unwrap()[place],
                neutral::<A>(reduction),
            );
            let mut origin = 0usize;
            #[comptime]
            if let Optional::Some(origins) = &chunks.origins {
                origin = origins[place] as usize;
            }
            total.push(value, origin, reduction);
            chunk += depth;
        }
    }

    let mut partials = SharedPartials::<A>::new(units, 1usize, reduction);
    partials.set(0usize, &total);
    reduce_tree::<SharedPartials<A>>(&mut partials, level, depth, breadth, true);
    if active & (level == 0) {
        results.write::<A>(
            id,
            column,
            partials.get(UNIT_POS as usize, 0usize),
            start,
            end,
        );
    }
}
