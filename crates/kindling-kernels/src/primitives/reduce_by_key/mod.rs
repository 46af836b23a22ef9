//! Reduce by key: a sequence of [`Terms`] with rising keys becomes one row for each key. The work
//! is divided by terms, so it stays balanced however long the *run* of one key is.
//!
//! The sequence is cut into equal *tiles*, one for each cube, and a tile into *chunks*, one for
//! each level of the cube. A level's units lie side by side along a block of the row's columns.
//! All tiles of one block come before those of the next, so that the cache holds more of the rows
//! that the terms gather.
//!
//! The first kernel finishes every run that lies within one tile, and leaves *carries*: the partial
//! results of the runs that cross from tile to tile. It also zeroes the rows that have no run. The
//! fix-up kernel merges the carries. So each row is written once, in a grouping that the keys alone
//! decide.

mod carries;
mod fixup;
mod partial;
mod results;
mod shared;
mod terms;
mod tiles;
mod tiling;
mod unused;

use cubecl::ir::ElemType;

use self::carries::CarryBuffers;
use self::tiling::Plan;
use crate::launch::{KernelError, Launcher, TensorHandle};
use crate::primitives::types::{Acc, IndexType, Loaded, Stored, Width};

pub(crate) use partial::Partial;
pub(crate) use results::{Outputs, Results, index_type};
pub(crate) use terms::{Terms, TermsExpand, lower_bound};

/// Fills `out` from `count` terms. Neither may be empty. `terms` binds them to a launch, `inputs`
/// are the tensors that it binds, and the launch binds [`Loaded`] and [`IndexType`] to the two types.
///
/// # Safety
///
/// The terms must read within `inputs` for any index below `count` and any vector of `out`'s rows,
/// and their keys must be rows of `out`.
pub(crate) unsafe fn reduce_by_key<T: Terms>(
    launcher: &Launcher,
    count: usize,
    terms: impl Fn() -> T::RuntimeArg,
    inputs: &[&TensorHandle],
    [loaded, index]: [ElemType; 2],
    out: &Outputs,
) -> Result<(), KernelError> {
    let plan = Plan::new(launcher, count, out);
    let carries = CarryBuffers::new(launcher, plan.tiles, out);
    let [stored, wide] = out.types();
    let grid = |cubes: usize| {
        let written = [&carries.values, &out.values.tensor];
        let tensors = inputs.iter().copied().chain(written);
        launcher.grid(cubes * plan.blocks, plan.units, tensors)
    };

    let zeroing = out.rows.div_ceil(plan.units);
    let first = grid(zeroing + plan.tiles)?;
    // SAFETY: it asks only for terms that exist, and the caller vouches for those. A unit outside
    // the tiles or the row does nothing.
    unsafe {
        tiles::reduce_tiles::launch_unchecked::<T, Stored, Acc, Loaded, IndexType, Width>(
            launcher.client(),
            first.count,
            first.dim,
            first.address,
            terms(),
            plan.arg(zeroing + plan.tiles),
            carries.arg(),
            out.arg(),
            zeroing,
            plan.units,
            [stored, wide, loaded, index],
            out.vectors.width,
        );
    }
    let second = grid(plan.tiles)?;
    // SAFETY: as above, and it reads only carries that the first kernel wrote.
    unsafe {
        fixup::fix_up::launch_unchecked::<T, Stored, Acc, Loaded, IndexType, Width>(
            launcher.client(),
            second.count,
            second.dim,
            second.address,
            terms(),
            plan.arg(plan.tiles),
            carries.arg(),
            out.arg(),
            plan.units,
            [stored, wide, loaded, index],
            out.vectors.width,
        );
    }
    Ok(())
}
