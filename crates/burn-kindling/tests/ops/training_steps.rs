//! `TrainingStep`, against plain loops that use Burn's interface to the optimizer.
//!
//! Each test that may record has a process of its own, as another test's work would spoil that.

use std::cell::Cell;
use std::rc::Rc;

use burn::module::{Module, Param, RunningState};
use burn::nn::DropoutConfig;
use burn::optim::GradientsParams;
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use burn_kindling::{
    Activation, BagMode, CaptureStatus, FusedAdamWConfig, Ids, LossScaling, NormOptions, RowBuffer,
    ScanOp, ScanOptions, Segments, TrainingStep, activation_norm, dropout, embedding_bag, linear,
    scan, seeded,
};

use crate::harness::*;

fn parameter<const D: usize>(values: &Array, device: &Device) -> Param<Tensor<D>> {
    Param::from_tensor(upload(values, DType::F32, &device.clone().autodiff()))
}

fn ones(len: usize, device: &Device) -> Param<Tensor<1>> {
    parameter(&vector(&vec![1.0; len]), device)
}

fn data(array: &Array) -> TensorData {
    TensorData::new(array.data.clone(), array.shape.clone())
}

fn has_graphs() -> bool {
    let has_graphs = !matches!(cube_device(), None | Some(cubecl::Device::Cpu(_)));
    if !has_graphs {
        announce_once("this runtime has no graphs, so steps are tested uncaptured".to_owned());
    }
    has_graphs
}

#[track_caller]
fn assert_captured_if_possible(status: &CaptureStatus) {
    match cube_device() {
        _ if has_graphs() => assert_eq!(*status, CaptureStatus::Captured),
        Some(_) => assert!(status.to_string().ends_with("has no graphs"), "{status}"),
        None => assert!(
            status.to_string().contains("only a CubeCL device"),
            "{status}"
        ),
    }
}

const ROWS: usize = 48;
const WORDS: usize = 16;
const WIDTH: usize = 8;

#[derive(Module, Debug)]
struct Encoder {
    table: Param<Tensor<2>>,
    norm: [Param<Tensor<1>>; 3],
}

impl Encoder {
    fn new(device: &Device) -> Self {
        Self {
            table: parameter(&random(&[WORDS, WIDTH], 0), device),
            norm: [1, 2, 3].map(|seed| parameter(&random(&[WIDTH], seed), device)),
        }
    }

    /// One loss for each value. A row whose `weights` are 0 has no part in the gradients.
    fn losses(&self, ids: &Ids, segments: &Segments, weights: Tensor<2>) -> Tensor<1> {
        let x = embedding_bag(self.table.val(), ids, 1, BagMode::Sum);
        let [bias, gamma, beta] = self.norm.each_ref().map(Param::val);
        let options = NormOptions::new(Activation::Mish).with_dropout(0.25);
        let x = activation_norm(dropout(x, 0.25), bias, gamma, beta, None, options);
        let x = scan(x, ScanOp::Sum, ScanOptions::dim(0).with_segments(segments));
        (x.square() * weights).flatten(0, 1)
    }

    fn read(&self) -> Vec<Array> {
        let vectors = self.norm.iter().map(|vector| download(vector.val()));
        vectors.chain([download(self.table.val())]).collect()
    }
}

struct Batch {
    ids: Vec<usize>,
    lengths: Vec<usize>,
    weights: Array,
}

impl Batch {
    /// The first fills the capacity. The others have from 34 to 47 rows, in 2 to 4 segments.
    fn new(step: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(step);
        let rows = if step == 0 { ROWS } else { rng.usize(34..ROWS) };
        let mut lengths = Vec::from_iter((0..rng.usize(1..4)).map(|_| rng.usize(0..10)));
        lengths.push(rows - lengths.iter().sum::<usize>());
        Self {
            ids: (0..rows).map(|_| rng.usize(..WORDS)).collect(),
            lengths,
            weights: random(&[rows, WIDTH], step).map(f64::abs),
        }
    }
}

#[test]
fn fifty_replayed_steps_equal_fifty_plain_ones() {
    const SEED: u64 = 5;
    const STEPS: u64 = 53;
    let rate = |step: u64| 0.02 * (STEPS - step) as f64 / STEPS as f64;
    let config = FusedAdamWConfig::new().with_weight_decay(0.1);
    alone(|| {
        let device = device();
        let model = Encoder::new(&device);
        let (mut plain, mut plain_optimizer) = (Encoder::new(&device), config.init());
        let optimizer = config.init_multi_tensor(&model);
        let inputs = (
            Ids::with_capacity(ROWS, WORDS, &device).unwrap(),
            Segments::with_capacity(ROWS, 4, &device).unwrap(),
            RowBuffer::<2>::new([ROWS, WIDTH], 0.0, &device),
        );
        let calls = Rc::new(Cell::new(0));
        let counter = calls.clone();
        let step = TrainingStep::new(
            model,
            optimizer,
            inputs,
            move |model, (ids, segments, weights)| {
                counter.set(counter.get() + 1);
                model.losses(ids, segments, weights.tensor())
            },
        );
        let mut step = step.with_seed(SEED);

        // Nothing is read until the end, so a later replay would show in what an earlier one gave.
        let (mut losses, mut models) = (Vec::new(), Vec::new());
        for number in 0..STEPS {
            let Batch {
                ids,
                lengths,
                weights,
            } = Batch::new(number);
            if number == 20 {
                let error = step
                    .run(1.0, (&ids, &[ROWS, 2], data(&weights)))
                    .unwrap_err()
                    .to_string();
                assert!(error.contains("50") && error.contains("48"), "{error}");
            }
            let found = step
                .run(rate(number), (&ids, &lengths, data(&weights)))
                .unwrap();

            let ids = Ids::from_slice(&ids, WORDS, &device).unwrap();
            let segments = Segments::from_lengths(&lengths, &device).unwrap();
            let weights = upload(&weights, DType::F32, &device);
            let expected = seeded(SEED + number, || plain.losses(&ids, &segments, weights));
            let grads = GradientsParams::from_grads(expected.backward(), &plain);
            plain = plain_optimizer.step(rate(number), plain, grads);
            losses.push((found, expected.inner()));
            if [1, 30, STEPS - 1].contains(&number) {
                models.push((step.model(), plain.clone()));
            }
        }

        assert_captured_if_possible(step.status());
        assert_eq!(calls.get() < 10, has_graphs());
        for (number, (found, expected)) in losses.into_iter().enumerate() {
            let mut expected = download(expected).data;
            expected.resize(ROWS * WIDTH, 0.0);
            let context = format!("the losses of step {number}");
            assert_within(&download(found), &vector(&expected), 1e-3, 1e-3, &context);
        }
        for (found, expected) in models {
            for (found, expected) in found.read().iter().zip(expected.read()) {
                assert_within(found, &expected, 0.0, 1e-4, "weights");
            }
        }
    });
}

#[test]
fn replays_move_the_moments_the_count_and_the_rate_on() {
    type Layer = (Param<Tensor<2>>, Param<Tensor<1>>);
    let losses = |(weight, bias): &Layer, x: Tensor<2>| {
        linear(x, weight.val(), Some(bias.val()))
            .square()
            .flatten::<1>(0, 1)
    };
    alone(|| {
        let device = device();
        let layer = || {
            (
                parameter(&random(&[WIDTH; 2], 0), &device),
                ones(WIDTH, &device),
            )
        };
        let (mut plain, mut plain_optimizer) = (layer(), FusedAdamWConfig::new().init());
        let (model, input) = (layer(), RowBuffer::<2>::new([WIDTH; 2], 0.0, &device));
        let optimizer = FusedAdamWConfig::new().init_multi_tensor(&model);
        let mut step = TrainingStep::new(model, optimizer, input, move |model, x| {
            losses(model, x.tensor())
        });
        // Two plain runs, the one that records, and ten replays.
        for number in 1..=13 {
            let (rate, x) = (0.1 / number as f64, random(&[WIDTH; 2], number));
            step.run(rate, data(&x)).unwrap();
            let grads = losses(&plain, upload(&x, DType::F32, &device)).backward();
            let grads = GradientsParams::from_grads(grads, &plain);
            plain = plain_optimizer.step(rate, plain, grads);
        }
        assert_captured_if_possible(step.status());
        let ((weight, bias), _) = step.into_parts();
        assert_close(
            &download(weight.val()),
            &download(plain.0.val()),
            DType::F32,
            "weight",
        );
        assert_close(
            &download(bias.val()),
            &download(plain.1.val()),
            DType::F32,
            "bias",
        );
    });
}

/// A step moves each weight by the rate if its gradient is above 0, and otherwise not at all.
fn by_the_rate() -> FusedAdamWConfig {
    let config = FusedAdamWConfig::new().with_beta_1(0.0).with_beta_2(0.0);
    config.with_weight_decay(0.0).with_epsilon(1e-20)
}

#[test]
fn each_replay_has_a_new_mask_which_both_passes_share() {
    alone(|| {
        let weight = ones(4096, &device());
        let optimizer = by_the_rate().init_multi_tensor(&weight);
        let mut step = TrainingStep::new(weight, optimizer, (), |weight, ()| {
            dropout(weight.val(), 0.5)
        });
        let mut masks = Vec::<Vec<bool>>::new();
        for _ in 0..5 {
            let before = download(step.model().val()).data;
            let dropped = download(step.run(0.125, ()).unwrap()).data;
            let after = download(step.model().val()).data;
            let kept = Vec::from_iter(dropped.iter().map(|&value| value != 0.0));
            assert!(
                kept.iter()
                    .copied()
                    .eq(before.iter().zip(after).map(|(a, b)| *a != b))
            );
            // Two masks that are independent differ at 2,048 places, give or take 32.
            for earlier in &masks {
                let differences = kept.iter().zip(earlier).filter(|(a, b)| a != b).count();
                assert!(differences.abs_diff(2048) < 200, "{differences}");
            }
            masks.push(kept);
        }
        assert_captured_if_possible(step.status());
    });
}

#[test]
fn replays_in_f16_find_a_scale_at_which_tiny_gradients_survive() {
    alone(|| {
        let device = device();
        for dtype in supported(&device, &[DType::F16]) {
            let weight = ones(4, &device);
            let scaling = LossScaling::new().with_initial_scale(2f32.powi(20));
            let optimizer = by_the_rate()
                .with_loss_scaling(Some(scaling))
                .init_multi_tensor(&weight);
            let slopes = RowBuffer::<1>::new([4], 0.0, &device);
            // The cast's gradient is stored in f16 between two kernels.
            let mut step = TrainingStep::new(weight, optimizer, slopes, move |weight, slopes| {
                let half = burn_kindling::affine(weight.val().cast(dtype), 1.0, 0.0);
                half.cast(DType::F32) * slopes.tensor()
            });
            // The first overflows until the scale is 2^15, and the second is 0 in f16 without it.
            for _ in 0..7 {
                step.run(0.125, TensorData::from([1.0, 1e-9])).unwrap();
            }
            assert_captured_if_possible(step.status());
            let report = step.optimizer().report();
            assert_eq!((report.loss_scale, report.skipped_steps), (32768.0, 5));
            let expected = vector(&[0.75, 0.75, 1.0, 1.0]);
            assert_close(
                &download(step.model().val()),
                &expected,
                DType::F32,
                "weights",
            );
        }
    });
}

#[derive(Module, Debug)]
struct Counting {
    weight: Param<Tensor<1>>,
    count: RunningState<Tensor<1>>,
}

#[test]
fn a_step_that_a_replay_would_get_wrong_runs_plainly_and_says_why() {
    type Forward = fn(&Counting) -> Tensor<1>;
    let cases: [(Forward, &str); 3] = [
        (
            |model| model.weight.val() + DropoutConfig::new(0.5).init().forward(model.weight.val()),
            "Burn's generator",
        ),
        (
            |model| {
                model.count.update(model.count.value_sync() + 1.0);
                model.weight.val() * 2.0
            },
            "it replaces `count`",
        ),
        (
            |model| model.weight.val() * model.weight.val().into_data().iter::<f32>().sum::<f32>(),
            "reads a tensor back",
        ),
    ];
    alone(|| {
        for (forward, reason) in cases {
            let (weight, count) = (ones(4, &device()), Tensor::zeros([1], &device()));
            let model = Counting {
                weight,
                count: RunningState::new(count),
            };
            let optimizer = by_the_rate().init_multi_tensor(&model);
            let mut step = TrainingStep::new(model, optimizer, (), move |model, ()| forward(model));
            (0..5).for_each(|_| drop(step.run(0.125, ()).unwrap()));
            let status = step.status().to_string();
            assert!(status.starts_with("uncaptured"), "{status}");
            assert!(status.contains(reason) || !has_graphs(), "{status}");
            assert_close(
                &download(step.model().weight.val()),
                &vector(&[0.375; 4]),
                DType::F32,
                reason,
            );
        }
    });
}

#[test]
fn an_f32_weight_beside_half_activations_gets_an_f32_gradient_and_is_never_cached() {
    for Setting { device, dtype } in settings(&[DType::F16, DType::BF16]) {
        let of_ones = Array::full(&[WIDTH; 2], 1.0);
        let weight = parameter::<2>(&of_ones, &device);
        let run = |weight| linear(upload::<2, _>(&of_ones, dtype, &device), weight, None);
        assert_exact(
            &download(run(weight.valid().val())),
            &of_ones.map(|_| 8.0),
            "before",
        );

        let grads = GradientsParams::from_grads(run(weight.val()).backward(), &weight);
        assert_eq!(grads.get::<2>(weight.id).unwrap().dtype(), DType::F32);
        let weight = by_the_rate()
            .init_multi_tensor(&weight)
            .step(0.25, weight, grads);
        assert_eq!(weight.val().dtype(), DType::F32);
        assert_exact(
            &download(run(weight.valid().val())),
            &of_ones.map(|_| 6.0),
            "after",
        );
    }
}

#[test]
fn a_batch_that_does_not_fit_its_buffer_is_an_error() {
    use burn_kindling::StepInputs;

    let mut buffer = RowBuffer::<2, Int>::new([2, 3], -1, (&device(), DType::I32));
    buffer.refill(TensorData::from([[1, 2, 3]])).unwrap();
    for (batch, cause) in [
        (
            TensorData::from([[0; 3]; 5]),
            "5 rows, but the capacity is 2",
        ),
        (TensorData::from([[0; 2]; 2]), "shape [2, 2]"),
        (TensorData::from([0; 3]), "shape [3]"),
        (
            TensorData::from([[1i64 << 40; 3]]),
            "I32 cannot hold 1099511627776",
        ),
        (
            TensorData::from([[0.5f32; 3]]),
            "it is F32, and the buffer is I32",
        ),
    ] {
        let error = buffer.refill(batch).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(
        download(buffer.tensor()).data,
        [1.0, 2.0, 3.0, -1.0, -1.0, -1.0]
    );
    assert_refused(
        || RowBuffer::<2>::new([0, 3], 0.0, &device()),
        &["RowBuffer", "[0, 3]"],
    );
}
