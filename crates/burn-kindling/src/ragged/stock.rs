//! Ragged ops from stock ops. None of them pads, so their cost does not depend on the longest
//! segment.

use burn::tensor::{DType, IndexingUpdateOp, Int, Tensor};
use kindling_kernels::ragged::Pooling;

use super::Segments;
use crate::stock::{
    INDEX, check_scratch, degenerate, in_full_precision, indices, is_group_maximum, working_size,
};

#[track_caller]
pub(super) fn seq2col(op: &str, x: Tensor<2>, segments: &Segments, window: usize) -> Tensor<2> {
    let ([rows, width], slots) = (x.dims(), 2 * window + 1);
    if rows * width == 0 {
        return degenerate(x, [rows, slots * width]);
    }
    check_select(op, &x, rows * slots);
    // Row `rows` is the row of zeros appended below.
    let sources = segments
        .positions()
        .enumerate()
        .flat_map(|(row, (id, position))| {
            let inside = window..window + segments.lengths()[id];
            (0..slots).map(move |slot| {
                if inside.contains(&(position + slot)) {
                    row + slot - window
                } else {
                    rows
                }
            })
        });
    let sources = indices(sources, &x.device());
    in_full_precision(x, |x| {
        let zeros = Tensor::zeros([1, width], (&x.device(), x.dtype()));
        Tensor::cat(vec![x, zeros], 0)
            .select(0, sources)
            .reshape([rows, slots * width])
    })
}

#[track_caller]
pub(super) fn sum(op: &str, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    let shape = [segments.len(), x.dims()[1]];
    if x.shape().num_elements() == 0 {
        return degenerate(x, shape);
    }
    check_pool(op, &x, segments, [2, 2]);
    in_full_precision(x, |x| {
        let zeros = Tensor::zeros(shape, (&x.device(), x.dtype()));
        zeros.select_assign(0, ids(segments), x, IndexingUpdateOp::Add)
    })
}

#[track_caller]
pub(super) fn mean(op: &str, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    if x.shape().num_elements() == 0 {
        return sum(op, x, segments);
    }
    check_pool(op, &x, segments, [2, 3]);
    let lengths = indices(
        segments.lengths().iter().map(|&len| len.max(1)),
        &x.device(),
    );
    in_full_precision(x, |x| {
        let lengths = lengths.float().cast(x.dtype()).unsqueeze_dim(1);
        sum(op, x, segments) / lengths
    })
}

#[track_caller]
pub(super) fn broadcast(op: &str, x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    let shape = [segments.rows(), x.dims()[1]];
    if shape.contains(&0) {
        return degenerate(x, shape);
    }
    check_select(op, &x, segments.rows());
    in_full_precision(x, |x| x.select(0, ids(segments)))
}

/// The maxima or minima, and their positions.
#[track_caller]
pub(super) fn winners(
    op: &str,
    x: Tensor<2>,
    segments: &Segments,
    pooling: Pooling,
) -> (Tensor<2>, Tensor<2, Int>) {
    let (device, [rows, width]) = (x.device(), x.dims());
    let shape = [segments.len(), width];
    if rows * width == 0 {
        return (degenerate(x, shape), Tensor::full(shape, -1, &device));
    }

    check_pool(op, &x, segments, [5, 5]);
    let ids = ids(segments);
    let keys = if pooling == Pooling::Min {
        -x.clone()
    } else {
        x.clone()
    };
    let is_maximum = is_group_maximum(keys, |values| {
        let lowest = Tensor::full(shape, f64::NEG_INFINITY, (&device, values.dtype()));
        let maxima = lowest.select_assign(0, ids.clone(), values, IndexingUpdateOp::Max);
        maxima.select(0, ids.clone())
    });
    // Row `rows` stands for none, and is the row of zeros appended below.
    let numbers = indices(0..rows, &device)
        .unsqueeze_dim::<2>(1)
        .expand([rows, width]);
    let candidates = numbers.mask_fill(is_maximum.bool_not(), rows as i64);
    let none = Tensor::<2, Int>::full(shape, rows as i64, (&device, DType::I64));
    let winners = none.select_assign(0, ids, candidates, IndexingUpdateOp::Min);

    let zeros = Tensor::zeros([1, width], (&device, x.dtype()));
    let values = Tensor::cat(vec![x, zeros], 0).gather(0, winners.clone());
    let starts = segments.spans().map(|span| span.start);
    let positions = winners.clone() - indices(starts, &device).unsqueeze_dim(1);
    (
        values,
        positions.mask_fill(winners.equal_elem(rows as i64), -1),
    )
}

/// Checks the memory for selecting `count` rows from a copy of `x`.
#[track_caller]
pub(super) fn check_select<const D: usize>(op: &str, x: &Tensor<D>, count: usize) {
    let (copies, width) = (2 * working_size(x.dtype()), x.dims()[D - 1]);
    check_scratch(
        op,
        &[
            (copies, x.shape().num_elements()),
            (copies, count * width),
            (INDEX, count),
        ],
    );
}

/// Checks the memory for a pooling that holds this many tensors of the size of `x`, and of its
/// result.
#[track_caller]
pub(super) fn check_pool(
    op: &str,
    x: &Tensor<2>,
    segments: &Segments,
    [input, output]: [usize; 2],
) {
    let ([rows, width], count) = (x.dims(), segments.len());
    let float = working_size(x.dtype());
    check_scratch(
        op,
        &[
            (input * float, rows * width),
            (output * float, count.saturating_mul(width)),
            (INDEX, rows + count),
        ],
    );
}

pub(super) fn ids(segments: &Segments) -> Tensor<1, Int> {
    indices(segments.positions().map(|(id, _)| id), &segments.device())
}
