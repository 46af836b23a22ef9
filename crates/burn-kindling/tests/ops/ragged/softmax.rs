use burn::tensor::Tensor;
use burn_kindling::segment_softmax;
use kindling_catalogue::ragged::oracle;

use super::{EMPTY_BATCHES, UNEVEN, over, skewed};
use crate::harness::*;

fn agree(setting: &Setting, lengths: &[usize], width: usize, view: fn(Tensor<2>) -> Tensor<2>) {
    let x = &random(&[lengths.iter().sum(), width], 1);
    let op = over(lengths, |x, segments| {
        view(segment_softmax(view(x), segments))
    });
    let backward = |grad: &Array| oracle::softmax_backward(x, lengths, grad);
    setting.agree(x, op, &oracle::softmax(x, lengths), backward);
}

#[test]
fn agrees_in_every_type() {
    for setting in in_all_floats() {
        agree(&setting, UNEVEN, 24, |x| x);
    }
}

#[test]
fn takes_transposed_skewed_and_empty_batches() {
    for setting in in_f32() {
        agree(&setting, &[5, 1, 9], 8, transposed_in_memory);
        agree(&setting, &skewed(), 1, |x| x);
        for (lengths, width) in EMPTY_BATCHES {
            agree(&setting, lengths, width, |x| x);
        }
    }
}

#[test]
fn extreme_scores_do_not_overflow() {
    let (low, high) = (f32::MIN.into(), f32::MAX.into());
    let x = column(&[1e4, 1e4, -1e4, -1e4, low, high, low, low]);
    let weights = column(&[0.5, 0.5, 0.5, 0.5, 0.0, 1.0, 0.5, 0.5]);
    for setting in in_f32() {
        setting.gives(
            &x,
            over(&[2; 4], segment_softmax),
            &weights,
            &column(&[0.0; 8]),
        );
    }
}

#[test]
fn negative_infinity_masks_a_row_and_its_gradient() {
    let op = over(&[3, 2], segment_softmax);
    let (x, weights) = (
        column(&[1.0, -INF, 1.0, -INF, -INF]),
        column(&[0.5, 0.0, 0.5, 0.0, 0.0]),
    );
    // What a loss on the weights' logarithms sends back.
    let grad = column(&[1.0, -INF, 3.0, NAN, 1.0]);
    let x_grad = column(&[-0.5, 0.0, 0.5, 0.0, 0.0]);
    for setting in in_all_floats() {
        setting.expect([&x], |[x]| op(x), &weights, &grad, [&x_grad]);
    }
}

#[test]
fn a_long_masked_segment_gives_zeros() {
    let (x, zeros) = (
        Array::full(&[20_000, 1], -INF),
        Array::full(&[20_000, 1], 0.0),
    );
    for setting in in_f32() {
        setting.gives(&x, over(&[20_000], segment_softmax), &zeros, &zeros);
    }
}

#[test]
fn nan_and_infinity_spoil_only_their_own_segment() {
    let x = column(&[NAN, 1.0, -INF, 2.0, INF, 7.0, -INF, NAN]);
    let weights = column(&[NAN, NAN, NAN, NAN, NAN, 1.0, NAN, NAN]);
    let x_grad = weights.map(|weight| weight - 1.0);
    for setting in in_f32() {
        setting.gives(&x, over(&[3, 2, 1, 2], segment_softmax), &weights, &x_grad);
    }
}
