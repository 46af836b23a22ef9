//! Scans along dim 1 of `[outer, len, inner]`, as a skilled user would build them from stock ops.

use burn::tensor::{DType, Tensor};
use burn_kindling::ScanOp;
use kindling_bench::stock::delayed;
use kindling_catalogue::ragged::oracle::spans;

use super::contest::{Arena, Op};
use super::ragged::Packing;

/// Short enough that the quadratic stock scan of one block stays in the cache.
const BLOCK: usize = 16;

/// A running sum or product.
type Scan = fn(ScanOp, Tensor<3>) -> Tensor<3>;

/// Stock scans accumulate in the storage type, which a half cannot do for long.
pub fn in_f32(x: Tensor<3>, op: impl Fn(Tensor<3>) -> Tensor<3>) -> Tensor<3> {
    let dtype = x.dtype();
    op(x.cast(DType::F32)).cast(dtype)
}

pub fn apply(op: ScanOp, x: Tensor<3>, scan: Scan) -> Tensor<3> {
    if op != ScanOp::LogSumExp {
        return scan(op, x);
    }
    let largest = x.clone().detach().max_dim(1);
    scan(ScanOp::Sum, (x - largest.clone()).exp()).log() + largest
}

pub fn obvious(op: ScanOp, x: Tensor<3>) -> Tensor<3> {
    if op == ScanOp::Prod {
        x.cumprod(1)
    } else {
        x.cumsum(1)
    }
}

/// Scans short blocks, then their totals in the same way, and joins the two.
pub fn blocked(op: ScanOp, x: Tensor<3>) -> Tensor<3> {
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

/// One sum over all segments, less what it had reached where each one starts.
pub fn restarting(arena: &Arena, packing: &Packing) -> Op<'static, 3, 3, 1> {
    let (spans, rows) = (spans(&packing.lengths), packing.segments.rows());
    let starts = arena.settled(
        arena
            .indices(packing.ids().map(|id| spans[id].start))
            .reshape([1, rows, 1]),
    );
    Box::new(move |[x]| {
        in_f32(x, |x| {
            let sums = blocked(ScanOp::Sum, x.clone());
            sums.clone() - (sums - x).gather(1, starts.clone())
        })
    })
}
