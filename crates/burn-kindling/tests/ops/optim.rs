use burn::optim::{AdamWConfig, AdamWState, Optimizer};
use burn::tensor::{DType, Device, Tensor};
use burn_kindling::optim::FusedAdamWConfig;

use crate::harness::*;

const SHAPE: [usize; 2] = [9, 7];
type Training = (Tensor<2>, Option<AdamWState<2>>);

fn step<O>(optimizer: &O, (parameter, state): Training, seed: u64) -> Training
where
    O: Optimizer<State<2> = AdamWState<2>>,
{
    let grad = upload(
        &random(&SHAPE, seed),
        parameter.dtype(),
        &parameter.device(),
    );
    optimizer.step(0.125, parameter, transposed_in_memory(grad), state)
}

#[test]
fn fused_adamw_steps_as_burns_does_and_shares_its_state() {
    let stock = AdamWConfig::new()
        .with_beta_2(0.75)
        .with_weight_decay(0.5)
        .build();
    let fused = FusedAdamWConfig::new()
        .with_beta_2(0.75)
        .with_weight_decay(0.5)
        .build();
    let first = random(&SHAPE, 0);
    let start = (upload(&first, DType::F64, &Device::flex()), None);
    let (expected, _) = (1..5).fold(start, |training, seed| step(&stock, training, seed));
    for setting in in_f32() {
        let kept: Tensor<2> = setting.tensor(&first);
        let training = (1..3).fold((kept.clone(), None), |training, seed| {
            step(&fused, training, seed)
        });
        let (found, state) = step(&fused, step(&stock, training, 3), 4);
        assert_close(
            &download(found),
            &download(expected.clone()),
            DType::F32,
            "parameter",
        );
        assert_eq!(state.unwrap().momentum.time, 4);
        assert_exact(&download(kept), &first, "a parameter that is shared");
    }
}

#[test]
fn a_first_step_in_any_type_moves_by_the_rate() {
    let fused = FusedAdamWConfig::new()
        .with_epsilon(0.0)
        .with_weight_decay(0.0)
        .build();
    let (first, grad) = (
        random(&SHAPE, 0),
        random(&SHAPE, 1).map(|value| value + 1.0 / 64.0),
    );
    let expected = Array::from_fn(&SHAPE, |i| first.data[i] - grad.data[i].signum() / 8.0);
    // Elsewhere the optimizer is Burn's own.
    for setting in on_kernels(in_all_floats(), "the optimizer's kernel") {
        let (found, _) =
            fused.step::<2>(0.125, setting.tensor(&first), setting.tensor(&grad), None);
        assert_close(&download(found), &expected, setting.dtype, "parameter");
    }
}

#[test]
fn bad_operands_are_refused_on_every_device() {
    let (fused, amsgrad) = (
        FusedAdamWConfig::new(),
        AdamWConfig::new().with_amsgrad(true),
    );
    let (fused, amsgrad) = (fused.build(), amsgrad.build());
    for device in devices() {
        let ones = |shape| Tensor::<2>::ones(shape, &device);
        let refused = |grad, state: Option<_>, parts: &[&str]| {
            assert_refused(|| fused.step(0.1, ones(SHAPE), ones(grad), state), parts);
        };
        refused([1, 7], None, &["`grad`", "[1, 7]"]);
        let (_, narrow) = fused.step(0.1, ones([9, 1]), ones([9, 1]), None);
        refused(SHAPE, narrow, &["`state`", "[9, 1]"]);
        let (_, state) = step(&amsgrad, (ones(SHAPE), None), 1);
        refused(SHAPE, state, &["AMSGrad"]);
    }
}

#[test]
fn bad_settings_are_refused() {
    assert_refused(
        || FusedAdamWConfig::new().with_epsilon(-1.0).init(),
        &["`epsilon`", "not -1"],
    );
    assert_refused(
        || FusedAdamWConfig::new().with_weight_decay(f32::NAN).init(),
        &["`weight_decay`", "not NaN"],
    );
    assert_refused(
        || FusedAdamWConfig::new().with_beta_1(1.0).init(),
        &["`beta_1`", "not 1"],
    );
}
