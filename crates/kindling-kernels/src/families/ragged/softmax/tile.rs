//! The rows that one unit takes, and loading several of them together.

use cubecl::prelude::*;

use super::pass::Pass;
use crate::launch::{Matrix, Optional, OptionalExpand, RowVectors};
use crate::primitives::online_softmax::OnlineSoftmax;

/// One vector of every `step`th row of `first..end`. An idle unit's is empty.
#[derive(CubeType)]
pub(super) struct RowSlice {
    pub first: usize,
    pub end: usize,
    pub step: usize,
    pub vector: usize,
}

/// Consecutive rows of a [`RowSlice`]. Past its end, the range's last row repeats.
#[derive(CubeType)]
pub(super) struct Tile<E: Float, N: Size> {
    pub x: Array<Vector<E, N>>,
    /// Unset in the forward pass.
    pub grad: Array<Vector<E, N>>,
    pub first: usize,
    #[cube(comptime)]
    pub rows: usize,
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Inputs<E: Float, N: Size> {
    x: Matrix<E, N>,
    grad: Optional<Matrix<E, N>>,
    pub segment_grad: Optional<Matrix<E, N>>,
}

impl<E: Float, N: Size> Inputs<E, N> {
    pub fn arg(pass: &Pass) -> InputsLaunch<E, N> {
        let vectors = RowVectors {
            width: pass.plan.width,
            straddle: false,
        };
        let matrix = |tensor| Matrix::arg(tensor, vectors);
        InputsLaunch::new(
            matrix(pass.x),
            pass.grad.map(matrix),
            pass.segment_grad.map(matrix),
        )
    }
}

#[cube]
impl<E: Float, N: Size> Inputs<E, N> {
    /// `rows` rows of `slice`, from `first` on. No load branches, so all are in flight together.
    pub fn tile(&self, slice: &RowSlice, first: usize, #[comptime] rows: usize) -> Tile<E, N> {
        let (last, column) = (slice.end.max(1) - 1, slice.vector * N::value());
        let mut x = Array::new(rows);
        let mut grad = Array::new(rows);
        #[unroll]
        for item in 0..rows {
            let row = (first + item * slice.step).min(last);
            x[item] = self.x.run(row, column);
            #[comptime]
            if let Optional::Some(incoming) = &self.grad {
                grad[item] = incoming.run(row, column);
            }
        }
        Tile::<E, N> {
            x,
            grad,
            first,
            rows,
        }
    }
}

#[cube]
impl<E: Float, N: Size> Tile<E, N> {
    /// Adds these rows to `totals`, and gives their exponentials. `fresh` says that no rows came
    /// before, so that there is nothing to rescale.
    pub fn add_to<A: Float>(
        &self,
        totals: &mut OnlineSoftmax<A, N>,
        slice: &RowSlice,
        fresh: bool,
    ) -> Array<Vector<A, N>> {
        let mut exps = Array::<Vector<A, N>>::new(comptime!(self.rows));
        let mut largest = totals.largest;
        #[unroll]
        for item in 0..comptime!(self.rows) {
            exps[item] = Vector::cast_from(self.x[item]);
            largest = max(largest, exps[item]);
        }
        if fresh {
            totals.largest = largest;
        } else {
            totals.rebase(largest);
        }
        #[unroll]
        for item in 0..comptime!(self.rows) {
            if self.first + item * slice.step < slice.end {
                exps[item] = totals.exponential(exps[item]);
                let mut grad = Vector::<A, N>::new(A::new(0.0f32));
                if comptime!(totals.backward) {
                    grad = Vector::cast_from(self.grad[item]);
                }
                totals.add(exps[item], grad);
            }
        }
        exps
    }
}
