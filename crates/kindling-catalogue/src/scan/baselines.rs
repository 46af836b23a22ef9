//! Scans along dim 1 of `[outer, len, inner]`, as a skilled user would build them from stock ops.

use burn::tensor::Tensor;
use burn_kindling::ScanOp;

/// Short enough that the quadratic stock scan of one block stays in the cache.
const BLOCK: usize = 16;

/// A scan by any operator but `LogSumExp`.
pub(super) type Scan = fn(ScanOp, Tensor<3>) -> Tensor<3>;

/// Extends `scan` to `LogSumExp`.
pub(super) fn apply(op: ScanOp, x: Tensor<3>, scan: Scan) -> Tensor<3> {
    if op != ScanOp::LogSumExp {
        return scan(op, x);
    }
    let largest = x.clone().detach().max_dim(1);
    scan(ScanOp::Sum, (x - largest.clone()).exp()).log() + largest
}

pub(super) fn obvious(op: ScanOp, x: Tensor<3>) -> Tensor<3> {
    match op {
        ScanOp::Prod => x.cumprod(1),
        ScanOp::Max => x.cummax(1),
        ScanOp::Min => x.cummin(1),
        _ => x.cumsum(1),
    }
}

/// A sum or product that scans short blocks, then their totals in the same way, and joins the two.
pub(super) fn blocked(op: ScanOp, x: Tensor<3>) -> Tensor<3> {
    let [outer, len, inner] = x.dims();
    if len <= BLOCK || len % BLOCK != 0 {
        return obvious(op, x);
    }
    let blocks = len / BLOCK;
    let within = obvious(op, x.reshape([outer * blocks, BLOCK, inner]));
    let totals = within
        .clone()
        .narrow(1, BLOCK - 1, 1)
        .reshape([outer, blocks, inner]);
    let before = delayed(blocked(op, totals), f64::from(op == ScanOp::Prod)).reshape([
        outer * blocks,
        1,
        inner,
    ]);
    if op == ScanOp::Prod {
        within * before
    } else {
        within + before
    }
    .reshape([outer, len, inner])
}

/// `x` one step later, starting from `first`.
pub fn delayed(x: Tensor<3>, first: f64) -> Tensor<3> {
    let [outer, len, inner] = x.dims();
    let first = Tensor::full([outer, 1, inner], first, (&x.device(), x.dtype()));
    Tensor::cat(vec![first, x.narrow(1, 0, len - 1)], 1)
}

/// Joins neighbouring steps, solves that recurrence of half the length, and fills in the rest.
/// Linear work, for a length that is a power of two.
pub fn recurrence(gates: Tensor<3>, inputs: Tensor<3>) -> Tensor<3> {
    let [outer, len, inner] = inputs.dims();
    if len == 1 {
        return inputs;
    }
    let halves = |x: Tensor<3>| {
        let pairs = x.reshape([outer, len / 2, 2 * inner]);
        (
            pairs.clone().narrow(2, 0, inner),
            pairs.narrow(2, inner, inner),
        )
    };
    let ((even_gates, odd_gates), (even_inputs, odd_inputs)) = (halves(gates), halves(inputs));
    let odd = recurrence(
        odd_gates.clone() * even_gates.clone(),
        odd_gates * even_inputs.clone() + odd_inputs,
    );
    let even = if len == 2 {
        even_inputs
    } else {
        even_gates * delayed(odd.clone(), 0.0) + even_inputs
    };
    Tensor::cat(vec![even, odd], 2).reshape([outer, len, inner])
}
