//! The sums of squares from which the gradients' joint norm is made.

use cubecl::prelude::*;

use super::super::policy::{ITEMS, NORM_ROUNDS};
use super::Bucket;
use super::table::{Lane, Tensors, Tiles, batches};
use crate::launch::{KernelError, Launcher, TensorHandle, buffer, scratch};
use crate::primitives::operator::Sum;
use crate::primitives::reduce::GroupReduce;

/// One f32 for each tile of each gradient, with the loss scale taken out; or none if there is no
/// gradient.
pub(super) fn sum_squares(
    launcher: &Launcher,
    buckets: &[Bucket],
    scale: &TensorHandle,
) -> Result<Option<TensorHandle>, KernelError> {
    let units = launcher.units();
    let size = units * ITEMS * NORM_ROUNDS;
    let launches = buckets
        .iter()
        .flat_map(|bucket| batches(launcher, &bucket.members, 1, 2));
    let launches = Vec::from_iter(launches.map(|members| (members, Tiles::arg(members, size))));
    let total = launches.iter().map(|(_, (_, cubes))| cubes).sum();
    if total == 0 {
        return Ok(None);
    }
    let (squares, mut start) = (scratch(launcher, &[total], scale.dtype), 0);
    for (members, (tiles, cubes)) in launches {
        let grads = || members.iter().map(|member| &member.grad);
        let grid = launcher.grid(cubes, units, grads())?;
        // SAFETY: a `Share` keeps every read within its tensor, and `squares` has a place for each
        // of the `cubes` that write.
        unsafe {
            adamw_squares::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                tiles,
                Tensors::arg(grads()),
                buffer(scale),
                buffer(&squares),
                start,
                cubes,
                units,
                launcher.plane(),
                members[0].grad.dtype,
            );
        }
        start += cubes;
    }
    Ok(Some(squares))
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn adamw_squares<E: Float>(
    tiles: &Tiles,
    grads: &Tensors<E>,
    scale: &[f32],
    squares: &mut [Lane<f32>],
    start: usize,
    cubes: usize,
    #[comptime] units: usize,
    #[comptime] plane: Option<usize>,
    #[define(E)] _dtype: ElemType,
) {
    let first = tiles.share();
    let layout = grads.layout(first.slot);
    let unscale = Lane::<f32>::new(1.0f32 / scale[0]);
    let mut own = Lane::<f32>::new(0.0f32);
    for round in 0..NORM_ROUNDS {
        let share = first.after(round);
        let slopes = grads.read(&share, &layout.offsets(&share));
        #[unroll]
        for item in 0..ITEMS {
            if share.holds(item) {
                let slope = Lane::<f32>::cast_from(slopes[item]) * unscale;
                own += slope * slope;
            }
        }
    }
    let mut cube = GroupReduce::<f32, Const<1>>::butterfly(1usize, units, units, plane);
    let total = cube.reduce::<Sum>(own);
    if UNIT_POS == 0 && CUBE_POS < cubes {
        squares[start + CUBE_POS] = total;
    }
}
