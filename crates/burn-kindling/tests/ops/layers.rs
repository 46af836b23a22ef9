mod fixture;
mod graph;
mod quantized;
mod recurrent;
mod saving;
mod settings;
mod transformer;

use burn::config::Config;
use burn::module::{Module, ModuleVisitor, Param};
use burn::nn::BatchNormConfig;
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::{DType, Device, Gradients, Int, Tensor};
use burn_kindling::nn::*;
use burn_kindling::{BinaryOp, PatchOptions, Segments};
use kindling_catalogue::activation::oracle as activation;
use kindling_catalogue::ragged::oracle as ragged;
use kindling_catalogue::scan::oracle as scan;

use crate::harness::*;
pub use saving::assert_portable;

const LENGTHS: [usize; 3] = [4, 1, 6];

fn batch(width: usize, device: &Device) -> (Tensor<2>, Segments) {
    let x = upload(&random(&[11, width], 1), DType::F32, device);
    (x, Segments::from_lengths(&LENGTHS, device).unwrap())
}

/// Matmuls may round through TF32, so layers with one are compared more loosely than ops.
#[track_caller]
pub fn assert_same_output(actual: &Array, expected: &Array, context: &str) {
    assert_within(actual, expected, 1e-2, 1e-2, context);
}

/// The gradient of each parameter, which must be f32.
fn gradients(model: &impl Module, grads: Gradients) -> Vec<Array> {
    struct Collect(Gradients, Vec<Array>);
    impl ModuleVisitor for Collect {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            let grad = param
                .val()
                .grad(&self.0)
                .expect("every parameter has a gradient");
            assert_eq!(grad.dtype(), DType::F32);
            self.1.push(download(grad));
        }
    }
    let mut collect = Collect(grads, Vec::new());
    model.visit(&mut collect);
    collect.1
}

#[test]
fn expand_window_and_segment_pool_apply_their_ops() {
    let (x, segments) = batch(3, &device());
    let host = download(x.clone());
    let windows = ExpandWindowConfig::new(2)
        .init()
        .forward(x.clone(), &segments);
    assert_exact(
        &download(windows),
        &ragged::seq2col(&host, &LENGTHS, 2),
        "windows",
    );

    let pool =
        SegmentPoolConfig::new(vec![Pooling::Max, Pooling::Sum, Pooling::Mean]).init(&device());
    let expected = [
        ragged::max(&host, &LENGTHS).0,
        ragged::sum(&host, &LENGTHS),
        ragged::mean(&host, &LENGTHS),
    ];
    for (part, expected) in pool
        .forward(x, &segments)
        .chunk(3, 1)
        .into_iter()
        .zip(expected)
    {
        assert_close(&download(part), &expected, DType::F32, "pooled");
    }
}

#[test]
fn maxout_and_mish_follow_their_linear_layer() {
    let device = device();
    let (x, _) = batch(8, &device);
    let layer = MaxoutConfig::new(8, 5).with_pieces(2).init(&device);
    let expected = activation::maxout(&download(layer.linear.forward(x.clone())), 2).0;
    assert_same_output(&download(layer.forward(x.clone())), &expected, "maxout");

    let layer = MishConfig::new(8, 10).with_threshold(0.25).init(&device);
    let expected = activation::mish(&download(layer.linear.forward(x.clone())), 0.25);
    assert_same_output(&download(layer.forward(x)), &expected, "mish");
}

#[test]
fn the_encoder_keeps_segments_apart() {
    let device = device();
    let encoder = WindowEncoderConfig::new(8).with_depth(2).init(&device);
    let (x, segments) = batch(8, &device);
    let together = download(encoder.forward(x.clone(), &segments).slice_dim(0, 5..));
    let silenced = x.slice_fill([0..5, 0..8], 0.0);
    let apart = download(encoder.forward(silenced, &segments).slice_dim(0, 5..));
    assert_same_output(&together, &apart, "the last segment");
}

#[test]
fn the_encoder_learns() {
    // Every test draws from the one generator.
    alone(train_the_encoder);
}

fn train_the_encoder() {
    let device = device().autodiff();
    device.seed(1);
    let (x, segments) = batch(8, &device);
    // Each row's target is its left neighbour, which only a window can see.
    let target = burn_kindling::seq2col(x.clone(), &segments, 1).slice_dim(1, ..8) / 4 + x.clone();
    for activation in [Activation::Maxout { pieces: 3 }, Activation::Mish] {
        let config = WindowEncoderConfig::new(8).with_depth(1).with_dropout(0.0);
        let mut encoder = config.with_activation(activation).init(&device);
        let mut optimizer = AdamConfig::new().init();
        let mut losses = Vec::new();
        for _ in 0..40 {
            let loss = (encoder.forward(x.clone(), &segments) - target.clone())
                .square()
                .mean();
            let grads = GradientsParams::from_grads(loss.backward(), &encoder);
            encoder = optimizer.step(0.03, encoder, grads);
            losses.push(loss.into_scalar::<f32>());
        }
        assert!(losses[39] < losses[0] / 10.0, "{activation:?}: {losses:?}");
    }
}

fn ids(device: &Device) -> Tensor<2, Int> {
    Tensor::from_ints([[0, 0], [7, i32::MAX], [-1, i32::MIN]], device)
}

#[test]
fn hash_embed_sums_rows_that_never_change() {
    for device in devices() {
        let layer = HashEmbedConfig::new(1000, 3)
            .with_hashes(2)
            .with_seed(5)
            .init(&device);
        let rows = download(layer.rows_of(ids(&device)));
        assert_eq!(
            rows.data,
            [62, 535, 896, 275, 58, 81, 900, 494, 307, 691, 919, 656].map(f64::from)
        );

        let table = download(layer.weight.val());
        let entry =
            |lookup: usize, column: usize| table.data[rows.data[lookup] as usize * 3 + column];
        let expected = Array::from_fn(&[3, 6], |i| {
            entry(i / 3 * 2, i % 3) + entry(i / 3 * 2 + 1, i % 3)
        });
        assert_close(
            &download(layer.forward(ids(&device))),
            &expected,
            DType::F32,
            "vectors",
        );
    }
}

#[test]
fn layers_print_their_settings() {
    let device = Device::flex();
    let printed = [
        ExpandWindowConfig::new(2).init().to_string(),
        MaxoutConfig::new(4, 2).init(&device).to_string(),
        MishConfig::new(4, 2).init(&device).to_string(),
        SegmentPoolConfig::new(vec![Pooling::Mean, Pooling::Max])
            .init(&device)
            .to_string(),
        HashEmbedConfig::new(10, 2).init(&device).to_string(),
        WindowEncoderConfig::new(2)
            .with_depth(1)
            .init(&device)
            .to_string(),
    ];
    let expected = [
        "ExpandWindow {window: 2}",
        "Maxout {d_input: 4, d_output: 2, pieces: 3, params: 30}",
        "Mish {d_input: 4, d_output: 2, threshold: 20, params: 10}",
        "SegmentPool {poolings: [Mean, Max]}",
        "HashEmbed {rows: 10, width: 2, hashes: 4, seed: 0, params: 20}",
        "WindowEncoder {width: 2, depth: 1, window: 1, activation: Maxout { pieces: 3 }, dropout: 0.1, params: 46}",
    ];
    assert_eq!(printed, expected);
}

#[test]
fn bad_settings_are_refused() {
    let device = Device::flex();
    assert_refused(
        || MaxoutConfig::new(2, 2).with_pieces(0).init(&device),
        &["`pieces`"],
    );
    assert_refused(
        || HashEmbedConfig::new(0, 2).init(&device),
        &["`rows`", "not 0"],
    );
    assert_refused(
        || SegmentPoolConfig::new(vec![]).init(&device),
        &["`poolings`"],
    );
    let unused = PairwiseMergeConfig::new(BinaryOp::Add).with_scalar(2.0);
    assert_refused(|| unused.init(), &["`scalar` is 2", "`then`"]);
    assert_refused(
        || WindowEncoderConfig::new(21_846).init(&device),
        &["WindowEncoder", "65536", "21846 times 3"],
    );
}

#[test]
fn an_input_of_the_wrong_width_is_refused_by_name() {
    let device = Device::flex();
    let (x, segments) = batch(3, &device);
    let refused = |layer: &str, call: &dyn Fn(Tensor<2>) -> Tensor<2>| {
        let message = format!("{layer}: `x` has width 3, but 8 is needed");
        assert_refused(|| call(x.clone()), &[&message]);
    };
    let encoder = WindowEncoderConfig::new(8).init(&device);
    refused("WindowEncoder", &|x| encoder.forward(x, &segments));
    refused("Maxout", &|x| {
        MaxoutConfig::new(8, 2).init(&device).forward(x)
    });
    refused("Mish", &|x| MishConfig::new(8, 2).init(&device).forward(x));
    refused("MinGru", &|x| {
        MinGruConfig::new(8, 2).init(&device).step(x, None)
    });
    assert_refused(
        || {
            MinGruConfig::new(3, 2)
                .init(&device)
                .step(x.clone(), Some(x.clone()))
        },
        &["MinGru: `initial` has shape [11, 3], but [11, 2] is needed"],
    );
}

#[test]
fn min_gru_gives_the_same_states_dense_packed_and_step_by_step() {
    let device = device();
    let layer = MinGruConfig::new(8, 10).init(&device);
    let x: Tensor<3> = upload(&random(&[2, 6, 8], 1), DType::F32, &device);
    let initial: Tensor<2> = upload(&random(&[2, 10], 2), DType::F32, &device);
    let dense = download(layer.forward(x.clone(), Some(initial.clone())));

    let [replaced, candidates] =
        [&layer.update, &layer.candidate].map(|linear| download(linear.forward(x.clone())));
    let replaced = replaced.map(|logit| 1.0 / (1.0 + (-logit).exp()));
    let inputs = Array::from_fn(&dense.shape, |i| replaced.data[i] * candidates.data[i]);
    let terms = [&replaced.map(|z| 1.0 - z), &inputs, &random(&[2, 1, 10], 2)];
    assert_same_output(
        &dense,
        &scan::recurrence(terms, &scan::Traversal::along(&[1]), &dense).0,
        "dense",
    );

    let segments = Segments::from_lengths(&[6, 6], &device).unwrap();
    let packed = layer.forward_packed(x.clone().reshape([12, 8]), &segments, Some(initial.clone()));
    assert_same_output(&download(packed.reshape([2, 6, 10])), &dense, "packed");

    let steps = x.iter_dim(1).scan(initial, |state, step| {
        *state = layer.step(step.squeeze_dim(1), Some(state.clone()));
        Some(state.clone())
    });
    assert_same_output(
        &download(Tensor::stack::<3>(steps.collect(), 1)),
        &dense,
        "step by step",
    );

    assert_eq!(
        layer.to_string(),
        "MinGru {d_input: 8, d_hidden: 10, params: 180}"
    );
    assert_portable(
        &MinGruConfig::new(8, 10),
        MinGruConfig::init,
        |layer, device| {
            let (x, segments) = batch(8, device);
            download(layer.forward_packed(x, &segments, None))
        },
    );
}

#[test]
fn unfold_and_fold_undo_each_other_where_patches_tile() {
    let options = PatchOptions::new([2, 3]).with_stride([2, 3]);
    let images = |device: &Device| upload::<4, _>(&random(&[2, 3, 4, 6], 1), DType::F32, device);
    let (unfold, fold) = (
        UnfoldConfig::new(options.clone()),
        FoldConfig::new([4, 6], options),
    );
    let columns = |device: &Device| unfold.init().forward(images(device));
    assert_eq!(columns(&device()).dims(), [2, 18, 4]);
    assert_exact(
        &download(fold.init().forward(columns(&device()))),
        &random(&[2, 3, 4, 6], 1),
        "images",
    );

    assert_portable(
        &unfold,
        |config, _| config.init(),
        |layer, device| download(layer.forward(images(device))),
    );
    assert_portable(
        &fold,
        |config, _| config.init(),
        |layer, device| download(layer.forward(columns(device))),
    );
    assert_refused(
        || FoldConfig::new([1, 1], PatchOptions::new([2, 2])).init(),
        &["does not fit"],
    );
}

#[test]
fn scale_bias_stands_in_for_a_trained_batch_norm() {
    let device = device();
    let x = |device: &Device| upload::<3, _>(&random(&[6, 4, 5], 1), DType::F32, device);
    let mut norm = BatchNormConfig::new(4)
        .with_momentum(0.5)
        .init(&device.clone().autodiff());
    let grads = (norm.forward(x(&device).autodiff() + 1) * x(&device))
        .sum()
        .backward();
    let grads = GradientsParams::from_grads(grads, &norm);
    norm = AdamConfig::new().init().step(0.3, norm, grads);
    let norm = norm.valid();

    let layer = ScaleBias::from_batch_norm(&norm);
    assert_close(
        &download(layer.forward(x(&device))),
        &download(norm.forward(x(&device))),
        DType::F32,
        "folded",
    );
    assert_eq!(
        layer.to_string(),
        "ScaleBias {channels: 4, dim: 1, bias: true, params: 8}"
    );
    let loaded = ScaleBiasConfig::new(4)
        .init(&device)
        .load_record(layer.clone().into_record());
    assert_exact(
        &download(loaded.forward(x(&device))),
        &download(layer.forward(x(&device))),
        "loaded",
    );
    let config = ScaleBiasConfig::new(5).with_dim(-1).with_bias(false);
    assert_portable(&config, ScaleBiasConfig::init, |layer, device| {
        download(layer.forward(x(device)))
    });
}

#[test]
fn pairwise_merge_takes_its_ops_from_json() {
    let config =
        PairwiseMergeConfig::load_binary(br#"{"pairwise": "Sub", "then": "Max", "scalar": 1.0}"#)
            .unwrap();
    let run = |layer: &PairwiseMerge, device: &Device| {
        download(layer.forward::<1>(
            Tensor::from_floats([5.0, 1.0], device),
            Tensor::from_floats([2.0], device),
        ))
    };
    assert_eq!(run(&config.init(), &device()).data, [3.0, 1.0]);
    assert_eq!(
        config.init().to_string(),
        "PairwiseMerge {pairwise: Sub, then: Max, scalar: 1}"
    );
    assert_portable(&config, |config, _| config.init(), run);
}

#[test]
fn scale_bias_keeps_f32_parameters_beside_half_activations() {
    for Setting { device, dtype } in settings(&[DType::F16, DType::BF16]) {
        let device = device.autodiff();
        let layer = ScaleBiasConfig::new(8).init(&device);
        // Neither half type can hold this count of rows.
        let y = layer.forward(upload::<2, _>(
            &Array::full(&[2049, 8], 1.0),
            dtype,
            &device,
        ));
        assert_eq!(y.dtype(), dtype);
        let grads = y.backward();
        for parameter in [&layer.weight, layer.bias.as_ref().unwrap()] {
            let grad = parameter.grad(&grads).unwrap();
            assert_eq!(grad.dtype(), DType::F32);
            assert_exact(&download(grad), &Array::full(&[8], 2049.0), "a gradient");
        }
    }
}
