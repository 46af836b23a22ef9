//! Ragged ops from stock ops. None of them pads, so their cost does not depend on the longest segment.

use burn::tensor::{IndexingUpdateOp, Int, Tensor};
use kindling_kernels::ragged::Pooling;

use super::Segments;
use crate::stock::{degenerate, holds_maximum, in_full_precision, indices};

pub(super) fn seq2col(x: Tensor<2>, segments: &Segments, window: usize) -> Tensor<2> {
    let ([rows, width], slots) = (x.dims(), 2 * window + 1);
    if rows * width == 0 {
        return degenerate(x, [rows, slots * width]);
    }
    // Row `rows` is the row of zeros appended below.
    let sources = segments
        .places()
        .enumerate()
        .flat_map(|(row, (id, place))| {
            let inside = window..window + segments.lengths()[id];
            (0..slots).map(move |slot| {
                if inside.contains(&(place + slot)) {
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

pub(super) fn sum(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    let shape = [segments.len(), x.dims()[1]];
    if x.shape().num_elements() == 0 {
        return degenerate(x, shape);
    }
    in_full_precision(x, |x| {
        let zeros = Tensor::zeros(shape, (&x.device(), x.dtype()));
        zeros.select_assign(0, ids(segments), x, IndexingUpdateOp::Add)
    })
}

pub(super) fn mean(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    if x.shape().num_elements() == 0 {
        return sum(x, segments);
    }
    let lengths = indices(
        segments.lengths().iter().map(|&len| len.max(1)),
        &x.device(),
    );
    in_full_precision(x, |x| {
        let lengths = lengths.float().cast(x.dtype()).unsqueeze_dim(1);
        sum(x, segments) / lengths
    })
}

pub(super) fn broadcast(x: Tensor<2>, segments: &Segments) -> Tensor<2> {
    let shape = [segments.rows(), x.dims()[1]];
    if shape.contains(&0) {
        return degenerate(x, shape);
    }
    in_full_precision(x, |x| x.select(0, ids(segments)))
}

/// The maxima or minima, and their places.
pub(super) fn winners(
    x: Tensor<2>,
    segments: &Segments,
    pooling: Pooling,
) -> (Tensor<2>, Tensor<2, Int>) {
    let (device, [rows, width]) = (x.device(), x.dims());
    let shape = [segments.len(), width];
    if rows * width == 0 {
        return (degenerate(x, shape), Tensor::full(shape, -1, &device));
    }

    let ids = ids(segments);
    let merits = if pooling == Pooling::Min {
        -x.clone()
    } else {
        x.clone()
    };
    let holders = holds_maximum(merits, |values| {
        let lowest = Tensor::full(shape, f64::NEG_INFINITY, (&device, values.dtype()));
        let maxima = lowest.select_assign(0, ids.clone(), values, IndexingUpdateOp::Max);
        maxima.select(0, ids.clone())
    });
    // Row `rows` stands for none, and is the row of zeros appended below.
    let numbers = indices(0..rows, &device)
        .unsqueeze_dim::<2>(1)
        .expand([rows, width]);
    let candidates = numbers.mask_fill(holders.bool_not(), rows as i64);
    let none = Tensor::<2, Int>::full(shape, rows as i64, &device);
    let winners = none.select_assign(0, ids, candidates, IndexingUpdateOp::Min);

    let zeros = Tensor::zeros([1, width], (&device, x.dtype()));
    let values = Tensor::cat(vec![x, zeros], 0).gather(0, winners.clone());
    let starts = segments.spans().map(|span| span.start);
    let places = winners.clone() - indices(starts, &device).unsqueeze_dim(1);
    (
        values,
        places.mask_fill(winners.equal_elem(rows as i64), -1),
    )
}

pub(super) fn ids(segments: &Segments) -> Tensor<1, Int> {
    indices(segments.places().map(|(id, _)| id), &segments.device())
}
