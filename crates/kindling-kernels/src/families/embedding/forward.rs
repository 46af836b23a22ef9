//! The forward pass. Small bags take a unit for each vector of the result; if any bag is large,
//! a reduction by key divides the lookups evenly instead.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::lookups::{Lookups, check_types, matrix_dims};
use super::mode::BagMode;
use super::padding::Padding;
use super::policy::{LOADS, SMALL_BAG};
use super::terms::{BagRows, BagRowsLaunch};
use crate::launch::{KernelError, Launcher, Matrix, TensorHandle, check};
use crate::primitives::reduce_by_key::{
    Outputs, Partial, Results, Terms, TermsExpand, index_type, reduce_by_key,
};
use crate::primitives::types::{Acc, IndexType, Loaded, Stored, Width};

/// Pools the rows of `table` that each bag names. The table is `[rows, width]`, and the result is
/// `[bags, width]`.
///
/// ```
/// # use kindling_kernels::embedding::*;
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let table = device.floats(&[3, 1], &[1.0, 2.0, 4.0]);
/// let ids = device.ints(&[4], &[0, 2, 1, 1]);
/// let lookups = Lookups { ids, bags: Bags::OfSize(2), weights: None };
/// let sums = embedding_bag(launcher, &table, &lookups, BagMode::Sum)?;
/// assert_eq!(device.read(&sums), [5.0, 4.0]);
///
/// // The second bag names row 1 twice, so that row gets the bag's gradient twice.
/// let grad = device.floats(&[2, 1], &[10.0, 20.0]);
/// let pooled = PooledGrad { grad, mode: BagMode::Sum, winners: None };
/// let table_grad = table_gradient(launcher, &pooled, &lookups, 3)?;
/// assert_eq!(device.read(&table_grad), [10.0, 40.0, 10.0]);
/// # Ok(()) });
/// ```
pub fn embedding_bag(
    launcher: &Launcher,
    table: &TensorHandle,
    lookups: &Lookups,
    mode: BagMode,
) -> Result<TensorHandle, KernelError> {
    embedding_bag_with(launcher, table, lookups, mode, None, table.dtype, None)
        .map(|(pooled, _)| pooled)
}

/// Finds each bag's maxima, and the places in the bag that they came from.
///
/// The places are counted from the bag's start, and have the integer type `index`. An empty bag has
/// zeros for both. The backward pass of [`BagMode::Max`] needs the places as its `winners`.
///
/// ```
/// # use cubecl::prelude::*;
/// # use kindling_kernels::embedding::*;
/// # kindling_kernels::doctest::run(|launcher, device| {
/// let table = device.floats(&[3, 1], &[1.0, 2.0, 4.0]);
/// let ids = device.ints(&[3], &[0, 2, 1]);
/// let lookups = Lookups { ids, bags: Bags::OfSize(3), weights: None };
/// let index = i32::elem_type_native();
/// let (maxima, winners) = embedding_bag_with_indices(launcher, &table, &lookups, index)?;
/// assert_eq!(device.read(&maxima), [4.0]);
/// // The maximum came from the bag's second id.
/// assert_eq!(device.read_ints(&winners), [1]);
/// # Ok(()) });
/// ```
pub fn embedding_bag_with_indices(
    launcher: &Launcher,
    table: &TensorHandle,
    lookups: &Lookups,
    index: ElemType,
) -> Result<(TensorHandle, TensorHandle), KernelError> {
    let (mode, dtype) = (BagMode::Max, table.dtype);
    let (maxima, winners) =
        embedding_bag_with(launcher, table, lookups, mode, None, dtype, Some(index))?;
    Ok((maxima, winners.expect("winners were asked for")))
}

/// As [`embedding_bag`], but it leaves out the lookups of `padding_id`, and its result has type
/// `dtype`. Given an `index`, it also finds winners, as [`embedding_bag_with_indices`] does.
pub fn embedding_bag_with(
    launcher: &Launcher,
    table: &TensorHandle,
    lookups: &Lookups,
    mode: BagMode,
    padding_id: Option<usize>,
    dtype: ElemType,
    index: Option<ElemType>,
) -> Result<(TensorHandle, Option<TensorHandle>), KernelError> {
    let [rows, columns] = matrix_dims("table", table)?;
    lookups.check(rows, table.dtype)?;
    check_types("table", table.dtype, dtype)?;
    let last_place = lookups.largest_bag().saturating_sub(1);
    index.map_or(Ok(()), |index| check::index_type(index, last_place))?;
    // A vector of the table's wider type must still be one load.
    let launcher = &launcher
        .clone()
        .with_max_vector_width(launcher.vector_width(table.dtype));
    let padding = Padding::new(launcher, &lookups.ids, padding_id, mode)?;
    let shape = [lookups.bag_count(), columns];
    let out = Outputs::new(launcher, shape, dtype, mode.pooling(), index)?;
    let terms = || BagRowsLaunch::new(Matrix::arg(table, out.vectors), lookups.arg(rows, &padding));
    let inputs: Vec<_> = lookups.tensors().chain([table]).collect();
    let index = index_type(out.winners());
    if lookups.count() == 0 || columns == 0 {
        out.clear(launcher)?;
    } else if lookups.largest_bag() > SMALL_BAG {
        // SAFETY: the bags cover exactly the ids, `out` has a row for each bag, and `Batch` holds
        // each id within the table.
        unsafe {
            reduce_by_key::<BagRows>(
                launcher,
                lookups.count(),
                terms,
                &inputs,
                [table.dtype, index],
                &out,
            )?
        };
    } else {
        let grid = out.values.grid(launcher, 1, inputs)?;
        let [stored, wide] = out.types();
        // SAFETY: a unit past the result does nothing, the bags cover exactly the ids, and `Batch`
        // holds each id within the table.
        unsafe {
            pool_small_bags::launch_unchecked::<Stored, Acc, Loaded, IndexType, Width>(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                terms(),
                out.arg(),
                out.breadth,
                [stored, wide, table.dtype, index],
                out.vectors.width,
            );
        }
    }
    Ok(out.finish())
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn pool_small_bags<E: Float, A: Float, L: Float, I: Int, V: Size>(
    terms: &BagRows,
    results: &mut Results,
    by_breadth: FastDivmod<usize>,
    #[define(E, A, L, I)] _types: [ElemType; 4],
    #[define(V)] _width: usize,
) {
    let pooling = comptime!(results.pooling);
    let place = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    if place < results.rows * results.breadth {
        let (bag, vector) = by_breadth.div_mod(place);
        let (start, end) = (terms.start(bag), terms.start(bag + 1));
        let mut total = Partial::neutral(pooling);
        let mut position = start;
        while position < end {
            #[unroll]
            for _ in 0..LOADS {
                let held = position.min(end - 1);
                let row = terms.term(held, vector);
                total.merge_if(
                    (position < end) & !terms.is_skipped(held),
                    &Partial::of(row, position),
                    pooling,
                );
                position += 1;
            }
        }
        if start < end {
            results.write::<BagRows>(terms, bag, vector, &total);
        } else {
            results.write_zeros(bag, vector);
        }
    }
}
