use burn_kindling::{segment_log_softmax, segment_logsumexp, segment_softmax};

use super::over;
use crate::harness::*;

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
fn a_gradient_that_all_rows_share_does_not_reach_the_scores() {
    // No type holds these weights exactly.
    let (x, grad) = (column(&[0.0; 3]), column(&[256.0; 3]));
    for setting in in_all_floats() {
        for op in [segment_softmax, segment_log_softmax] {
            let (_, grads) = setting.differentiate(false, [&x], &grad, |[x]| over(&[3], op)(x));
            assert_within(&grads[0], &x, 0.0, 1e-4, &format!("{setting:?}"));
        }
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

#[test]
fn a_weight_that_rounds_to_zero_keeps_its_logarithm_and_its_gradient() {
    let (op, x) = (over(&[2], segment_log_softmax), column(&[0.0, -104.0]));
    for setting in in_f32() {
        // The loss is minus the second logarithm.
        setting.expect(
            [&x],
            |[x]| op(x),
            &x,
            &column(&[0.0, -1.0]),
            [&column(&[1.0, -1.0])],
        );
    }
}

#[test]
fn masked_and_empty_segments_have_logarithms_of_negative_infinity() {
    let (lengths, x) = ([2, 0, 2], column(&[1e4, -INF, -INF, -INF]));
    let (sums, logs) = (
        over(&lengths, segment_logsumexp),
        over(&lengths, segment_log_softmax),
    );
    for setting in in_f32() {
        let (value, grad) = (column(&[1e4, -INF, -INF]), column(&[3.0, NAN, INF]));
        setting.expect(
            [&x],
            |[x]| sums(x),
            &value,
            &grad,
            [&column(&[3.0, 0.0, 0.0, 0.0])],
        );
        let (value, grad) = (
            column(&[0.0, -INF, -INF, -INF]),
            column(&[2.0, 0.0, 0.0, 0.0]),
        );
        setting.expect([&x], |[x]| logs(x), &value, &grad, [&column(&[0.0; 4])]);
    }
}
