mod multi_tensor;

use burn::config::Config;
use burn::grad_clipping::GradientClippingConfig;
use burn::module::{Param, ParamId};
use burn::optim::{AdamWConfig, AdamWState, GradientsParams, ModuleOptimizer, Optimizer};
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
    for setting in in_all_floats() {
        let (found, _) =
            fused.step::<2>(0.125, setting.tensor(&first), setting.tensor(&grad), None);
        assert_close(&download(found), &expected, setting.dtype, "parameter");
    }
}

#[test]
fn small_and_large_gradients_move_a_weight_alike_in_every_type() {
    // Two steps at a rate of 1e-3, with a gradient and then none.
    let cases = [
        (1e-5, 1e-3, 0.00165),
        (1e-8, 1e-3, 0.00167),
        (1e-5, 300.0, 0.00167),
    ];
    for setting in in_all_floats() {
        for (epsilon, grad, distance) in cases {
            let fused = FusedAdamWConfig::new().with_epsilon(epsilon).build();
            let start = (setting.tensor::<1>(&vector(&[0.0])), None);
            let (weight, state) = [grad, 0.0].iter().fold(start, |(weight, state), &grad| {
                fused.step(1e-3, weight, setting.tensor(&vector(&[grad])), state)
            });
            let context = format!("{setting:?}, epsilon {epsilon}, gradient {grad}");
            assert_eq!(weight.dtype(), setting.dtype);
            assert_within(
                &download(weight),
                &vector(&[-distance]),
                5e-3,
                0.0,
                &context,
            );
            assert!(state.unwrap().momentum.moment_2.dtype().size() >= 4);
        }
    }
}

/// Trains one parameter for a step with each seed's gradient.
fn train(
    optimizer: &mut ModuleOptimizer,
    start: Param<Tensor<2>>,
    seeds: std::ops::Range<u64>,
) -> Param<Tensor<2>> {
    seeds.fold(start, |parameter, seed| {
        let like = parameter.val().inner();
        // They shrink, so that AMSGrad differs from Adam.
        let grad = random(&SHAPE, seed).map(|value| value / (1 << seed) as f64);
        let mut grads = GradientsParams::new();
        grads.register::<2>(parameter.id, upload(&grad, like.dtype(), &like.device()));
        optimizer.step(0.125, parameter, grads)
    })
}

fn parameter(dtype: DType, device: &Device) -> Param<Tensor<2>> {
    let values = upload(&random(&SHAPE, 0), dtype, &device.clone().autodiff());
    Param::initialized(ParamId::from(7), values.require_grad())
}

#[test]
fn every_setting_of_a_saved_adamw_config_is_honoured() {
    let plain = AdamWConfig::new().with_beta_2(0.75).with_weight_decay(0.5);
    let clipping = Some(GradientClippingConfig::Value(0.25));
    for theirs in [
        plain.clone().with_amsgrad(true),
        plain.clone().with_cautious_weight_decay(true),
        plain.with_grad_clipping(clipping),
    ] {
        let start = parameter(DType::F64, &Device::flex());
        let expected = download(train(&mut theirs.init(), start, 1..5).val());
        let ours = FusedAdamWConfig::load_binary(theirs.to_string().as_bytes()).unwrap();
        for device in devices() {
            for mut optimizer in [ours.init(), ours.build().into()] {
                let found = train(&mut optimizer, parameter(DType::F32, &device), 1..5);
                assert_close(
                    &download(found.val()),
                    &expected,
                    DType::F32,
                    &ours.to_string(),
                );
            }
        }
    }
}

#[test]
fn a_resumed_run_ends_where_an_unbroken_one_does() {
    for Setting { device, dtype } in in_all_floats() {
        let config = FusedAdamWConfig::new().with_amsgrad(Some(dtype == DType::F32));
        let mut optimizer = config.init();
        let halfway = train(&mut optimizer, parameter(dtype, &device), 1..3);
        let reload = |from: &ModuleOptimizer| config.init().load_record(from.to_record());
        // A run may be saved again before its first step.
        let mut resumed = reload(&reload(&optimizer));
        let [found, expected] = [&mut resumed, &mut optimizer]
            .map(|optimizer| download(train(optimizer, halfway.clone(), 3..5).val()));
        assert_exact(&found, &expected, &format!("{device:?}, {dtype:?}"));
    }
}

#[test]
fn saved_half_moments_load() {
    for Setting { device, dtype } in settings(&[DType::F16, DType::BF16]) {
        // Burn's optimizer keeps its moments in the parameter's type.
        let mut theirs = AdamWConfig::new().with_beta_2(0.75).init();
        let halfway = train(&mut theirs, parameter(dtype, &device), 1..2);
        let ours = FusedAdamWConfig::new().with_beta_2(0.75).init();
        let mut ours = ours.from_bytes(theirs.into_bytes().unwrap()).unwrap();
        let [found, expected] = [&mut ours, &mut theirs]
            .map(|optimizer| download(train(optimizer, halfway.clone(), 2..3).val()));
        // Theirs rounds at every op.
        assert_within(&found, &expected, 1.0 / 64.0, 1.0 / 256.0, "parameter");
    }
}

#[test]
fn resuming_does_not_touch_the_default_device() {
    alone(|| {
        // SAFETY: this process runs one test, which has started no thread.
        unsafe {
            std::env::set_var("BURN_DEVICE", "wgpu");
            std::env::set_var("VK_DRIVER_FILES", "none");
        }
        let mut optimizer = FusedAdamWConfig::new().init();
        let halfway = train(&mut optimizer, parameter(DType::F32, &Device::flex()), 1..2);
        let mut resumed = FusedAdamWConfig::new()
            .init()
            .load_record(optimizer.to_record());
        let [found, expected] = [&mut resumed, &mut optimizer]
            .map(|optimizer| download(train(optimizer, halfway.clone(), 2..3).val()));
        assert_exact(&found, &expected, "parameter");
    });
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
    let clipping = Some(GradientClippingConfig::Norm(-1.0));
    assert_refused(
        || FusedAdamWConfig::new().with_grad_clipping(clipping).init(),
        &["`grad_clipping`", "not -1"],
    );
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
