//! The forward pass. Small bags take a unit for each vector of the result; if any bag is large,
//! [`super::runs`] divides the lookups evenly instead.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::lookups::{Batch, Lookups, matrix_dims};
use super::partial::Partial;
use super::results::{Outputs, Results, index_type};
use super::runs::{self, Operands};
use super::{BagMode, LOADS};
use crate::launch::check;
use crate::ragged::matrix::Matrix;
use crate::{KernelError, Launcher, TensorHandle};

/// The most ids that one unit pools alone.
const SMALL_BAG: usize = 128;

/// Pools the rows of `table` that each bag names: `[rows, width]` gives `[bags, width]`.
///
/// ```
/// # use kindling_kernels::{KernelError, Launcher, TensorHandle};
/// # use kindling_kernels::embedding::{BagMode, Bags, Lookups, embedding_bag};
/// /// With a `table` of `[[1], [2], [4]]`, turns `ids` of `[0, 2, 1, 1]` into `[[5], [4]]`.
/// fn sum_pairs(
///     launcher: &Launcher,
///     table: &TensorHandle,
///     ids: TensorHandle,
/// ) -> Result<TensorHandle, KernelError> {
///     let lookups = Lookups { ids, bags: Bags::OfSize(2), weights: None };
///     embedding_bag(launcher, table, &lookups, BagMode::Sum)
/// }
/// ```
pub fn embedding_bag(
    launcher: &Launcher,
    table: &TensorHandle,
    lookups: &Lookups,
    mode: BagMode,
) -> Result<TensorHandle, KernelError> {
    launch(launcher, table, lookups, mode, None).map(|(pooled, _)| pooled)
}

/// Each bag's maxima, and their places counted from the bag's start, as `index` values. An empty
/// bag has zeros for both.
///
/// ```
/// # use cubecl::prelude::*;
/// # use kindling_kernels::{KernelError, Launcher, TensorHandle};
/// # use kindling_kernels::embedding::{Lookups, embedding_bag_with_indices};
/// /// With a `table` of `[[1], [2], [4]]`, turns the bag `[0, 2, 1]` into `[[4]]` and `[[1]]`.
/// fn maxima(
///     launcher: &Launcher,
///     table: &TensorHandle,
///     lookups: &Lookups,
/// ) -> Result<(TensorHandle, TensorHandle), KernelError> {
///     embedding_bag_with_indices(launcher, table, lookups, u32::elem_type_native())
/// }
/// ```
pub fn embedding_bag_with_indices(
    launcher: &Launcher,
    table: &TensorHandle,
    lookups: &Lookups,
    index: ElemType,
) -> Result<(TensorHandle, TensorHandle), KernelError> {
    check::index_type(index, lookups.largest_bag().saturating_sub(1))?;
    let (maxima, winners) = launch(launcher, table, lookups, BagMode::Max, Some(index))?;
    Ok((maxima, winners.expect("winners were asked for")))
}

fn launch(
    launcher: &Launcher,
    table: &TensorHandle,
    lookups: &Lookups,
    mode: BagMode,
    index: Option<ElemType>,
) -> Result<(TensorHandle, Option<TensorHandle>), KernelError> {
    let [rows, columns] = matrix_dims("table", table)?;
    lookups.check(rows, table.dtype)?;
    let shape = [lookups.bag_count(), columns];
    let out = Outputs::new(launcher, shape, table.dtype, mode, index)?;
    if lookups.count() == 0 || columns == 0 {
        out.clear(launcher)?;
    } else if lookups.largest_bag() > SMALL_BAG {
        runs::reduce(launcher, lookups, Operands::ByBag { table }, &out)?;
    } else {
        let inputs = lookups.tensors().chain([table]);
        let grid = out.values.grid(launcher, 1, inputs)?;
        let [stored, wide] = out.types();
        // SAFETY: a unit past the result does nothing, the bags cover exactly the ids, and `Batch`
        // holds each id within the table.
        unsafe {
            pool_small_bags::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                out.vectors.width,
                Matrix::arg(table, out.vectors),
                lookups.arg(rows),
                out.arg(),
                out.breadth,
                [stored, wide, index_type(out.winners())],
            );
        }
    }
    Ok(out.finish())
}

/// One vector of the weighted row that the lookup at `position` adds to its bag.
#[cube]
pub(super) fn weighted_row<E: Float, A: Float, N: Size>(
    table: &Matrix<E, N>,
    batch: &Batch<E>,
    position: usize,
    vector: usize,
) -> Vector<A, N> {
    let row = table.run(batch.id(position), vector * N::value());
    batch.weigh::<A, N>(position, Vector::cast_from(row))
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn pool_small_bags<E: Float, A: Float, I: Int, N: Size>(
    table: &Matrix<E, N>,
    batch: &Batch<E>,
    results: &mut Results<E, I, N>,
    by_breadth: FastDivmod<usize>,
    #[define(E, A, I)] _types: [ElemType; 3],
) {
    let mode = comptime!(results.mode);
    let place = CUBE_POS * CUBE_DIM as usize + UNIT_POS as usize;
    if place < results.rows * results.breadth {
        let (bag, vector) = by_breadth.div_mod(place);
        let (start, end) = (batch.start(bag), batch.start(bag + 1));
        let mut total = Partial::<A, N>::neutral(mode);
        let mut position = start;
        while position < end {
            #[unroll]
            for _ in 0..LOADS {
                let row = weighted_row::<E, A, N>(table, batch, position.min(end - 1), vector);
                total.merge_if(position < end, &Partial::<A, N>::of(row, position), mode);
                position += 1;
            }
        }
        if start < end {
            results.write::<A>(batch, bag, vector, &total);
        } else {
            results.write_zeros(bag, vector);
        }
    }
}
