//! The part of a bag's gradient that falls to each of its lookups.

use cubecl::prelude::*;

use super::lookups::{Batch, Lookups, check_types, matrix_dims};
use super::mode::BagMode;
use crate::launch::{
    KernelError, Matrix, Optional, OptionalExpand, RowVectors, TensorHandle, check,
};
use crate::primitives::math::reciprocal;

/// The gradient of the pooled bags, and how they were pooled.
#[derive(Clone, Debug)]
pub struct PooledGrad {
    /// The gradient of the pooled result, `[bags, width]`.
    pub grad: TensorHandle,
    /// The mode of the forward pass.
    pub mode: BagMode,
    /// The winners of the forward pass, for [`BagMode::Max`] and no other.
    pub winners: Option<TensorHandle>,
}

impl PooledGrad {
    /// Checks this and the `lookups` into a table of `rows` rows of `dtype`, and gives its width.
    pub(super) fn check(
        &self,
        lookups: &Lookups,
        rows: usize,
        dtype: ElemType,
    ) -> Result<usize, KernelError> {
        let [_, columns] = matrix_dims("grad", &self.grad)?;
        check_types("table", dtype, self.grad.dtype)?;
        lookups.check(rows, dtype)?;
        check::shape("grad", &self.grad, &[lookups.bag_count(), columns])?;
        if self.winners.is_some() != (self.mode == BagMode::Max) {
            let mode = self.mode;
            let message = format!("`winners` go with Max and no other mode, but this is {mode:?}");
            return Err(KernelError::Argument(message));
        }
        if let Some(winners) = &self.winners {
            check::shape("winners", winners, self.grad.shape())?;
            check::index_type(winners.dtype, lookups.largest_bag().saturating_sub(1))?;
        }
        Ok(columns)
    }

    pub(super) fn tensors(&self) -> impl Iterator<Item = &TensorHandle> {
        [&self.grad].into_iter().chain(&self.winners)
    }

    pub(super) fn arg<E: Float, I: Int, N: Size>(
        &self,
        vectors: RowVectors,
    ) -> SharesLaunch<E, I, N> {
        let winners = self.winners.as_ref();
        SharesLaunch::new(
            Matrix::arg(&self.grad, vectors),
            winners.map(|winners| Matrix::arg(winners, vectors)),
            self.mode == BagMode::Mean,
        )
    }
}

/// A [`PooledGrad`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Shares<E: Float, I: Int, N: Size> {
    grad: Matrix<E, N>,
    /// Only ever compared, so a wrong one cannot stray.
    winners: Optional<Matrix<I, N>>,
    #[cube(comptime)]
    mean: bool,
}

#[cube]
impl<E: Float, I: Int, N: Size> Shares<E, I, N> {
    /// The gradient of one vector of the weighted row at `position`.
    pub fn of<A: Float, W: Float>(
        &self,
        batch: &Batch<W>,
        position: usize,
        vector: usize,
    ) -> Vector<A, N> {
        let (bag, column) = (batch.bag(position), vector * N::value());
        let mut share = Vector::<A, N>::cast_from(self.grad.run(bag, column));
        if comptime!(self.mean) {
            share *= Vector::new(reciprocal::<A>(A::cast_from(batch.size(bag).max(1))));
        }
        #[comptime]
        if let Optional::Some(winners) = &self.winners {
            let place = Vector::new(I::cast_from(position - batch.start(bag)));
            let won = winners.run(bag, column).equal(&place);
            share = select_many(won, share, Vector::new(A::new(0.0f32)));
        }
        share
    }
}
