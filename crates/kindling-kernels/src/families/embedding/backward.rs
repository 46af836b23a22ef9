//! The backward pass: the gradients of the table and of the weights.

use cubecl::prelude::*;

use super::lookups::{Batch, Lookups, matrix_dims};
use super::padding::Padding;
use super::policy::DOT_UNITS;
use super::shares::{PooledGrad, Shares};
use super::terms::{SortedShares, SortedSharesLaunch};
use crate::launch::{
    KernelError, Launcher, Matrix, Output, RowVectors, Target, TensorHandle, accumulator, buffer,
    check,
};
use crate::primitives::operator::Sum;
use crate::primitives::pooling::Pooling;
use crate::primitives::radix_sort::radix_sort;
use crate::primitives::reduce::GroupReduce;
use crate::primitives::reduce_by_key::{Outputs, index_type, reduce_by_key};

/// The gradient of a table that has `rows` rows. A row that no id names gets zeros.
///
/// The order in which a row's terms are added depends only on the lookups, so the same call gives
/// the same bits every time. The example of [`embedding_bag`](super::embedding_bag) shows both
/// passes.
pub fn table_gradient(
    launcher: &Launcher,
    pooled: &PooledGrad,
    lookups: &Lookups,
    rows: usize,
) -> Result<TensorHandle, KernelError> {
    table_gradient_with(launcher, pooled, lookups, rows, pooled.grad.dtype, None)
}

/// As [`table_gradient`], for a table of type `dtype` whose row `padding_id` is never looked up.
pub fn table_gradient_with(
    launcher: &Launcher,
    pooled: &PooledGrad,
    lookups: &Lookups,
    rows: usize,
    dtype: ElemType,
    padding_id: Option<usize>,
) -> Result<TensorHandle, KernelError> {
    let columns = pooled.check(lookups, rows, dtype)?;
    let out = Outputs::new(launcher, [rows, columns], dtype, Pooling::Sum, None)?;
    if lookups.count() == 0 || columns == 0 {
        out.clear(launcher)?;
    } else {
        let sorted = radix_sort(launcher, &lookups.ids, rows as u32 - 1)?;
        let padding = Padding::new(launcher, &lookups.ids, padding_id, pooled.mode)?;
        let terms = || {
            let batch = lookups.arg_without_ids(rows, &padding);
            SortedSharesLaunch::new(buffer(&sorted), pooled.arg(out.vectors), batch)
        };
        let inputs = lookups.tensors().chain(pooled.tensors()).chain([&sorted]);
        let (count, inputs) = (lookups.count(), Vec::from_iter(inputs));
        let types = [pooled.grad.dtype, index_type(pooled.winners.as_ref())];
        // SAFETY: the sort gives each position once, with its id held within the rows of `out`,
        // and `grad` has a row for each bag.
        unsafe { reduce_by_key::<SortedShares>(launcher, count, terms, &inputs, types, &out)? };
    }
    Ok(out.finish().0)
}

/// The gradient of each lookup's weight. It does not depend on the weights, so `lookups` may leave
/// them out.
///
/// ```
/// # use kindling_kernels::embedding::*;
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let table = device.floats(&[3, 1], &[1.0, 2.0, 4.0]);
/// let ids = device.ints(&[2], &[0, 2]);
/// let weights = Some(device.floats(&[2], &[3.0, 0.5]));
/// let lookups = Lookups { ids, bags: Bags::OfSize(2), weights };
/// let sums = embedding_bag(launcher, &table, &lookups, BagMode::Sum)?;
/// assert_eq!(device.read(&sums), [3.0 * 1.0 + 0.5 * 4.0]);
///
/// // A weight's gradient is the dot product of its row of the table with its bag's gradient.
/// let grad = device.floats(&[1, 1], &[10.0]);
/// let pooled = PooledGrad { grad, mode: BagMode::Sum, winners: None };
/// let weights_grad = weights_gradient(launcher, &pooled, &lookups, &table)?;
/// assert_eq!(device.read(&weights_grad), [10.0, 40.0]);
/// # Ok(()) });
/// ```
pub fn weights_gradient(
    launcher: &Launcher,
    pooled: &PooledGrad,
    lookups: &Lookups,
    table: &TensorHandle,
) -> Result<TensorHandle, KernelError> {
    weights_gradient_with(launcher, pooled, lookups, table, None)
}

/// As [`weights_gradient`], with 0 for each lookup of `padding_id`.
pub fn weights_gradient_with(
    launcher: &Launcher,
    pooled: &PooledGrad,
    lookups: &Lookups,
    table: &TensorHandle,
    padding_id: Option<usize>,
) -> Result<TensorHandle, KernelError> {
    let [rows, _] = matrix_dims("table", table)?;
    let columns = pooled.check(lookups, rows, table.dtype)?;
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
        RowVectors::dividing(launcher, table.dtype, columns),
        launcher.units(),
    );
    let padding = Padding::new(launcher, &lookups.ids, padding_id, pooled.mode)?;
    let breadth = columns / vectors.width;
    let group = breadth.next_power_of_two().min(DOT_UNITS).min(units);
    let tensors = lookups.tensors().chain(pooled.tensors());
    let cubes = lookups.count().div_ceil(units / group);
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
            lookups.arg(rows, &padding),
            out.arg(),
            breadth,
            group.ilog2() as usize,
            units,
            [
                table.dtype,
                pooled.grad.dtype,
                accumulator(table.dtype),
                index,
            ],
        );
    }
    Ok(out.finish())
}

/// A group of units multiplies one lookup's share of the gradient by its row.
#[cube(launch_unchecked, address_type = "dynamic")]
fn dot_with_rows<E: Float, G: Float, A: Float, I: Int, N: Size>(
    shares: &Shares<G, I, N>,
    table: &Matrix<E, N>,
    batch: &Batch<E>,
    out: &mut Target<E, Const<1>>,
    breadth: usize,
    group_log2: usize,
    #[comptime] units: usize,
    #[define(E, G, A, I)] _types: [ElemType; 4],
) {
    let (unit, group) = (UNIT_POS as usize, 1usize << group_log2);
    let member = unit & (group - 1);
    let wanted = CUBE_POS * (units >> group_log2) + (unit >> group_log2);
    let position = wanted.min(batch.count - 1);
    let id = batch.id(position);

    let mut dot = A::new(0.0f32);
    for vector in range_stepped(member, breadth, group) {
        let row = Vector::<A, N>::cast_from(table.run(id, vector * N::value()));
        let products = shares.of::<A, E>(batch, position, vector) * row;
        #[unroll]
        for lane in 0..N::value() {
            dot += products.extract(lane);
        }
    }

    let mut dots = GroupReduce::<A, Const<1>>::raking(1usize, group, units, false);
    let total = dots.reduce::<Sum>(Vector::new(select(
        batch.padding.is(id),
        A::new(0.0f32),
        dot,
    )));
    if dots.leads() {
        out.write(wanted, Vector::cast_from(total));
    }
}
