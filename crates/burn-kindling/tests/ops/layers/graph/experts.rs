use burn::module::Param;
use burn::tensor::activation::{silu, softmax};
use burn::tensor::{DType, Device, FloatDType, Tensor};
use burn_kindling::nn::{MixtureOfExperts, MixtureOfExpertsConfig};

use super::{WIDTH, scrambled};
use crate::harness::*;

const ROWS: usize = 40;
const EXPERTS: usize = 5;
const HIDDEN: usize = 3;

/// Runs every expert on every row, and gives no weight to all but the best two.
fn dense(layer: &MixtureOfExperts, x: Tensor<2>, renormalize: bool) -> Tensor<2> {
    let logits = x.clone().matmul(layer.router.weight.val());
    let second = logits.clone().detach().sort_descending(1).narrow(1, 1, 1);
    let loses = logits.clone().lower(second.expand([ROWS, EXPERTS]));
    let mut weights = softmax(logits, 1).mask_fill(loses, 0);
    if renormalize {
        weights = weights.clone() / weights.sum_dim(1);
    }
    let both = x.unsqueeze::<3>().matmul(layer.gate_up.val());
    let hidden = silu(both.clone().narrow(2, 0, HIDDEN)) * both.narrow(2, HIDDEN, HIDDEN);
    let outputs = hidden.matmul(layer.down.val()) * weights.transpose().unsqueeze_dim(2);
    outputs.sum_dim(0).squeeze_dim(0)
}

#[test]
fn no_row_is_dropped_even_if_all_choose_the_same_experts() {
    let device = &Device::flex().autodiff();
    let varied = random(&[ROWS, WIDTH], 3).map(|value| value / 4.0);
    let alike = Array::from_fn(&[ROWS, WIDTH], |i| {
        varied.data[i % WIDTH] * (1 + i / WIDTH) as f64 / 16.0
    });
    for (x, renormalize) in [(&varied, true), (&varied, false), (&alike, true)] {
        let config = MixtureOfExpertsConfig::new(WIDTH, HIDDEN, EXPERTS);
        let layer = scrambled(config.with_renormalize(renormalize).init(device));
        let x = upload::<2, _>(x, DType::F32, device).require_grad();
        let results = |y: Tensor<2>| {
            let grads = y.clone().square().backward();
            let [gate_up, down] = [&layer.gate_up, &layer.down].map(|it| it.val().grad(&grads));
            let [x, router] = [x.clone(), layer.router.weight.val()].map(|it| it.grad(&grads));
            let matrices = [Some(y), x, router].map(|it| download(it.unwrap()));
            matrices
                .into_iter()
                .chain([gate_up, down].map(|it| download(it.unwrap())))
        };
        let expected = results(dense(&layer, x.clone(), renormalize));
        for (found, expected) in results(layer.forward(x.clone())).zip(expected) {
            let allowed = 1e-5 * expected.largest_magnitude();
            assert_within(&found, &expected, 0.0, allowed, "the sparse layer");
        }
    }
}

#[test]
fn the_balance_is_one_for_an_even_load_and_more_for_another() {
    let device = &Device::flex();
    let mut layer = MixtureOfExpertsConfig::new(1, 1, 2)
        .with_chosen(1)
        .init(device);
    // A row of 1 gives the experts the probabilities 0.75 and 0.25.
    layer.router.weight = Param::from_tensor(Tensor::from_floats([[3f32.ln(), 0.0]], device));
    for (x, expected) in [([[1.0], [-1.0]], 1.0), ([[1.0], [1.0]], 1.5)] {
        let (_, balance) = layer.forward_with_balance(Tensor::from_floats(x, device));
        assert_close(
            &download(balance),
            &vector(&[expected]),
            DType::F32,
            "the balance",
        );
    }
}

#[test]
fn the_balance_counts_more_rows_than_a_half_can() {
    // A device is configured once in a process.
    alone(|| {
        let mut device = Device::flex();
        device.configure(FloatDType::F16).unwrap();
        let config = MixtureOfExpertsConfig::new(1, 1, 1).with_chosen(1);
        let x = Tensor::ones([70_000, 1], &device);
        let (_, balance) = config.init(&device).forward_with_balance(x);
        assert_close(
            &download(balance),
            &vector(&[1.0]),
            DType::F32,
            "the balance",
        );
    });
}
