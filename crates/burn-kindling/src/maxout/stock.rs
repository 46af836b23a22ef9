use burn::tensor::{Int, Tensor};

use crate::stock::{degenerate, holds_maximum, indices};

pub(super) fn maxout_with_indices<const D: usize>(
    x: Tensor<D>,
    pieces: usize,
) -> (Tensor<D>, Tensor<D, Int>) {
    let device = x.device();
    let mut shape = x.dims();
    shape[D - 1] /= pieces;
    let count: usize = shape.iter().product();
    if count == 0 {
        return (degenerate(x, shape), Tensor::zeros(shape, &device));
    }

    let groups = x.reshape([count, pieces]);
    let holders = holds_maximum(groups.clone(), |values| {
        values.max_dim(1).expand([count, pieces])
    });
    let numbers = indices(0..pieces, &device)
        .reshape([1, pieces])
        .expand([count, pieces]);
    let winners = numbers
        .mask_fill(holders.bool_not(), pieces as i64 - 1)
        .min_dim(1);
    (
        groups.gather(1, winners.clone()).reshape(shape),
        winners.reshape(shape),
    )
}
