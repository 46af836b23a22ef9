use burn::tensor::{DType, Int, Tensor};
use burn_kindling::{LossOptions, LossReduction, cross_entropy};

use crate::harness::*;

fn for_each_row() -> LossOptions {
    LossOptions::new().with_reduction(LossReduction::None)
}

fn losses(
    setting: &Setting,
    logits: &Array,
    targets: Tensor<1, Int>,
    options: LossOptions,
) -> Array {
    download(cross_entropy(setting.tensor(logits), targets, options))
}

#[test]
fn a_target_past_the_classes_makes_the_loss_nan() {
    for setting in in_f32() {
        let targets = Tensor::from_ints([5, 0], &setting.device);
        let found = losses(&setting, &random(&[2, 5], 1), targets, LossOptions::new());
        assert_exact(&found, &vector(&[NAN]), "the mean");
    }
}

#[test]
fn a_wide_target_is_not_cut_to_32_bits() {
    let logits = Array::full(&[3, 24], 0.0);
    for setting in in_f32() {
        for dtype in supported(&setting.device, &[DType::I64]) {
            let targets = vector(&[2f64.powi(32), -(2f64.powi(32)), 3.0]);
            let found = losses(
                &setting,
                &logits,
                upload(&targets, dtype, &setting.device),
                for_each_row(),
            );
            assert_close(
                &found,
                &vector(&[NAN, 0.0, 24f64.ln()]),
                DType::F32,
                "the losses",
            );
        }
    }
}

#[test]
fn a_lone_class_has_exactly_no_loss_and_no_gradient() {
    let loss = |[logits]: [Tensor<2>; 1]| {
        let targets = Tensor::zeros([3], &logits.device());
        cross_entropy(logits, targets, LossOptions::new())
    };
    for setting in settings(&[DType::F32, DType::F64]) {
        let (loss, [grad]) =
            setting.differentiate(false, [&random(&[3, 1], 1)], &vector(&[1.0]), loss);
        assert_exact(&loss, &vector(&[0.0]), "the loss");
        assert_exact(&grad, &Array::full(&[3, 1], 0.0), "the gradient");
    }
}

#[test]
fn large_logits_lose_no_precision() {
    // Two classes are likely, and the target is one of them.
    let logits = Array::from_fn(&[1, 24], |class| if class < 2 { 3e7 } else { -3e7 });
    let grad = Array::from_fn(&[1, 24], |class| *[-0.5, 0.5].get(class).unwrap_or(&0.0));
    for setting in in_f32() {
        let loss = |logits: Tensor<2>| {
            let targets = Tensor::from_ints([0], &logits.device());
            cross_entropy(logits, targets, LossOptions::new())
        };
        setting.gives(&logits, loss, &vector(&[2f64.ln()]), &grad);
    }
}

#[test]
fn misuse_is_refused() {
    let device = device();
    let call = |classes: usize, rows, options| {
        let logits = Tensor::<2>::ones([1, 1], &device).expand([3, classes]);
        cross_entropy(logits, Tensor::zeros([rows], &device), options)
    };
    let plain = LossOptions::new();
    assert_refused(
        || call(5, 2, plain),
        &["cross_entropy: `targets` has 2 elements", "3 rows"],
    );
    assert_refused(
        || call(1 << 31, 3, plain),
        &["2147483648 classes", "2147483647"],
    );
    for smoothing in [-0.1, 1.5, NAN] {
        let message = format!("`smoothing` must be from 0 to 1, not {smoothing}");
        assert_refused(|| call(5, 3, plain.with_smoothing(smoothing)), &[&message]);
    }
}
