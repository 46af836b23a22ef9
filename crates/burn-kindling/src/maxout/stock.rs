use burn::tensor::{Int, Tensor};

use crate::stock::{INDEX, check_scratch, degenerate, indices, is_group_maximum, working_size};

#[track_caller]
pub(super) fn maxout_with_indices<const D: usize>(
    op: &str,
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

    let float = working_size(x.dtype());
    check_scratch(op, &[(5 * float, count * pieces), (INDEX, count + pieces)]);
    let groups = x.reshape([count, pieces]);
    let is_maximum = is_group_maximum(groups.clone(), |values| {
        values.max_dim(1).expand([count, pieces])
    });
    let numbers = indices(0..pieces, &device)
        .reshape([1, pieces])
        .expand([count, pieces]);
    let winners = numbers
        .mask_fill(is_maximum.bool_not(), pieces as i64 - 1)
        .min_dim(1);
    (
        groups.gather(1, winners.clone()).reshape(shape),
        winners.reshape(shape),
    )
}
