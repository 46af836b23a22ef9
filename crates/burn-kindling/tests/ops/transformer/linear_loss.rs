//! The fused loss on values worked by hand.

use burn::tensor::{DType, Int, Tensor};
use burn_kindling::{LossOptions, LossReduction, linear_cross_entropy};
use kindling_catalogue::Tier;

use crate::harness::*;

/// The loss, and the gradients of `x` and `weight`, given that of the loss.
fn run(
    Setting { device, dtype }: &Setting,
    inputs: [&Array; 2],
    targets: &Array,
    reduction: LossReduction,
    grad: &[f64],
) -> [Array; 3] {
    let device = device.clone().autodiff();
    let [x, weight] =
        inputs.map(|input| -> Tensor<2> { upload(input, *dtype, &device).require_grad() });
    let (targets, options) = (
        upload(targets, DType::I32, &device),
        LossOptions::new().with_reduction(reduction),
    );
    let loss = linear_cross_entropy(x.clone(), weight.clone(), targets, options);
    let grad: Tensor<1> = upload(&vector(grad), loss.dtype(), &device);
    let grads = (loss.clone() * grad).backward();
    let [of_x, of_weight] = [x, weight].map(|input| download(input.grad(&grads).unwrap()));
    [download(loss), of_x, of_weight]
}

#[test]
fn each_row_takes_its_own_incoming_gradient() {
    // All the logits are 0, so each of the four classes has a probability of a quarter.
    let x = Array::new(&[3, 2], [1.0, 0.0, 2.0, 0.0, 4.0, 0.0]);
    let weight = Array::new(&[2, 4], [0.0, 0.0, 0.0, 0.0, 4.0, 0.0, 8.0, 0.0]);
    let (targets, ln_4) = (vector(&[-1.0, 2.0, 0.0]), 4f64.ln());
    let expected = [
        vector(&[0.0, ln_4, ln_4]),
        Array::new(&[3, 2], [0.0, 0.0, 0.0, -5.0, 0.0, -5.0]),
        Array::new(&[2, 4], [-14.5, 5.5, 3.5, 5.5, 0.0, 0.0, 0.0, 0.0]),
    ];
    for setting in in_f32() {
        let found = run(
            &setting,
            [&x, &weight],
            &targets,
            LossReduction::None,
            &[0.0, 1.0, 5.0],
        );
        for (found, expected) in found.iter().zip(&expected) {
            assert_close(found, expected, setting.dtype, &format!("{setting:?}"));
        }
    }
}

#[test]
fn a_million_rows_of_bf16_add_up_exactly() {
    const ROWS: usize = 1 << 20;
    let (x, weight) = (Array::full(&[ROWS, 8], 1.0), Array::full(&[8, 2], 0.0));
    let expected = Array::from_fn(&[8, 2], |i| [-0.5, 0.5][i % 2] * ROWS as f64);
    for setting in in_tier(Tier::Gpu, settings(&[DType::BF16])) {
        let targets = Array::full(&[ROWS], 0.0);
        let [_, _, of_weight] = run(
            &setting,
            [&x, &weight],
            &targets,
            LossReduction::Sum,
            &[1.0],
        );
        assert_exact(&of_weight, &expected, &format!("{setting:?}"));
    }
}

#[test]
fn a_loss_scale_saves_the_small_gradients_of_f16() {
    // Before the scale, the gradient of each other class's logit is 2^-26, which f16 rounds to 0.
    const ROWS: usize = 1 << 16;
    let (x, weight) = (Array::full(&[ROWS, 1], 1.0), Array::full(&[1, 1024], 0.0));
    let expected = Array::from_fn(&[1, 1024], |class| if class == 0 { -1023.0 } else { 1.0 });
    for setting in on_kernels(in_tier(Tier::Gpu, settings(&[DType::F16])), "loss scaling") {
        let targets = Array::full(&[ROWS], 0.0);
        let [_, _, of_weight] = run(
            &setting,
            [&x, &weight],
            &targets,
            LossReduction::Mean,
            &[1024.0],
        );
        assert_exact(&of_weight, &expected, &format!("{setting:?}"));
    }
}

#[test]
fn a_target_past_the_classes_gives_nan() {
    let (x, weight) = (random(&[2, 16], 1), random(&[16, 5], 2));
    for setting in in_f32() {
        let targets = Tensor::<1, Int>::from_ints([1, 5], &setting.device);
        let [x, weight] = [&x, &weight].map(|input| setting.tensor(input));
        let loss = linear_cross_entropy(x, weight, targets, LossOptions::new());
        assert_exact(&download(loss), &vector(&[NAN]), &format!("{setting:?}"));
    }
}

#[test]
fn misuse_is_refused() {
    for device in devices() {
        let call = |weight: [usize; 2], targets: usize, options| {
            let (x, weight) = (
                Tensor::zeros([3, 4], &device),
                Tensor::zeros(weight, &device),
            );
            linear_cross_entropy(x, weight, Tensor::zeros([targets], &device), options)
        };
        let (op, usual) = ("linear_cross_entropy: ", LossOptions::new());
        assert_refused(
            || call([5, 4], 3, usual),
            &[op, "`weight` has shape [5, 4]", "[4, 4]"],
        );
        assert_refused(
            || call([4, 5], 2, usual),
            &[op, "`targets` has 2", "3 rows"],
        );
        assert_refused(
            || call([4, 5], 3, usual.with_smoothing(2.0)),
            &[op, "`smoothing`"],
        );
    }
}
