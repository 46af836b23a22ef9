use burn::tensor::{DType, Tensor};
use burn_kindling::{Segments, tall_linear, window_linear};

use crate::harness::*;

#[test]
fn partial_sums_of_halves_may_overflow_where_their_sum_does_not() {
    let x = Array::full(&[512, 8], 32.0);
    let grad = Array::from_fn(&[512, 8], |i| if i < 256 * 8 { 16.0 } else { -15.0 });
    for setting in on_kernels(settings(&[DType::F16]), "a split weight gradient") {
        let op = |[weight]: [Tensor<2>; 1]| {
            tall_linear(upload::<2, _>(&x, DType::F16, &weight.device()), weight)
        };
        let (_, [found]) = setting.differentiate(false, [&Array::full(&[8, 8], 0.0)], &grad, op);
        assert_exact(&found, &Array::full(&[8, 8], 8192.0), "weight's gradient");
    }
}

#[test]
fn a_weight_that_does_not_fit_is_refused() {
    let device = device();
    let ones = |shape: [usize; 2]| Tensor::<2>::ones(shape, &device);
    let segments = Segments::single(2, &device);
    assert_refused(
        || tall_linear(ones([2, 3]), ones([4, 5])),
        &["tall_linear", "[4, 5]", "[3, 5]"],
    );
    assert_refused(
        || window_linear(ones([2, 3]), ones([3, 5]), &segments, 1),
        &["window_linear", "[3, 5]", "[9, 5]"],
    );
}
