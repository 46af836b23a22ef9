//! The backward pass: the gradients of the table and of the weights.

use cubecl::prelude::*;

use super::BagMode;
use super::lookups::{Batch, Lookups, matrix_dims};
use super::results::{Outputs, index_type, row_vectors};
use super::runs::{self, Operands};
use super::shares::{PooledGrad, Shares};
use super::sort::sort_by_id;
use crate::launch::{Output, Target, accumulator, check};
use crate::ragged::matrix::Matrix;
use crate::{KernelError, Launcher, TensorHandle};

/// The most units that share one weight's dot product. Their vectors make up a cache line.
const DOT_UNITS: usize = 8;

/// The gradient of a table of `rows` rows, with zeros for those that no id names.
///
/// Each row's terms are added in a grouping that the lookups alone decide, so the bits repeat.
///
/// ```
/// # use cubecl::prelude::*;
/// # use kindling_kernels::{KernelError, Launcher, TensorHandle};
/// # use kindling_kernels::embedding::*;
/// /// From `grad`, `[bags, width]`, to the gradient of `table`, `[rows, width]`.
/// fn max_gradient(
///     launcher: &Launcher,
///     table: &TensorHandle,
///     lookups: &Lookups,
///     grad: TensorHandle,
/// ) -> Result<TensorHandle, KernelError> {
///     let index = u32::elem_type_native();
///     let (_, winners) = embedding_bag_with_indices(launcher, table, lookups, index)?;
///     let pooled = PooledGrad { grad, mode: BagMode::Max, winners: Some(winners) };
///     table_gradient(launcher, &pooled, lookups, table.shape()[0])
/// }
/// ```
pub fn table_gradient(
    launcher: &Launcher,
    pooled: &PooledGrad,
    lookups: &Lookups,
    rows: usize,
) -> Result<TensorHandle, KernelError> {
    let columns = pooled.check(lookups, rows)?;
    let dtype = pooled.grad.dtype;
    let out = Outputs::new(launcher, [rows, columns], dtype, BagMode::Sum, None)?;
    if lookups.count() == 0 || columns == 0 {
        out.clear(launcher)?;
    } else {
        let sorted = &sort_by_id(launcher, &lookups.ids, rows)?;
        runs::reduce(launcher, lookups, Operands::ById { sorted, pooled }, &out)?;
    }
    Ok(out.finish().0)
}

/// The gradient of each lookup's weight. It does not depend on the weights, which may be left out.
///
/// ```
/// # use kindling_kernels::{KernelError, Launcher, TensorHandle};
/// # use kindling_kernels::embedding::{BagMode, Lookups, PooledGrad, weights_gradient};
/// /// One number for each id: its row of `table`, dotted with its bag's row of `grad`.
/// fn gradient(
///     launcher: &Launcher,
///     table: &TensorHandle,
///     lookups: &Lookups,
///     grad: TensorHandle,
/// ) -> Result<TensorHandle, KernelError> {
///     // The forward pass was `embedding_bag(launcher, table, lookups, BagMode::Sum)`.
///     let pooled = PooledGrad { grad, mode: BagMode::Sum, winners: None };
///     weights_gradient(launcher, &pooled, lookups, table)
/// }
/// ```
pub fn weights_gradient(
    launcher: &Launcher,
    pooled: &PooledGrad,
    lookups: &Lookups,
    table: &TensorHandle,
) -> Result<TensorHandle, KernelError> {
    let [rows, _] = matrix_dims("table", table)?;
    let columns = pooled.check(lookups, rows)?;
    check::dtype("table", table, pooled.grad.dtype)?;
    check::shape("table", table, &[rows, columns])?;

    let out = Output::row_major(launcher, &[lookups.count()], table.dtype, 1);
    if out.is_empty() {
        return Ok(out.finish());
    }
    if columns == 0 {
        out.clear(launcher)?;
        return Ok(out.finish());
    }
    let (vectors, units) = (
        row_vectors(launcher, table.dtype, columns),
        launcher.units(),
    );
    let breadth = columns / vectors.width;
    let team = breadth.next_power_of_two().min(DOT_UNITS).min(units);
    let tensors = lookups.tensors().chain(pooled.tensors());
    let cubes = lookups.count().div_ceil(units / team);
    let grid = launcher.grid(cubes, units, tensors.chain([table]))?;
    let index = index_type(pooled.winners.as_ref());
    // SAFETY: positions are held within the ids and ids within the table, `grad` has a row for each
    // bag, and `Target` keeps every write within the output.
    unsafe {
        dot_with_rows::launch_unchecked(
            launcher.client(),
            grid.count,
            grid.dim,
            grid.address,
            vectors.width,
            pooled.arg(vectors),
            Matrix::arg(table, vectors),
            lookups.arg(rows),
            out.arg(),
            breadth,
            team.ilog2() as usize,
            units,
            [table.dtype, accumulator(table.dtype), index],
        );
    }
    Ok(out.finish())
}

/// A team of units multiplies one lookup's share of the gradient by its row.
#[cube(launch_unchecked, address_type = "dynamic")]
fn dot_with_rows<E: Float, A: Float, I: Int, N: Size>(
    shares: &Shares<E, I, N>,
    table: &Matrix<E, N>,
    batch: &Batch<E>,
    out: &mut Target<E, Const<1>>,
    breadth: usize,
    team_log2: usize,
    #[comptime] units: usize,
    #[define(E, A, I)] _types: [ElemType; 3],
) {
    let (unit, team) = (UNIT_POS as usize, 1usize << team_log2);
    let member = unit & (team - 1);
    let wanted = CUBE_POS * (units >> team_log2) + (unit >> team_log2);
    let position = wanted.min(batch.count - 1);
    let id = batch.id(position);

    let mut dot = A::new(0.0f32);
    for vector in range_stepped(member, breadth, team) {
        let row = Vector::<A, N>::cast_from(table.run(id, vector * N::value()));
        let products = shares.of::<A>(batch, position, vector) * row;
        #[unroll]
        for lane in 0..N::value() {
            dot += products.extract(lane);
        }
    }

    let mut dots = Shared::<[A]>::new_slice(units);
    dots[unit] = dot;
    sync_cube();
    if member == 0 {
        for other in 1..team {
            dot += dots[unit + other];
        }
        out.write(wanted, Vector::cast_from(dot));
    }
}
