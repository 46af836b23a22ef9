//! Ragged batches through attention: Burn's layer, and the pooling in `SegmentPool`.

use burn::module::Param;
use burn::nn::attention::{MhaInput, MultiHeadAttentionConfig};
use burn::store::{BurnpackStore, ModuleSnapshot};
use burn::tensor::{DType, Device, Tensor};
use burn_kindling::nn::{Pooling, SegmentPoolConfig};
use burn_kindling::{PadOptions, Segments, pad, padding_mask, unpad};
use kindling_catalogue::Tier;
use kindling_catalogue::ragged::oracle;

use crate::harness::*;

const LENGTHS: [usize; 4] = [3, 0, 1, 5];
const SHAPE: [usize; 2] = [9, 4];

fn attentive(poolings: Vec<Pooling>) -> SegmentPoolConfig {
    SegmentPoolConfig::new(poolings).with_attention_width(Some(SHAPE[1]))
}

#[test]
fn the_mask_hides_the_padding_from_burns_attention() {
    // Burn tunes its matmuls and reductions for many seconds on a software device.
    for Setting { device, .. } in in_tier(Tier::Gpu, in_f32()) {
        let device = device.autodiff();
        let layer = MultiHeadAttentionConfig::new(SHAPE[1], 1)
            .with_dropout(0.0)
            .init(&device);
        let segments = Segments::from_lengths(&LENGTHS, &device).unwrap();
        let attend = |value: f64| {
            let x: Tensor<2> = upload(&random(&SHAPE, 1), DType::F32, &device);
            let batch = pad(x, &segments, PadOptions::new().with_value(value));
            let input = MhaInput::self_attn(batch).mask_pad(padding_mask(&segments, 5));
            download(unpad(layer.forward(input).context, &segments))
        };
        assert_close(&attend(3.0), &attend(0.0), DType::F32, "other padding");
    }
}

#[test]
fn attention_pools_by_its_scores_and_learns_them() {
    let (x, query, width) = (random(&SHAPE, 1), random(&[SHAPE[1], 1], 2), SHAPE[1]);
    let query = query.map(|value| value / 4.0);
    let dot =
        |row: usize, with: &[f64]| (0..width).map(|i| x.data[row * width + i] * with[i]).sum();
    let scores = Array::from_fn(&[SHAPE[0], 1], |row| dot(row, &query.data));
    let weights = oracle::softmax(&scores, &LENGTHS);
    let weighted = Array::from_fn(&SHAPE, |i| x.data[i] * weights.data[i / width]);
    let row_sums = Array::from_fn(&scores.shape, |row| dot(row, &vec![1.0; width]));
    let score_grads = oracle::softmax_backward(&scores, &LENGTHS, &row_sums);
    let query_grad = Array::from_fn(&query.shape, |i| {
        (0..SHAPE[0])
            .map(|row| x.data[row * width + i] * score_grads.data[row])
            .sum()
    });

    for device in devices() {
        let device = device.autodiff();
        let segments = Segments::from_lengths(&LENGTHS, &device).unwrap();
        let mut layer = attentive(vec![Pooling::Min]).init(&device);
        layer.attention.as_mut().unwrap().weight =
            Param::from_tensor(upload(&query, DType::F32, &device));
        let pooled = layer.forward(upload(&x, DType::F32, &device), &segments);
        let part = |index: usize| download(pooled.clone().narrow(1, index * width, width));
        assert_exact(&part(0), &oracle::min(&x, &LENGTHS).0, "minima");
        // A GPU's matmul may round its operands to TF32.
        assert_within(
            &part(1),
            &oracle::sum(&weighted, &LENGTHS),
            0.0,
            1e-2,
            "attention",
        );
        let grads = pooled.backward();
        let grad = layer.attention.unwrap().weight.grad(&grads).unwrap();
        assert_within(&download(grad), &query_grad, 0.0, 1e-2, "gradient");

        let nothing = Segments::from_lengths(&[0, 0], &device).unwrap();
        let pooled = attentive(vec![])
            .init(&device)
            .forward(Tensor::zeros([0, width], &device), &nothing);
        assert_exact(&download(pooled), &Array::full(&[2, width], 0.0), "no rows");
    }
}

#[test]
fn attention_saves_loads_and_prints() {
    let (device, config) = (Device::flex(), attentive(vec![Pooling::Mean]));
    let (layer, mut other) = (config.init(&device), config.init(&device));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pool.bpk");
    layer
        .save_into(&mut BurnpackStore::from_file(&path))
        .unwrap();
    other
        .load_from(&mut BurnpackStore::from_file(&path))
        .unwrap();
    assert_eq!(
        other.to_string(),
        "SegmentPool {poolings: [Mean], attention_width: 4, params: 4}"
    );
    let [saved, loaded] =
        [layer, other].map(|layer| download(layer.attention.unwrap().weight.val()));
    assert_exact(&loaded, &saved, "weights");

    let plain: SegmentPoolConfig = serde_json::from_str(r#"{"poolings": ["Max"]}"#).unwrap();
    assert_eq!(
        plain.init(&Device::flex()).to_string(),
        "SegmentPool {poolings: [Max]}"
    );
}

#[test]
fn bad_attention_settings_are_refused() {
    let (device, config) = (Device::flex(), attentive(vec![]));
    let flat = config.clone().with_attention_width(Some(0));
    assert_refused(|| flat.init(&device), &["`attention_width`", "not 0"]);
    let (x, segments) = (Tensor::ones([2, 3], &device), Segments::single(2, &device));
    assert_refused(
        || config.init(&device).forward(x, &segments),
        &["width 3", "is 4"],
    );
}
