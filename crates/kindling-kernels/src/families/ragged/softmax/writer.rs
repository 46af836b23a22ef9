//! From a segment's totals to the result for each of its rows.

use cubecl::prelude::*;

use super::form::SoftmaxForm;
use super::plan::Shape;
use super::tile::{RowSlice, Tile};
use crate::launch::Target;
use crate::primitives::online_softmax::{OnlineSoftmax, weighted};

/// With `w` a row's weight and `g` its incoming gradient:
///
/// | Form | Forward | Backward |
/// |---|---|---|
/// | weights | `w` | `w * (g - shared_grad)`, where that is the sum of `w * g` |
/// | logs | `x - largest - log_sum` | `g - w * shared_grad`, where that is the sum of `g` |
/// | log sum | not written here | `w * shared_grad`, where that is the segment's own |
#[derive(CubeType)]
pub(super) struct Writer<A: Float, N: Size> {
    pub shared_grad: Vector<A, N>,
    largest: Vector<A, N>,
    log_sum: Vector<A, N>,
    /// The vectors in a row.
    vectors: usize,
    #[cube(comptime)]
    shape: Shape,
}

#[cube]
impl<A: Float, N: Size> Writer<A, N> {
    /// `inverse` is that of the `totals`.
    pub fn new(
        totals: &OnlineSoftmax<A, N>,
        inverse: Vector<A, N>,
        vectors: usize,
        #[comptime] shape: Shape,
    ) -> Writer<A, N> {
        let mut shared_grad = totals.grad_sum;
        let mut log_sum = Vector::new(A::new(0.0f32));
        if comptime!(shape.of_logs()) {
            log_sum = totals.log_sum();
        } else {
            shared_grad *= inverse;
        }
        Writer::<A, N> {
            shared_grad,
            largest: totals.largest,
            log_sum,
            vectors,
            shape,
        }
    }

    /// Writes the results for a tile, whose weights are `exps * scale`.
    pub fn write<E: Float>(
        &self,
        out: &mut Target<E, N>,
        slice: &RowSlice,
        tile: &Tile<E, N>,
        exps: &Array<Vector<A, N>>,
        scale: Vector<A, N>,
    ) {
        let shape = comptime!(self.shape);
        #[unroll]
        for item in 0..comptime!(tile.rows) {
            let row = tile.first + item * slice.step;
            if row < slice.end {
                let mut result = exps[item] * scale;
                if comptime!(shape.form == SoftmaxForm::LogSum) {
                    result = weighted::<A, N>(result, self.shared_grad);
                } else if comptime!(shape.of_logs() && shape.backward) {
                    let grad = Vector::<A, N>::cast_from(tile.grad[item]);
                    result = grad - weighted::<A, N>(result, self.shared_grad);
                } else if comptime!(shape.of_logs()) {
                    result = Vector::<A, N>::cast_from(tile.x[item]) - self.largest - self.log_sum;
                } else if comptime!(shape.backward) {
                    let excess = Vector::cast_from(tile.grad[item]) - self.shared_grad;
                    result = weighted::<A, N>(result, excess);
                }
                out.write(row * self.vectors + slice.vector, Vector::cast_from(result));
            }
        }
    }
}
