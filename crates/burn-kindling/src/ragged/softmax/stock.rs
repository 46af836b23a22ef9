//! Segment softmax from stock ops.

use burn::tensor::{DType, IndexingUpdateOp, Tensor};

use crate::ragged::Segments;
use crate::ragged::stock::{check_pool, ids, sum};
use crate::stock::{degenerate, in_full_precision};

#[track_caller]
pub(super) fn softmax(op: &str, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    let [rows, width] = x.dims();
    if rows * width == 0 {
        return degenerate(x, [rows, width]);
    }
    check_pool(op, &x, segments, [6, 4]);
    let ids = ids(segments);
    in_full_precision(x, |x| {
        // A finite floor keeps a column of nothing but -inf from making `inf - inf`.
        let floor = if x.dtype() == DType::F64 {
            f64::MIN
        } else {
            f32::MIN.into()
        };
        let largest = Tensor::full([segments.len(), width], floor, (&x.device(), x.dtype()))
            .select_assign(0, ids.clone(), x.clone().detach(), IndexingUpdateOp::Max);
        let powers = (x - largest.select(0, ids.clone())).exp();
        let sums = sum(op, powers.clone(), segments);
        let sums = sums.clone().mask_fill(sums.equal_elem(0), 1);
        let weights = powers / sums.select(0, ids);
        // This changes no value, but stops the gradient at each weight of 0.
        weights.clone().mask_fill(weights.equal_elem(0), 0)
    })
}
