use burn::tensor::Tensor;
use kindling_kernels::mish::{FLOOR, SATURATION};

use crate::stock::{check_scratch, in_full_precision, working_size};

/// The kernel's formula. Both ends are masked before `exp`, so that no inf reaches the gradient.
#[track_caller]
pub(super) fn mish<const D: usize>(op: &str, x: Tensor<D>, threshold: f64) -> Tensor<D> {
    let tensors = if x.is_tracked() { 9 } else { 5 };
    check_scratch(
        op,
        &[(tensors * working_size(x.dtype()), x.shape().num_elements())],
    );
    in_full_precision(x, |x| {
        let linear = x.clone().greater_equal_elem(threshold.min(SATURATION));
        let vanishes = x.clone().lower_elem(FLOOR);
        let curved = x.clone().mask_fill(linear.clone().bool_or(vanishes), 0);
        let e = curved.clone().exp();
        let n = e.clone() * (e + 2);
        (curved * (n.clone() / (n + 2))).mask_where(linear, x)
    })
}
