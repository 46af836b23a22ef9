//! From the rows' losses to the op's result.

use cubecl::prelude::*;

use super::{LOSS, LossOptions, LossReduction, STATS, check_stats};
use crate::launch::{KernelError, Launcher, Output, Strided, Target, TensorHandle};
use crate::primitives::groups::Groups;
use crate::primitives::operator::Sum;
use crate::primitives::policy::cross_entropy::{LOADS, REDUCING_UNITS};
use crate::primitives::reduce::GroupReduce;

/// The loss, and as `[1]` the factor that the reduction gave each row's loss.
pub(crate) fn reduce(
    launcher: &Launcher,
    stats: &TensorHandle,
    targets: &TensorHandle,
    options: &LossOptions,
) -> Result<(TensorHandle, TensorHandle), KernelError> {
    let rows = check_stats(stats, targets)?;
    let [loss, factor] = [options.output_len(rows), 1]
        .map(|len| Output::row_major(launcher, &[len], stats.dtype, 1));
    if rows == 0 {
        let mut filled = [&loss, &factor]
            .into_iter()
            .filter(|output| !output.is_empty());
        filled.try_for_each(|output| output.clear(launcher))?;
    } else if options.reduction() == LossReduction::None {
        let grid = loss.grid(launcher, 1, [stats])?;
        // SAFETY: `Strided` and `Target` keep every access within its tensor.
        unsafe {
            copy_losses::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                Strided::row_major(stats, 1),
                loss.arg(),
                factor.arg(),
                stats.dtype,
            );
        }
    } else {
        // The size ignores `rows`, so that a new batch compiles nothing.
        let groups = Groups::for_rows(launcher, REDUCING_UNITS, 1, REDUCING_UNITS);
        let grid = launcher.grid(1, groups.units, [stats, targets])?;
        // SAFETY: `Strided` and `Target` keep every access within its tensor.
        unsafe {
            sum_losses::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                Strided::row_major(stats, 1),
                Strided::row_major(targets, 1),
                loss.arg(),
                factor.arg(),
                rows,
                u32::from(options.reduction() == LossReduction::Mean),
                groups,
                [stats.dtype, targets.dtype],
            );
        }
    }
    Ok((loss.finish(), factor.finish()))
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn copy_losses<A: Float>(
    stats: &Strided<A, Const<1>>,
    losses: &mut Target<A, Const<1>>,
    factor: &mut Target<A, Const<1>>,
    #[define(A)] _dtype: ElemType,
) {
    let row = losses.share(0usize, 1usize);
    losses.write(row, stats.vector(row * STATS + LOSS));
    factor.write(row, Vector::new(A::new(1.0f32)));
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn sum_losses<A: Float, I: Int>(
    stats: &Strided<A, Const<1>>,
    targets: &Strided<I, Const<1>>,
    loss: &mut Target<A, Const<1>>,
    factor: &mut Target<A, Const<1>>,
    rows: usize,
    averages: u32,
    #[comptime] groups: Groups,
    #[define(A, I)] _types: [ElemType; 2],
) {
    let (zero, one) = (A::new(0.0f32), A::new(1.0f32));
    let mut total = zero;
    let mut count = 0u32;
    let mut row = UNIT_POS as usize;
    while row < rows {
        let mut round = zero;
        #[unroll]
        for _ in 0..LOADS {
            let counts = (row < rows) & (targets.element(row) >= I::from_int(0));
            round += select(counts, stats.element(row * STATS + LOSS), zero);
            count += u32::cast_from(counts);
            row += comptime!(groups.units);
        }
        total += round;
    }
    let mut cube = GroupReduce::<A, Const<1>>::plane_raking(groups);
    let sum = cube.reduce::<Sum>(Vector::new(total));
    let counted = cube
        .reduce::<Sum>(Vector::new(A::cast_from(count)))
        .extract(0usize);
    let divisor = select(averages == 0, one, counted.max(one));
    loss.write(UNIT_POS as usize, sum / Vector::new(divisor));
    factor.write(UNIT_POS as usize, Vector::new(divisor.recip()));
}
