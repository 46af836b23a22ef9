//! The layers that carry a state.

mod fixture;
mod mixer;
mod refusals;

use burn::module::Param;
use burn::tensor::{DType, Device, Tensor};
use burn_kindling::nn::*;

use super::batch;
use super::saving::scrambled;
use crate::harness::*;

/// A few roundings of a bf16, beside the largest value.
#[track_caller]
fn assert_near_in_halves(actual: &Array, expected: &Array, context: &str) {
    assert!(expected.largest_magnitude() > 0.0);
    assert_within(
        actual,
        expected,
        0.0,
        0.03 * expected.largest_magnitude(),
        context,
    );
}

#[test]
fn min_gru_keeps_f32_weights_beside_halves() {
    for Setting { device, dtype } in settings(&[DType::F16, DType::BF16]) {
        let device = device.autodiff();
        let layer = scrambled(MinGruConfig::new(8, 8).init(&device));
        let [full, half] = [DType::F32, dtype].map(|dtype| {
            let (x, segments) = batch(8, &device);
            let states = layer.forward_packed(x.cast(dtype), &segments, None);
            assert_eq!(states.dtype(), dtype);
            let of_weight = layer.update.weight.grad(&states.backward()).unwrap();
            assert_eq!(of_weight.dtype(), DType::F32);
            [states, of_weight].map(download)
        });
        assert_near_in_halves(&half[0], &full[0], "the states");
        assert_near_in_halves(&half[1], &full[1], "the gradient");
    }
}

#[track_caller]
fn assert_papers_time_steps(biases: &Param<Tensor<1>>) {
    for step in download(biases.val()).map(|bias| bias.exp().ln_1p()).data {
        assert!((0.000_999..0.100_1).contains(&step), "{step}");
    }
}

#[test]
fn a_new_mamba_has_the_papers_rates_and_time_steps() {
    let layer = MambaConfig::new(17).with_d_state(2).init(&Device::flex());
    let rates = download(layer.A_log.val().exp());
    assert_close(
        &rates,
        &Array::from_fn(&[34, 2], |i| (i % 2 + 1) as f64),
        DType::F32,
        "rates",
    );
    assert_papers_time_steps(layer.dt_proj.bias.as_ref().unwrap());
    assert_eq!(layer.dt_proj.weight.dims(), [2, 34]);
    assert_eq!(
        layer.to_string(),
        "Mamba {d_model: 17, channels: 34, d_state: 2, d_conv: 4, params: 2312}"
    );
}

#[test]
fn new_layers_with_heads_have_the_papers_rates_and_time_steps() {
    let device = Device::flex();
    let mamba = Mamba2Config::new(32).with_head_dim(2).init(&device);
    let delta = GatedDeltaNetConfig::new(8, 32).with_key_heads(Some(2));
    let delta = delta.with_key_dim(4).with_value_dim(3).init(&device);
    for (logs, biases) in [
        (&mamba.A_log, &mamba.dt_bias),
        (&delta.A_log, &delta.dt_bias),
    ] {
        for rate in download(logs.val().exp()).data {
            assert!((0.999..16.001).contains(&rate), "{rate}");
        }
        assert_papers_time_steps(biases);
    }
    assert_eq!(
        mamba.to_string(),
        "Mamba2 {d_model: 32, heads: 32, head_dim: 2, groups: 1, d_state: 128, d_conv: 4, params: 17120}"
    );
    assert_eq!(
        delta.to_string(),
        "GatedDeltaNet {d_model: 8, heads: 32, key_heads: 2, key_dim: 4, value_dim: 3, d_conv: 4, params: 3459}"
    );
}
