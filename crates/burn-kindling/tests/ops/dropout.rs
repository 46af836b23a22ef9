//! `dropout`, whose result is random and so has no oracle.

use burn::module::Module;
use burn::tensor::{DType, Device, Tensor};
use burn_kindling::nn::FusedDropoutConfig;
use burn_kindling::{dropout, seeded};

use crate::harness::*;

/// More elements than one row of the mask's hash, and not whole vectors.
const SHAPE: [usize; 2] = [301, 233];

#[test]
fn the_gradient_has_the_results_mask_in_every_type() {
    let ones = Array::full(&SHAPE, 1.0);
    for setting in in_all_floats() {
        let device = setting.device.clone().autodiff().gradient_checkpointing();
        let x = upload::<2, _>(&ones, setting.dtype, &device).require_grad();
        let y = seeded(0, || dropout(x.clone(), 0.75));
        let grad = download(x.grad(&y.clone().backward()).unwrap());
        assert_eq!(y.dtype(), setting.dtype);
        let y = download(y);
        assert_exact(&grad, &y, "gradient");
        assert!(y.data.iter().all(|&value| value == 0.0 || value == 4.0));
        // The mean's standard deviation is 0.0065.
        let mean = y.data.iter().sum::<f64>() / y.data.len() as f64;
        assert!((mean - 1.0).abs() < 0.03, "{mean}");
        assert_ne!(y.data[..1024], y.data[1 << 16..][..1024]);
    }
}

#[test]
fn the_mask_follows_the_seed_and_the_call_but_not_the_layout() {
    for setting in in_f32() {
        let x = || setting.tensor::<2>(&random(&SHAPE, 0));
        let twice = |seed, x: Tensor<2>| {
            seeded(seed, || {
                [x.clone(), x].map(|x| download(dropout(x, 0.5)).data)
            })
        };
        let [first, second] = twice(1, x());
        assert!(first != second && first != twice(2, x())[0]);
        assert!([first, second] == twice(1, transposed_in_memory(x())));
        assert!(download(dropout(x(), 0.5)).data != download(dropout(x(), 0.5)).data);
    }
}

#[test]
fn a_frozen_layer_drops_nothing_and_a_bad_probability_is_refused() {
    let x = || Tensor::<1>::ones([64], (&Device::flex().autodiff(), DType::F32));
    let layer = FusedDropoutConfig::new(0.9).init();
    assert!(download(layer.forward(x())).data.contains(&0.0));
    assert_eq!(download(layer.freeze().forward(x())).data, [1.0; 64]);
    assert_refused(|| dropout(x(), 1.0), &["dropout", "`probability`", "not 1"]);
    assert_refused(
        || FusedDropoutConfig::new(f64::NAN).init(),
        &["FusedDropout", "not NaN"],
    );
}
