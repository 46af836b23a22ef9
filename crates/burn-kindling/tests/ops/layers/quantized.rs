//! Layers whose weights Burn has quantized.

use burn::module::{Module, Quantizer};
use burn::tensor::quantization::{Calibration, QuantValue};
use burn::tensor::{Device, Tensor};
use burn_kindling::Ids;
use burn_kindling::nn::*;

use super::saving::scrambled;
use super::{batch, ids};
use crate::harness::*;

#[track_caller]
fn assert_near_in_8_bits<M: Module>(layer: M, run: impl Fn(&M) -> Tensor<2>) {
    let scheme = Device::flex().settings().quantization.scheme;
    let mut quantizer = Quantizer::new(Calibration::MinMax, scheme.with_value(QuantValue::Q8S));
    let layer = scrambled(layer);
    let exact = download(run(&layer));
    let rounded = download(run(&layer.quantize_weights(&mut quantizer)));
    assert!(rounded != exact, "nothing was quantized");
    assert_within(&rounded, &exact, 0.0, 0.2, "8-bit weights");
}

#[test]
fn layers_take_quantized_weights() {
    let device = Device::flex();
    let (x, segments) = batch(8, &device);
    let x = || x.clone();
    assert_near_in_8_bits(MaxoutConfig::new(8, 4).init(&device), |layer| {
        layer.forward(x())
    });
    assert_near_in_8_bits(MishConfig::new(8, 4).init(&device), |layer| {
        layer.forward(x())
    });
    assert_near_in_8_bits(ScaleBiasConfig::new(8).init(&device), |layer| {
        layer.forward(x())
    });
    assert_near_in_8_bits(MinGruConfig::new(8, 8).init(&device), |layer| {
        layer.forward_packed(x(), &segments, None)
    });
    let mamba = Mamba2Config::new(8).with_head_dim(4).with_d_state(4);
    assert_near_in_8_bits(mamba.with_groups(2).init(&device), |layer| {
        layer.forward(x() / 4, &segments, None).0
    });
    let delta = GatedDeltaNetConfig::new(8, 4).with_key_dim(4);
    assert_near_in_8_bits(delta.with_value_dim(4).init(&device), |layer| {
        layer.forward(x() / 4, &segments, None).0
    });
    let encoder = WindowEncoderConfig::new(8).with_depth(1);
    assert_near_in_8_bits(encoder.init(&device), |layer| layer.forward(x(), &segments));
    let pool = SegmentPoolConfig::new(vec![]).with_attention_width(Some(8));
    assert_near_in_8_bits(pool.init(&device), |layer| layer.forward(x(), &segments));
    assert_near_in_8_bits(HashEmbedConfig::new(50, 4).init(&device), |layer| {
        layer.forward(ids(&device))
    });
    let rows = Ids::from_slice(&[5, 0, 3, 3], 6, &device).unwrap();
    assert_near_in_8_bits(EmbeddingBagConfig::new(6, 4).init(&device), |layer| {
        layer.forward(&rows, 2)
    });
}
