//! The rows that one unit takes, and loading several of them together.

use cubecl::prelude::*;

use super::Job;
use crate::ragged::matrix::{Matrix, RowVectors};

/// One vector of every `step`th row of `first..end`. An idle unit's is empty.
#[derive(CubeType)]
pub(super) struct Strip {
    pub first: usize,
    pub end: usize,
    pub step: usize,
    pub vector: usize,
}

/// Consecutive rows of a [`Strip`]. Past its end, the range's last row repeats.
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
    grad: ComptimeOption<Matrix<E, N>>,
}

impl<E: Float, N: Size> Inputs<E, N> {
    pub fn arg(job: &Job) -> InputsLaunch<E, N> {
        let vectors = RowVectors {
            width: job.plan.width,
            straddle: false,
        };
        let grad = job.grad.map(|grad| Matrix::arg(grad, vectors));
        InputsLaunch::new(Matrix::arg(job.x, vectors), grad.into())
    }
}

#[cube]
impl<E: Float, N: Size> Inputs<E, N> {
    /// `rows` rows of `strip`, from `first` on. No load branches, so all are in flight together.
    pub fn tile(&self, strip: &Strip, first: usize, #[comptime] rows: usize) -> Tile<E, N> {
        let (last, column) = (strip.end.max(1) - 1, strip.vector * N::value());
        let mut x = Array::new(rows);
        let mut grad = Array::new(rows);
        #[unroll]
        for item in 0..rows {
            let row = (first + item * strip.step).min(last);
            x[item] = self.x.run(row, column);
            #[comptime]
            if let ComptimeOption::Some(incoming) = &self.grad {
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
