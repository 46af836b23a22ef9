use burn::tensor::{DType, Tensor};
use burn_kindling::{mish, mish_with_threshold};

use crate::harness::*;

#[test]
fn keeps_its_precision_in_the_negative_tail() {
    for setting in in_f32() {
        let (value, slope) = (vector(&[-2.741_396_3e-7]), vector(&[-2.589_096_5e-7]));
        setting.gives::<1, 1>(&vector(&[-18.0]), mish, &value, &slope);
    }
}

#[test]
fn large_inputs_pass_through() {
    for setting in in_all_floats() {
        let (x, ones) = (vector(&[200.0, 23.0, INF]), vector(&[1.0; 3]));
        setting.gives::<1, 1>(&x, mish, &x, &ones);
        setting.gives::<1, 1>(&x, |x| mish_with_threshold(x, 50.0), &x, &ones);
    }
    for setting in settings(&[DType::F16]) {
        setting.gives::<1, 1>(&vector(&[12.0]), mish, &vector(&[12.0]), &vector(&[1.0]));
    }
}

#[test]
fn negative_infinity_vanishes_and_nan_stays() {
    for setting in in_all_floats() {
        let expected = vector(&[0.0, NAN, 0.0]);
        setting.gives::<1, 1>(&vector(&[-INF, NAN, -2048.0]), mish, &expected, &expected);
    }
}

#[test]
fn a_shared_input_is_not_overwritten() {
    let values = random(&[64], 3);
    let x = upload::<1, _>(&values, DType::F32, &device());
    download(mish(x.clone()));
    assert_exact(&download(x), &values, "the input");
}

#[test]
fn a_nan_threshold_is_refused() {
    let x = Tensor::<1>::ones([2], &device());
    assert_refused(
        || mish_with_threshold(x, NAN),
        &["mish", "`threshold` is NaN"],
    );
}
