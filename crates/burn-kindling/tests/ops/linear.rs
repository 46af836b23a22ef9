use burn::tensor::{DType, Tensor};
use burn_kindling::{Segments, tall_linear, window_linear};
use kindling_catalogue::linear::oracle;
use kindling_catalogue::ragged::oracle as ragged;

use crate::harness::*;

/// Two splits, and a row left over. Every product of the test data is exact, in TF32 too.
const LENGTHS: [usize; 4] = [300, 0, 1, 214];

#[test]
fn tall_linear_is_a_matmul() {
    for [rows, inputs] in [[515, 12], [0, 12], [3, 0]] {
        let (x, weight, grad) = (
            random(&[rows, inputs], 1),
            random(&[inputs, 8], 2),
            random(&[rows, 8], 3),
        );
        let (value, grads) = (
            oracle::matmul(&x, &weight),
            oracle::matmul_backward(&x, &weight, &grad),
        );
        for setting in in_f32() {
            let op = |[x, weight]: [Tensor<2>; 2]| tall_linear(x, weight);
            setting.expect([&x, &weight], op, &value, &grad, grads.each_ref());
        }
    }
}

#[test]
fn splits_of_halves_may_overflow_where_their_sum_does_not() {
    let x = Array::full(&[512, 8], 32.0);
    let grad = Array::from_fn(&[512, 8], |i| if i < 256 * 8 { 16.0 } else { -15.0 });
    for setting in on_kernels(settings(&[DType::F16]), "a sum of splits") {
        let op = |[weight]: [Tensor<2>; 1]| {
            tall_linear(upload::<2, _>(&x, DType::F16, &weight.device()), weight)
        };
        let (_, [found]) = setting.differentiate(false, [&Array::full(&[8, 8], 0.0)], &grad, op);
        assert_exact(&found, &Array::full(&[8, 8], 8192.0), "weight's gradient");
    }
}

#[test]
fn window_linear_is_a_matmul_of_seq2col() {
    let (x, weight, grad) = (
        random(&[515, 4], 1),
        random(&[12, 8], 2),
        random(&[515, 8], 3),
    );
    let windows = ragged::seq2col(&x, &LENGTHS, 1);
    let value = oracle::matmul(&windows, &weight);
    let [of_windows, of_weight] = oracle::matmul_backward(&windows, &weight, &grad);
    let of_x = ragged::seq2col_backward(&LENGTHS, 1, &of_windows);
    for setting in in_f32() {
        let segments = Segments::from_lengths(&LENGTHS, &setting.device).unwrap();
        let op = |[x, weight]: [Tensor<2>; 2]| window_linear(x, weight, &segments, 1);
        setting.expect([&x, &weight], op, &value, &grad, [&of_x, &of_weight]);
        let of_weight_alone =
            |[weight]: [Tensor<2>; 1]| op([upload(&x, setting.dtype, &weight.device()), weight]);
        setting.expect([&weight], of_weight_alone, &value, &grad, [&of_weight]);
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
