//! The backward pass of pooling: each row fetches its segment's gradient.
//!
//! Units divide the dense result evenly, so the segments' lengths cannot unbalance them.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::prefetch::BatchedPrefetch;
use crate::families::ragged::policy::pool::BACKWARD_ITEMS;
use crate::launch::{
    KernelError, Launcher, Matrix, Optional, OptionalExpand, Output, RowVectors, Target,
    TensorHandle, accumulator, check,
};
use crate::primitives::cache::{Prefetch, retained_run};
use crate::primitives::pooling::Pooling;
use crate::primitives::segments::{Boundaries, DeviceSegments};

/// The gradient of a pooling with respect to its input, given the gradient of its result.
///
/// A maximum or a minimum needs the `indices` of its forward pass, as the example of
/// [`pool_with_indices`](super::pool_with_indices) shows. A sum or a mean takes `None`, as the
/// example of [`pool`](super::pool()) shows.
pub fn pool_backward(
    launcher: &Launcher,
    grad: &TensorHandle,
    indices: Option<&TensorHandle>,
    segments: &DeviceSegments,
    pooling: Pooling,
) -> Result<TensorHandle, KernelError> {
    check::float("grad", grad)?;
    let columns = grad.shape().last().copied().unwrap_or(0);
    check::shape("grad", grad, &[segments.counts.segments(), columns])?;
    if indices.is_some() != pooling.has_winner() {
        let message =
            format!("`indices` go with Max and Min pooling only, but this is {pooling:?}");
        return Err(KernelError::Argument(message));
    }
    if let Some(indices) = indices {
        check::shape("indices", indices, grad.shape())?;
        check::index_type(indices.dtype, segments.counts.longest().saturating_sub(1))?;
    }

    let vectors = RowVectors::new(launcher, grad.dtype, columns);
    let shape = [segments.counts.rows(), columns];
    let out = Output::row_major(launcher, &shape, grad.dtype, vectors.width);
    if !out.is_empty() {
        let grid = out.grid(
            launcher,
            BACKWARD_ITEMS,
            [grad, &segments.table].into_iter().chain(indices),
        )?;
        let index = indices.map_or(u32::elem_type_native(), |indices| indices.dtype);
        // SAFETY: the table maps each row to a segment, and `grad` has a row for each of those.
        // An index is only ever compared, so a wrong one cannot stray.
        unsafe {
            pool_gradient::launch_unchecked(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                vectors.width,
                PooledLaunch::new(
                    Matrix::arg(grad, vectors),
                    indices.map(|indices| Matrix::arg(indices, vectors)),
                    pooling == Pooling::Mean,
                ),
                segments.arg(),
                out.arg(),
                columns,
                columns,
                BatchedPrefetch::arg(
                    grad,
                    segments,
                    launcher.units(),
                    BACKWARD_ITEMS * vectors.width,
                ),
                vectors.straddle,
                BACKWARD_ITEMS,
                [grad.dtype, accumulator(grad.dtype), index],
            );
        }
    }
    Ok(out.finish())
}

#[derive(CubeType, CubeLaunch)]
struct Pooled<E: Float, I: Int, N: Size> {
    grad: Matrix<E, N>,
    indices: Optional<Matrix<I, N>>,
    #[cube(comptime)]
    mean: bool,
}

#[cube]
impl<E: Float, I: Int, N: Size> Pooled<E, I, N> {
    /// The gradient of a vector that lies within one row.
    fn within_row<A: Float>(
        &self,
        segments: &Boundaries,
        row: usize,
        column: usize,
        #[comptime] has_empty: bool,
    ) -> Vector<E, N> {
        let id = segments.id_of_rank(segments.rank(row), has_empty);
        let offset = self.grad.offset(id, column);
        let mut grad = retained_run::<E, N>(&self.grad.source, offset, self.grad.column_stride);
        if comptime!(self.mean) {
            let scaled = Vector::<A, N>::cast_from(grad) * Vector::new(weight::<A>(segments, id));
            grad = Vector::cast_from(scaled);
        }
        #[comptime]
        if let Optional::Some(indices) = &self.indices {
            let ours = Vector::new(I::cast_from(row - segments.start(id)));
            let won = indices.run(id, column).equal(&ours);
            grad = select_many(won, grad, Vector::new(E::new(0.0f32)));
        }
        grad
    }

    /// The gradient of a vector that may span many rows. One look-up finds the first row's
    /// segment; the rest follow from a word of head flags.
    fn across_rows<A: Float>(
        &self,
        segments: &Boundaries,
        first_row: usize,
        first_column: usize,
        columns: usize,
        #[comptime] has_empty: bool,
    ) -> Vector<E, N> {
        // The flag at the very end starts no segment.
        let later_rows = (segments.rows - 1 - first_row).min(N::value()) as u32;
        let mut starts = segments.starts_from(first_row + 1) & ((1u32 << later_rows) - 1);
        let mut rank = segments.rank(first_row);
        let mut row = first_row;
        let mut column = first_column;
        let mut grads = Vector::<E, N>::empty();
        #[unroll]
        for lane in 0..N::value() {
            let id = segments.id_of_rank(rank, has_empty);
            let mut grad = self.grad.element(id, column);
            if comptime!(self.mean) {
                grad = E::cast_from(A::cast_from(grad) * weight::<A>(segments, id));
            }
            #[comptime]
            if let Optional::Some(indices) = &self.indices {
                let won = indices.element(id, column) == I::cast_from(row - segments.start(id));
                grad = select(won, grad, E::new(0.0f32));
            }
            grads.insert(lane, grad);

            let row_ends = column + 1 == columns;
            let advance = u32::cast_from(row_ends);
            column = select(row_ends, 0, column + 1);
            row += advance as usize;
            rank += (starts & advance) as usize;
            starts >>= advance;
        }
        grads
    }
}

/// What each row of a segment counts for in its mean.
#[cube]
fn weight<A: Float>(segments: &Boundaries, id: usize) -> A {
    A::cast_from(segments.end(id) - segments.start(id)).recip()
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn pool_gradient<E: Float, A: Float, I: Int, N: Size>(
    pooled: &Pooled<E, I, N>,
    segments: &Boundaries,
    out: &mut Target<E, N>,
    columns: usize,
    by_columns: FastDivmod<usize>,
    prefetch: &BatchedPrefetch,
    #[comptime] straddle: bool,
    #[comptime] items: usize,
    #[define(E, A, I)] _types: [ElemType; 3],
) {
    if prefetch.is_due() {
        let mut ahead = Prefetch::new();
        let (id, column) = prefetch.place::<E>(segments, by_columns);
        ahead.touch::<E, N>(&pooled.grad.source, pooled.grad.offset(id, column));
        #[comptime]
        if let Optional::Some(indices) = &pooled.indices {
            ahead.touch::<I, N>(&indices.source, indices.offset(id, column));
        }
        if ahead.nothing(prefetch.zero) != 0 {
            terminate!();
        }
    }
    if segments.has_empty() {
        spread::<E, A, I, N>(
            pooled, segments, out, columns, by_columns, straddle, items, true,
        );
    } else {
        spread::<E, A, I, N>(
            pooled, segments, out, columns, by_columns, straddle, items, false,
        );
    }
}

#[cube]
fn spread<E: Float, A: Float, I: Int, N: Size>(
    pooled: &Pooled<E, I, N>,
    segments: &Boundaries,
    out: &mut Target<E, N>,
    columns: usize,
    by_columns: FastDivmod<usize>,
    #[comptime] straddle: bool,
    #[comptime] items: usize,
    #[comptime] has_empty: bool,
) {
    let mut values = Array::<Vector<E, N>>::new(items);
    #[unroll]
    for item in 0..items {
        let (row, column) = by_columns.div_mod(out.position(item, items));
        if straddle {
            values[item] = pooled.across_rows::<A>(segments, row, column, columns, has_empty);
        } else {
            values[item] = pooled.within_row::<A>(segments, row, column, has_empty);
        }
    }
    out.write_share(&values, items);
}
