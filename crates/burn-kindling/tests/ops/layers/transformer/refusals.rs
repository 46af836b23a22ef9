//! Settings and inputs that the layers refuse, each under the name of the layer that was called.

use burn::tensor::{DType, Device, Tensor};
use burn_kindling::Segments;
use burn_kindling::nn::*;

use super::{HIDDEN, WIDTH, attention_config, batch, decoder_config, encoder_config};
use crate::harness::*;

#[test]
fn settings_that_cannot_work_are_refused() {
    let device = Device::flex();
    let turning = |rotary| attention_config().with_rotary(Some(rotary));
    let rotary = || RotaryConfig::new(100.0);
    for (config, cause) in [
        (
            PackedAttentionConfig::new(WIDTH, 0),
            "`heads` must be at least 1",
        ),
        (
            PackedAttentionConfig::new(WIDTH, 3),
            "`heads` (3) must divide `d_model` (16)",
        ),
        (PackedAttentionConfig::new(600, 2), "from 1 to 256, not 300"),
        (
            attention_config().with_key_heads(Some(0)),
            "`key_heads` (0) must divide",
        ),
        (
            attention_config().with_key_heads(Some(4)),
            "`key_heads` (4) must divide `heads` (2)",
        ),
        (
            attention_config().with_scale(Some(NAN)),
            "`scale` must be finite",
        ),
        (
            attention_config().with_softcap(Some(0.0)),
            "`softcap` must be finite and above 0",
        ),
        (
            attention_config().with_dropout(1.0),
            "`dropout` must be at least 0 and below 1",
        ),
        (
            turning(RotaryConfig::new(0.5)),
            "`base` must be finite and at least 1",
        ),
        (
            turning(rotary().with_frequencies(Some(vec![1.0, 1.0, 1e39, 1.0]))),
            "`frequencies` must be finite in f32, and one is 1e39",
        ),
        (
            turning(rotary().with_dims(Some(10))),
            "`head_dim` (8), not 10",
        ),
        (turning(rotary()).with_head_dim(Some(7)), "must be even"),
        (
            turning(rotary().with_frequencies(Some(vec![1.0]))),
            "1 `frequencies`, but 4 pairs",
        ),
        (PackedAttentionConfig::new(1 << 40, 1 << 36), "too large"),
    ] {
        assert_refused(|| config.init(&device), &["PackedAttention: ", cause]);
    }

    let mlp = GatedMlpConfig::new(WIDTH, HIDDEN);
    let causal = attention_config().with_causal(true);
    for (config, cause) in [
        (
            DecoderBlockConfig::new(attention_config(), mlp.clone()),
            "must be `causal`",
        ),
        (
            DecoderBlockConfig::new(causal.clone(), mlp).with_epsilon(0.0),
            "`epsilon` must be",
        ),
        (
            DecoderBlockConfig::new(causal, GatedMlpConfig::new(8, 8)),
            "16 in the attention, but 8",
        ),
    ] {
        assert_refused(|| config.init(&device), &["DecoderBlock: ", cause]);
    }
    let deep = DecoderConfig::new(decoder_config().block, usize::MAX);
    assert_refused(|| deep.init(&device), &["Decoder: `depth`", "too large"]);
    let wide = GatedMlpConfig::new(1 << 25, 1 << 25);
    assert_refused(|| wide.init(&device), &["GatedMlp: ", "too large"]);
    let dropping = encoder_config().with_dropout(-0.1);
    assert_refused(|| dropping.init(&device), &["EncoderBlock: `dropout`"]);
}

#[test]
fn inputs_that_do_not_match_are_refused() {
    let device = Device::flex();
    let (decoder, encoder) = (
        decoder_config().init(&device),
        encoder_config().init(&device),
    );
    let block = &decoder.blocks[0];
    type Forward<'a> = &'a dyn Fn(Tensor<2>, &Segments) -> Tensor<2>;
    let layers: [(&str, Forward); 4] = [
        ("Decoder: ", &|x, segments| decoder.forward(x, segments)),
        ("DecoderBlock: ", &|x, segments| block.forward(x, segments)),
        ("PackedAttention: ", &|x, segments| {
            block.attention.forward(x, segments)
        }),
        ("EncoderBlock: ", &|x, segments| {
            encoder.forward(x, segments)
        }),
    ];
    let (x, segments) = batch(WIDTH, &device);
    for (name, forward) in layers {
        assert_refused(
            || forward(batch(8, &device).0, &segments),
            &[name, "width 8, but 16"],
        );
        assert_refused(
            || forward(x.clone().cast(DType::F64), &segments),
            &[name, "F64"],
        );
        assert_refused(
            || forward(x.clone(), &Segments::single(9, &device)),
            &[name, "9", "11"],
        );
    }
    let cross = |layer: &PackedAttention, memory| {
        layer.forward_cross(x.clone(), &segments, memory, &segments)
    };
    assert_refused(
        || cross(&block.attention, x.clone()),
        &["`rotary` cannot attend"],
    );
    assert_refused(
        || cross(&encoder.attention, batch(8, &device).0),
        &["`memory` has width 8"],
    );
}

#[test]
fn a_cache_that_is_out_of_step_is_refused() {
    let device = Device::flex();
    let decoder = decoder_config().init(&device);
    let (x, segments) = batch(WIDTH, &device);
    let run = |cache: &mut KvCache| decoder.forward_cached(x.clone(), cache);

    let mut cache = KvCache::new(3);
    assert_refused(
        || run(&mut cache.clone()),
        &["Decoder: call `KvCache::advance`"],
    );
    assert_refused(
        || KvCache::new(2).advance(&segments),
        &["3 segments", "2 sequences"],
    );
    cache.advance(&segments);
    assert_refused(|| cache.clone().advance(&segments), &["no layer ran"]);
    let fewer = || decoder.forward_cached(x.clone().narrow(0, 0, 2), &mut cache.clone());
    assert_refused(fewer, &["`x` has 2 rows, but the cache advanced by 11"]);
    let both_ways = attention_config().init(&device);
    assert_refused(
        || both_ways.forward_cached(x.clone(), &mut cache.clone()),
        &["`causal`"],
    );

    run(&mut cache);
    assert_refused(|| run(&mut cache.clone()), &["this layer has already run"]);
    cache.advance(&segments);
    let half = || decoder.forward_cached(x.clone().cast(DType::F16), &mut cache.clone());
    assert_refused(half, &["`cache` has type F32"]);
    let other = decoder_config().init(&device);
    assert_refused(
        || other.forward_cached(x.clone(), &mut cache.clone()),
        &["did not run in the first step"],
    );
    decoder.blocks[0].forward_cached(x.clone(), &mut cache);
    assert_refused(
        || cache.advance(&segments),
        &["only 1 of the cache's 2 layers"],
    );
}
