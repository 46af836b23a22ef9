//! `MultiTensorAdamW`, against Burn's `AdamW` in f64 and against values worked by hand.

use std::collections::HashSet;
use std::fs;
use std::ops::Range;
use std::path::Path;

use burn::config::Config;
use burn::lr_scheduler::module_lr_scheduler::{ModuleLearningRate, ModuleLrScheduler};
use burn::module::{Param, ParamGroup, ParamId};
use burn::optim::{AdamWConfig, GradientsParams};
use burn::tensor::{DType, Device, Tensor};
use burn_kindling::{FusedAdamWConfig, LossScaling, MultiTensorAdamW, kernel_launches, mish};
use cubecl::launched::LaunchedKernels;

use crate::harness::*;

type Model = Vec<Param<Tensor<3>>>;

/// More than one launch takes. One spans several tiles, and one has no elements.
fn many_shapes() -> Vec<[usize; 3]> {
    let small = (1..=23).map(|size| [1, 2, size]);
    [[3, 4, 5], [1, 61, 150], [2, 0, 3]]
        .into_iter()
        .chain(small)
        .chain([[4, 3, 2]])
        .collect()
}

const FEW_SHAPES: [[usize; 3]; 2] = [[1, 9, 7], [1, 1, 5]];

fn parameter(number: usize, values: Tensor<3>) -> Param<Tensor<3>> {
    Param::initialized(
        ParamId::from(number as u64),
        values.autodiff().require_grad(),
    )
}

/// The first parameter is transposed in memory.
fn model(shapes: &[[usize; 3]], dtype: DType, device: &Device) -> Model {
    let made = shapes.iter().enumerate().map(|(number, shape)| {
        let values = upload(&random(shape, number as u64), dtype, device);
        parameter(
            number,
            if number == 0 {
                transposed_in_memory(values)
            } else {
                values
            },
        )
    });
    made.collect()
}

/// They shrink, so that AMSGrad differs from Adam. The first two are transposed in memory, which
/// takes three strides and two. The last is absent at step 2.
fn gradients(model: &Model, step: u64) -> GradientsParams {
    let mut grads = GradientsParams::new();
    for (number, parameter) in model.iter().enumerate() {
        let (like, seed) = (parameter.val().inner(), 100 * step + number as u64);
        let grad = random(&like.dims(), seed).map(|value| value / (1 << step) as f64);
        let grad = upload::<3, _>(&grad, like.dtype(), &like.device());
        if !like.dims().contains(&0) && (step, number) != (2, model.len() - 1) {
            grads.register(
                parameter.id,
                if number < 2 {
                    transposed_in_memory(grad)
                } else {
                    grad
                },
            );
        }
    }
    grads
}

/// The second parameter has a rate of its own.
fn rates(step: u64) -> ModuleLearningRate {
    let second = ParamGroup::from_ids(vec![ParamId::from(1u64)]);
    ModuleLrScheduler::new(0.125 / step as f64)
        .with_group(second, 0.25)
        .step()
}

fn train(
    model: Model,
    steps: Range<u64>,
    mut update: impl FnMut(ModuleLearningRate, Model, GradientsParams) -> Model,
) -> Model {
    steps.fold(model, |model, step| {
        let grads = gradients(&model, step);
        update(rates(step), model, grads)
    })
}

fn read(model: &Model) -> Vec<Array> {
    model
        .iter()
        .map(|parameter| download(parameter.val()))
        .collect()
}

#[track_caller]
fn assert_models_close(found: &Model, expected: &Model, context: &str) {
    for (number, (found, expected)) in read(found).iter().zip(read(expected)).enumerate() {
        assert_close(
            found,
            &expected,
            DType::F32,
            &format!("{context}, parameter {number}"),
        );
    }
}

fn burns() -> AdamWConfig {
    AdamWConfig::new().with_beta_2(0.75).with_weight_decay(0.5)
}

fn ours(theirs: &AdamWConfig) -> FusedAdamWConfig {
    FusedAdamWConfig::load_binary(theirs.to_string().as_bytes()).unwrap()
}

#[test]
fn it_steps_as_burns_adamw_does() {
    let variant = burns().with_amsgrad(true).with_cautious_weight_decay(true);
    for (config, shapes) in [(burns(), many_shapes()), (variant, vec![[1, 9, 7]])] {
        let (mut theirs, start) = (config.init(), model(&shapes, DType::F64, &Device::flex()));
        let expected = train(start, 1..5, |rate, model, grads| {
            theirs.step(rate, model, grads)
        });
        for device in devices() {
            let start = model(&shapes, DType::F32, &device);
            let (mut optimizer, first) = (ours(&config).init_multi_tensor(&start), read(&start));
            let step = |rate, model, grads| optimizer.step(rate, model, grads);
            assert_models_close(
                &train(start.clone(), 1..5, step),
                &expected,
                &config.to_string(),
            );
            for (kept, first) in read(&start).iter().zip(&first) {
                assert_exact(kept, first, "a parameter that is shared");
            }
        }
    }
}

#[test]
fn it_and_burns_adamw_resume_from_each_other() {
    for device in devices() {
        let start = || model(&FEW_SHAPES, DType::F32, &device);
        let mut whole = ours(&burns()).init_multi_tensor(&start());
        let halfway = train(start(), 1..3, |rate, model, grads| {
            whole.step(rate, model, grads)
        });
        let record = whole.to_record();
        let resume = |record| {
            ours(&burns())
                .init_multi_tensor(&halfway)
                .load_record(record)
                .unwrap()
        };
        let mut resumed = resume(resume(whole.to_record()).to_record());
        let [expected, found] = [&mut whole, &mut resumed].map(|optimizer| {
            train(halfway.clone(), 3..5, |rate, model, grads| {
                optimizer.step(rate, model, grads)
            })
        });
        for (found, expected) in read(&found).iter().zip(read(&expected)) {
            assert_exact(found, &expected, "resumed");
        }

        // This one's state is that of Burn's `AdamW`, and does not visit the default device.
        let mut theirs = ours(&burns()).init().load_record(record);
        let third = train(halfway.clone(), 3..4, |rate, model, grads| {
            theirs.step(rate, model, grads)
        });
        let mut back = resume(theirs.to_record());
        let found = train(third, 4..5, |rate, model, grads| {
            back.step(rate, model, grads)
        });
        assert_models_close(&found, &expected, "by way of Burn's format");
    }
}

/// Two weights of 0, in parameters of their own.
struct Pair(Model, MultiTensorAdamW);

impl Pair {
    /// With these settings a step moves a weight by `grad / (|grad| + 1)`, times the rate.
    fn config() -> FusedAdamWConfig {
        let config = FusedAdamWConfig::new().with_beta_1(0.0).with_beta_2(0.0);
        config.with_epsilon(1.0).with_weight_decay(0.0)
    }

    fn new(config: FusedAdamWConfig, Setting { device, dtype }: &Setting) -> Self {
        let zero = |number| parameter(number, upload(&Array::full(&[1; 3], 0.0), *dtype, device));
        let model = vec![zero(0), zero(1)];
        let optimizer = config.init_multi_tensor(&model);
        Self(model, optimizer)
    }

    #[track_caller]
    fn step(&mut self, slopes: [f64; 2], expected: [f64; 2]) {
        let (mut grads, like) = (GradientsParams::new(), self.0[0].val().inner());
        for (parameter, slope) in self.0.iter().zip(slopes) {
            let slope = Array::full(&[1; 3], slope);
            grads.register::<3>(parameter.id, upload(&slope, like.dtype(), &like.device()));
        }
        self.0 = self.1.step(1.0, std::mem::take(&mut self.0), grads);
        let found = Vec::from_iter(read(&self.0).iter().map(|weight| weight.data[0]));
        // The rate and the clipping factor are f32, whatever the weights are.
        let dtype = if like.dtype() == DType::F64 {
            DType::F32
        } else {
            like.dtype()
        };
        assert_close(&vector(&found), &vector(&expected), dtype, "weights");
    }
}

#[test]
fn gradients_are_clipped_by_their_joint_norm_in_every_type() {
    for setting in in_all_floats() {
        let mut pair = Pair::new(Pair::config().with_max_grad_norm(Some(5.0)), &setting);
        // The squares of these are past f16's largest number.
        pair.step([300.0, -400.0], [-0.75, 0.8]);
        assert!((pair.1.report().grad_norm.unwrap() - 500.0).abs() < 1e-3);
        pair.step([-1.0, 0.0], [-0.25, 0.8]);
    }
}

#[test]
fn the_norm_takes_in_every_element_of_every_gradient() {
    for device in devices() {
        let start = model(&many_shapes(), DType::F32, &device);
        let grads = gradients(&start, 1);
        let each = start
            .iter()
            .filter_map(|parameter| grads.get::<3>(parameter.id));
        let squares: f64 = each
            .flat_map(|grad| download(grad).data)
            .map(|grad| grad * grad)
            .sum();
        let config = FusedAdamWConfig::new().with_skip_non_finite(Some(true));
        let mut optimizer = config.init_multi_tensor(&start);
        optimizer.step(0.1, start, grads);
        let norm = f64::from(optimizer.report().grad_norm.unwrap());
        assert!((norm / squares.sqrt() - 1.0).abs() < 1e-5, "{norm}");
    }
}

#[test]
fn a_skipped_step_leaves_no_trace() {
    for setting in in_f32() {
        let config = Pair::config()
            .with_beta_1(0.5)
            .with_beta_2(0.5)
            .with_weight_decay(0.5);
        let mut pair = Pair::new(config.with_skip_non_finite(Some(true)), &setting);
        pair.step([f64::NAN, 1.0], [0.0, 0.0]);
        assert!(pair.1.to_record().is_empty());
        pair.step([1.0, 3.0], [-0.5, -0.75]);
        pair.step([1.0, f64::NEG_INFINITY], [-0.5, -0.75]);
        pair.step([1.0, 3.0], [-0.75, -1.125]);
        let report = pair.1.report();
        assert_eq!((report.skipped_steps, report.loss_scale), (2, 1.0));
    }
}

#[test]
fn the_loss_scale_halves_at_an_overflow_and_doubles_after_a_clean_run() {
    for setting in in_f32() {
        let scaling = LossScaling::new()
            .with_initial_scale(8.0)
            .with_growth_interval(2);
        let config = || Pair::config().with_loss_scaling(Some(scaling));
        let mut pair = Pair::new(config(), &setting);
        pair.step([8.0, 0.0], [-0.5, 0.0]);
        pair.step([f64::INFINITY, 0.0], [-0.5, 0.0]);
        pair.step([4.0, 12.0], [-1.0, -0.75]);
        assert_eq!(pair.1.report().loss_scale, 4.0);
        // The scale, and how far it is from doubling, are saved.
        pair.1 = config()
            .init_multi_tensor(&pair.0)
            .load_record(pair.1.to_record())
            .unwrap();
        pair.step([4.0, 0.0], [-1.5, -0.75]);
        let report = pair.1.report();
        assert_eq!((report.loss_scale, report.skipped_steps), (8.0, 1));
        assert_eq!(report.grad_norm, Some(1.0));
    }
}

/// The pair whose optimizer is saved in `fixtures/multi_tensor_adamw`, before its first step.
fn fixture_pair(setting: &Setting) -> Pair {
    let scaling = LossScaling::new().with_initial_scale(8.0);
    let config = Pair::config().with_beta_1(0.5).with_beta_2(0.5);
    let config = config.with_loss_scaling(Some(scaling.with_growth_interval(2)));
    Pair::new(config, setting)
}

#[test]
fn a_saved_optimizer_keeps_its_moments_its_counts_and_its_loss_scale() {
    let saved = include_bytes!("../../fixtures/multi_tensor_adamw/optimizer.bpk");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("optimizer.bpk");
    fs::write(&path, saved).unwrap();
    for setting in in_f32() {
        let mut pair = fixture_pair(&setting);
        pair.1 = pair.1.load(&path).unwrap();
        // After two equal gradients and a zero, each mean is 3/7 of what it was.
        let moved = |grad: f64| -3.0 / 7.0 * grad / ((3.0f64 / 7.0).sqrt() * grad + 1.0);
        pair.step([0.0, 0.0], [moved(1.0), moved(3.0)]);
        let report = pair.1.report();
        assert_eq!((report.loss_scale, report.skipped_steps), (8.0, 1));
    }
}

#[test]
#[ignore = "makes the fixture anew, as target/tmp/optimizer.bpk"]
fn write_the_optimizer_fixture() {
    let (device, dtype) = (Device::flex(), DType::F32);
    let mut pair = fixture_pair(&Setting { device, dtype });
    pair.step([8.0, 24.0], [-0.5, -0.75]);
    pair.step([f64::INFINITY, 0.0], [-0.5, -0.75]);
    pair.step([4.0, 12.0], [-1.0, -1.5]);
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("optimizer.bpk");
    pair.1.save(path).unwrap();
}

#[test]
fn a_parameter_in_two_places_stays_one() {
    for device in devices() {
        let mut tied = model(&FEW_SHAPES[1..], DType::F32, &device);
        tied.push(tied[0].clone());
        let mut optimizer = Pair::config().init_multi_tensor(&tied);
        let expected = download(tied[0].val()).map(|weight| weight - 2.0 * 2.0 / 3.0);
        for _ in 0..2 {
            let grads =
                GradientsParams::from_grads((tied[0].val() + tied[1].val()).backward(), &tied);
            tied = optimizer.step(1.0, tied, grads);
        }
        read(&tied)
            .iter()
            .for_each(|found| assert_close(found, &expected, DType::F32, "weight"));
    }
}

#[test]
fn a_step_takes_a_few_launches() {
    let Some(cube) = cube_device_for("the number of launches") else {
        return;
    };
    // The count is of the whole process.
    alone(|| {
        let start = model(&FEW_SHAPES, DType::F32, &Device::new(cube));
        let mut optimizer = FusedAdamWConfig::new().init_multi_tensor(&start);
        let before = kernel_launches();
        read(&train(start, 1..2, |rate, model, grads| {
            optimizer.step(rate, model, grads)
        }));
        // One plans the step, and one updates both parameters.
        assert_eq!(kernel_launches() - before, 2);
    });
}

#[test]
fn steps_in_a_row_are_fused_as_separate_steps_are() {
    let Some(cube) = cube_device_for("the fusing of steps") else {
        return;
    };
    // The kernels are those of the whole process.
    alone(|| {
        let device = Device::new(cube);
        let kernels_of_steps = |after_backward: &dyn Fn()| {
            let mut model = model(&FEW_SHAPES[..1], DType::F32, &device);
            let mut optimizer = FusedAdamWConfig::new().init_multi_tensor(&model);
            device.sync().unwrap();
            let launched = LaunchedKernels::new();
            for _ in 0..4 {
                let loss = mish(model[0].val()).square().mean();
                let grads = GradientsParams::from_grads(loss.backward(), &model);
                after_backward();
                model = optimizer.step(0.1, model, grads);
            }
            device.sync().unwrap();
            HashSet::<u128>::from_iter(launched.finish())
        };
        let separate = || device.sync().unwrap();
        // This also tunes, which launches kernels of its own.
        let known = kernels_of_steps(&separate);
        assert!(kernels_of_steps(&|| ()).is_subset(&known));
    });
}

#[test]
fn misuse_is_refused() {
    let start = || model(&FEW_SHAPES, DType::F32, &Device::flex());
    let config = FusedAdamWConfig::new;
    let refused = |config: FusedAdamWConfig, parts: &[&str]| {
        assert_refused(|| config.init_multi_tensor(&start()), parts);
    };
    let scaled = |scaling| config().with_loss_scaling(Some(scaling));
    let by_value = burn::grad_clipping::GradientClippingConfig::Value(1.0);
    refused(
        config().with_grad_clipping(Some(by_value)),
        &["`grad_clipping`", "`max_grad_norm`"],
    );
    refused(
        config().with_max_grad_norm(Some(0.0)),
        &["`max_grad_norm`", "not 0"],
    );
    refused(
        scaled(LossScaling::new().with_initial_scale(0.0)),
        &["`initial_scale`", "not 0"],
    );
    refused(
        scaled(LossScaling::new().with_growth_interval(0)),
        &["`growth_interval`", "not 0"],
    );
    refused(
        scaled(LossScaling::new()).with_skip_non_finite(Some(false)),
        &["`skip_non_finite`"],
    );
    assert_refused(
        || scaled(LossScaling::new()).init(),
        &["`loss_scaling`", "`init_multi_tensor`"],
    );
    assert_refused(
        || config().init_multi_tensor(&Model::new()),
        &["no parameter"],
    );

    let step = |built_for: Model, rate: f64| {
        config()
            .init_multi_tensor(&built_for)
            .step(rate, start(), gradients(&start(), 1))
    };
    assert_refused(|| step(start(), f64::NAN), &["learning rate", "not NaN"]);
    assert_refused(
        || step(start()[..1].to_vec(), 0.1),
        &["[1, 1, 5]", "frozen or absent"],
    );
    let other = || model(&[[1, 7, 9]], DType::F32, &Device::flex());
    assert_refused(|| step(other(), 0.1), &["`0`", "[1, 9, 7]", "[1, 7, 9]"]);

    let mut amsgrad = config()
        .with_amsgrad(Some(true))
        .init_multi_tensor(&start());
    train(start(), 1..2, |rate, model, grads| {
        amsgrad.step(rate, model, grads)
    });
    let unknown = vec![parameter(9, start()[0].val().inner())];
    for (config, model, cause) in [
        (config(), start(), "is AMSGrad's"),
        (
            config().with_amsgrad(Some(true)),
            other(),
            "has shape [1, 9, 7], but [1, 7, 9]",
        ),
        (config(), unknown, "no parameter of this model"),
    ] {
        let error = config
            .init_multi_tensor(&model)
            .load_record(amsgrad.to_record())
            .unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
