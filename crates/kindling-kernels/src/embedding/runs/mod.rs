//! Reducing a sequence of terms with rising keys to one row for each key, however long its *run*.
//!
//! The sequence is cut into equal *blocks*, one for each cube, and a block into *chunks*, one for
//! each level of the cube. A level's units lie side by side along a *slab* of the row.
//!
//! The first kernel finishes every run that lies within one block, and leaves *edges*: the partial
//! results of the runs that cross from block to block. The second merges those, and zeroes the rows
//! that have no run. So each row is written once, in a grouping that the keys alone decide.

mod blocks;
mod edges;
mod teams;
mod terms;

use self::edges::EdgeBuffers;
use self::teams::Plan;
pub(super) use self::terms::Operands;
use super::Lookups;
use super::results::{Outputs, index_type};
use crate::{KernelError, Launcher};

/// Fills `out`. The lookups must have been checked against the operands, and neither they nor
/// `out` may be empty.
pub(super) fn reduce(
    launcher: &Launcher,
    lookups: &Lookups,
    operands: Operands,
    out: &Outputs,
) -> Result<(), KernelError> {
    let plan = Plan::new(launcher, lookups.count(), out.breadth);
    let edges = EdgeBuffers::new(launcher, plan.blocks, out);
    let (table_rows, winners) = match operands {
        Operands::ByBag { table } => (table.shape()[0], out.winners()),
        Operands::ById { pooled, .. } => (out.rows, pooled.winners.as_ref()),
    };
    let [stored, wide] = out.types();
    let types = [stored, wide, index_type(winners)];
    let grid = |cubes: usize| {
        let inputs = lookups.tensors().chain(operands.tensors());
        let tensors = inputs.chain([&edges.values, &out.values.tensor]);
        launcher.grid(cubes * plan.slabs, plan.units, tensors)
    };

    let first = grid(plan.blocks)?;
    // SAFETY: `Terms` holds each read within the lookups, and its keys are rows of `out` or else
    // are never written. A unit outside the blocks or the row does nothing.
    unsafe {
        blocks::reduce_blocks::launch_unchecked(
            launcher.client(),
            first.count,
            first.dim,
            first.address,
            out.vectors.width,
            operands.arg(out.vectors),
            lookups.arg(table_rows),
            plan.arg(),
            edges.arg(),
            out.arg(),
            plan.units,
            types,
        );
    }
    let second = grid(plan.blocks + out.rows.div_ceil(plan.units))?;
    // SAFETY: as above, and it reads only edges that the first kernel wrote.
    unsafe {
        edges::finish_rows::launch_unchecked(
            launcher.client(),
            second.count,
            second.dim,
            second.address,
            out.vectors.width,
            operands.arg(out.vectors),
            lookups.arg(table_rows),
            plan.arg(),
            edges.arg(),
            out.arg(),
            plan.units,
            types,
        );
    }
    Ok(())
}
