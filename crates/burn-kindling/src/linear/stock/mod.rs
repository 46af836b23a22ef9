//! The linear ops on backends without CubeCL.

mod segments;
mod windows;

use burn::tensor::Tensor;

use crate::check::element_count;
use crate::stock::{check_scratch, degenerate, widen, working_size};
pub(super) use segments::segment_linear;
pub(super) use windows::window_maxout;

/// The result is f32 if `x` is a half, so that whatever follows need round only once.
#[track_caller]
pub(super) fn linear<const D: usize>(
    op: &str,
    x: Tensor<D>,
    weight: Tensor<2>,
    bias: Option<Tensor<1>>,
) -> Tensor<D> {
    let [inputs, outputs] = weight.dims();
    let mut shape = x.dims();
    shape[D - 1] = outputs;
    let sizes = [&x.dims()[..], &weight.dims(), &shape].map(|shape| element_count(op, shape));
    check_scratch(op, &sizes.map(|count| (working_size(x.dtype()), count)));

    let (x, weight, bias) = (widen(x), widen(weight), bias.map(widen));
    let rows: usize = shape[..D - 1].iter().product();
    let product = match [rows, inputs, outputs].contains(&0) {
        true => degenerate(x, shape) + degenerate(weight, shape),
        false => x.reshape([rows, inputs]).matmul(weight).reshape(shape),
    };
    match bias {
        Some(bias) if shape.contains(&0) => product + degenerate(bias, shape),
        Some(bias) => product + bias.unsqueeze(),
        None => product,
    }
}
