use burn::tensor::Tensor;

use crate::random::host_mask;
use crate::stock::{check_scratch, in_full_precision, working_size};

pub(super) fn dropout<const D: usize>(op: &str, x: Tensor<D>, probability: f64) -> Tensor<D> {
    let elements = x.shape().num_elements();
    check_scratch(op, &[(4 * working_size(x.dtype()), elements)]);
    in_full_precision(x, |x| {
        let mask = host_mask(x.dims(), probability, &x.device(), x.dtype());
        x * (mask * (1.0 - probability).recip())
    })
}
