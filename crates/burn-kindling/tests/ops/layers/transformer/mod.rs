//! The layers of a transformer. The tests share one shape, so that they share their kernels too.

mod cache;
mod fixture;
mod refusals;

use burn::module::{Module, ModuleMapper, Param};
use burn::nn::Linear;
use burn::nn::transformer::{TransformerEncoderConfig, TransformerEncoderInput};
use burn::store::ModuleSnapshot;
use burn::tensor::activation::{gelu, gelu_approximate, silu};
use burn::tensor::{DType, Device, Tensor};
use burn_kindling::nn::*;
use burn_kindling::{
    AttentionOptions, RotaryOptions, Segments, attention, cross_attention, rotary,
};

use super::saving::scrambled;
use super::{LENGTHS, assert_portable, assert_same_output, batch, gradients};
use crate::harness::*;

const WIDTH: usize = 16;
const HIDDEN: usize = 24;

fn attention_config() -> PackedAttentionConfig {
    PackedAttentionConfig::new(WIDTH, 2).with_key_heads(Some(1))
}

fn decoder_config() -> DecoderConfig {
    let rotary = Some(RotaryConfig::new(100.0));
    let attention = attention_config().with_causal(true).with_rotary(rotary);
    let block = DecoderBlockConfig::new(attention, GatedMlpConfig::new(WIDTH, HIDDEN));
    DecoderConfig::new(block, 2)
}

fn encoder_config() -> EncoderBlockConfig {
    EncoderBlockConfig::new(attention_config(), HIDDEN)
}

/// The layer with the same weights on every device. Its matrices are scaled to keep the size of a
/// row, so that no softmax is so sharp as to magnify a rounding.
fn built<M: Module>(init: impl Fn(&Device) -> M, device: &Device) -> M {
    struct Shrink;
    impl ModuleMapper for Shrink {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            let (value, factor) = (param.val(), if D == 2 { 0.25 } else { 1.0 });
            let scaled = download(value.clone()).map(|element| element * factor);
            Param::from_tensor(upload(&scaled, DType::F32, &value.device()))
        }
    }
    scrambled(init(device)).map(&mut Shrink)
}

fn heads(linear: &Linear, x: &Tensor<2>) -> Tensor<3> {
    linear.forward(x.clone()).reshape([0, -1, 8])
}

#[test]
fn attention_hands_each_setting_to_its_ops() {
    let turns = RotaryConfig::new(50.0)
        .with_dims(Some(4))
        .with_interleaved(true);
    let config = attention_config()
        .with_rotary(Some(turns.clone()))
        .with_window(Some([2, 1]))
        .with_scale(Some(0.9))
        .with_softcap(Some(1.5));
    let options = AttentionOptions::new()
        .with_window(2, 1)
        .with_scale(0.9)
        .with_softcap(1.5);

    let flex = Device::flex();
    let (layer, (x, segments)) = (
        built(|device| config.init(device), &flex),
        batch(WIDTH, &flex),
    );
    let turn = RotaryOptions::new(50.0).with_dims(4).with_interleaved(true);
    let [q, k] = [&layer.query, &layer.key].map(|l| rotary(heads(l, &x), &segments, turn.clone()));
    let attended = attention(q, k, heads(&layer.value, &x), &segments, options);
    let expected = download(layer.output.forward(attended.flatten::<2>(1, 2)));

    // A table takes the place of the base.
    let mut tabled = turns.with_frequencies(Some(vec![1.0, 50f64.powf(-0.5)]));
    tabled.base = 2.0;
    for config in [config.clone(), config.with_rotary(Some(tabled))] {
        let (x, segments) = batch(WIDTH, &device());
        let actual = built(|device| config.init(device), &device()).forward(x, &segments);
        assert_same_output(&download(actual), &expected, "attention");
    }
}

#[test]
fn cross_attention_takes_its_keys_and_values_from_the_memory() {
    let inputs = |device: &Device| {
        let x = upload::<2, _>(&random(&[5, WIDTH], 2), DType::F32, device);
        let segments = Segments::from_lengths(&[2, 3, 0], device).unwrap();
        let layer = built(|device| attention_config().init(device), device);
        (layer, x, segments, batch(WIDTH, device))
    };
    let (layer, x, queries, (memory, keys)) = inputs(&Device::flex());
    let [k, v] = [&layer.key, &layer.value].map(|linear| heads(linear, &memory));
    let q = heads(&layer.query, &x);
    let attended = cross_attention(q, k, v, &queries, &keys, AttentionOptions::new());
    let expected = download(layer.output.forward(attended.flatten::<2>(1, 2)));

    let (layer, x, queries, (memory, keys)) = inputs(&device());
    let actual = download(layer.forward_cross(x, &queries, memory, &keys));
    assert_same_output(&actual, &expected, "cross attention");
}

#[test]
fn the_gated_mlp_follows_its_formula() {
    let activations = [
        (MlpActivation::Silu, silu as fn(Tensor<2>) -> Tensor<2>),
        (MlpActivation::Gelu, gelu),
        (MlpActivation::GeluTanh, gelu_approximate),
    ];
    // On Flex, where no rounding to TF32 hides the small difference between the two GELUs.
    let device = Device::flex();
    for (activation, function) in activations {
        let config = GatedMlpConfig::new(WIDTH, HIDDEN)
            .with_activation(activation)
            .with_bias(true);
        let (mlp, (x, _)) = (
            built(|device| config.init(device), &device),
            batch(WIDTH, &device),
        );
        let gated = function(mlp.gate.forward(x.clone())) * mlp.up.forward(x.clone());
        let expected = download(mlp.down.forward(gated));
        assert_close(
            &download(mlp.forward(x)),
            &expected,
            DType::F32,
            &format!("{activation:?}"),
        );
    }
}

#[test]
fn the_decoder_and_its_blocks_follow_their_formula() {
    let init = |device: &Device| decoder_config().init(device);
    let flex = Device::flex();
    let (decoder, (mut x, segments)) = (built(init, &flex), batch(WIDTH, &flex));
    for block in &decoder.blocks {
        x = x.clone()
            + block
                .attention
                .forward(block.attention_norm.forward(x), &segments);
        x = x.clone() + block.mlp.forward(block.mlp_norm.forward(x));
    }
    let (before_norm, expected) = (download(x.clone()), download(decoder.norm.forward(x)));

    let (decoder, (x, segments)) = (built(init, &device()), batch(WIDTH, &device()));
    assert_same_output(
        &download(decoder.forward(x.clone(), &segments)),
        &expected,
        "the stack",
    );
    let by_blocks = decoder
        .blocks
        .iter()
        .fold(x, |x, block| block.forward(x, &segments));
    assert_same_output(&download(by_blocks), &before_norm, "the blocks");
}

#[test]
fn the_decoders_gradients_are_those_of_its_formula_with_or_without_checkpointing() {
    let differentiate =
        |device: Device, forward: fn(&Decoder, Tensor<2>, &Segments) -> Tensor<2>| {
            let decoder = built(|device| decoder_config().init(device), &device);
            let (x, segments) = batch(WIDTH, &device);
            // The first block's norm then has a tracked input too.
            let y = forward(&decoder, x.clone().require_grad(), &segments);
            gradients(&decoder, (y * x).sum().backward())
        };
    let expected = differentiate(Device::flex().autodiff(), |decoder, mut x, segments| {
        for block in &decoder.blocks {
            let normed = block.attention_norm.forward(x.clone());
            x = x + block.attention.forward(normed, segments);
            let (mlp, normed) = (&block.mlp, block.mlp_norm.forward(x.clone()));
            let hidden = silu(mlp.gate.forward(normed.clone())) * mlp.up.forward(normed);
            x = x + mlp.down.forward(hidden);
        }
        decoder.norm.forward(x)
    });
    let training = device().autodiff();
    for device in [training.clone(), training.gradient_checkpointing()] {
        let found = differentiate(device, Decoder::forward);
        for (number, (found, expected)) in found.iter().zip(&expected).enumerate() {
            // A matmul may round through TF32.
            let allowed = 1e-2 * expected.largest_magnitude();
            assert_within(
                found,
                expected,
                0.0,
                allowed,
                &format!("parameter {number}"),
            );
        }
    }
}

#[test]
fn the_encoder_block_gives_each_sequence_what_burns_own_does() {
    for norm_first in [false, true] {
        let flex = Device::flex();
        let stock = TransformerEncoderConfig::new(WIDTH, HIDDEN, 2, 1).with_norm_first(norm_first);
        let stock = built(|device| stock.init(device), &flex);
        let sequences = batch(WIDTH, &flex)
            .0
            .split_with_sizes(LENGTHS.to_vec(), 0)
            .into_iter();
        let alone = sequences.map(|x| stock.forward(TransformerEncoderInput::new(x.unsqueeze())));
        let expected = download(Tensor::cat(alone.collect(), 1).squeeze_dim::<2>(0));

        let mut weights = stock.layers[0].collect(None, None, false);
        for weight in &mut weights {
            let names = [
                ("mha", "attention"),
                ("pwff.linear_inner", "up"),
                ("pwff.linear_outer", "down"),
                (
                    if norm_first { "norm_2" } else { "norm_1" },
                    "attention_norm",
                ),
                (if norm_first { "norm_1" } else { "norm_2" }, "mlp_norm"),
            ];
            let rename = |name: String, (theirs, ours)| name.replace::<&str>(theirs, ours);
            weight.name = names.into_iter().fold(weight.name.clone(), rename);
        }
        let config = EncoderBlockConfig::new(PackedAttentionConfig::new(WIDTH, 2), HIDDEN);
        let mut block = config.with_norm_first(norm_first).init(&device());
        let loaded = block.apply(weights, None, None, false);
        assert!(
            loaded.missing.is_empty() && loaded.unused.is_empty(),
            "{loaded}"
        );

        let (x, segments) = batch(WIDTH, &device());
        let context = format!("norm_first: {norm_first}");
        assert_same_output(&download(block.forward(x, &segments)), &expected, &context);
    }
}

/// An encoder block and then a decoder: every op that the layers use.
fn both(device: &Device) -> (EncoderBlock, Decoder) {
    built(
        |device| (encoder_config().init(device), decoder_config().init(device)),
        device,
    )
}

fn run_both(
    (encoder, decoder): &(EncoderBlock, Decoder),
    x: Tensor<2>,
    segments: &Segments,
) -> Tensor<2> {
    decoder.forward(encoder.forward(x, segments), segments)
}

#[test]
fn a_nan_stays_in_its_sequence_and_no_rows_give_no_rows() {
    for device in devices() {
        let (model, (x, segments)) = (both(&device), batch(WIDTH, &device));
        let mut expected = download(run_both(&model, x.clone(), &segments));
        // Row 4 is the whole of the second sequence.
        expected.data[4 * WIDTH..5 * WIDTH].fill(NAN);
        let spoilt = run_both(&model, x.slice_fill([4..5, 0..1], NAN), &segments);
        assert_exact(&download(spoilt), &expected, "beside a NaN");

        let none = Segments::from_lengths(&[0, 0], &device).unwrap();
        assert_eq!(
            run_both(&model, Tensor::zeros([0, WIDTH], &device), &none).dims(),
            [0, WIDTH]
        );
    }
}

#[test]
fn f32_parameters_train_beside_half_activations() {
    let run = |device: &Device, dtype: DType| {
        let device = device.clone().autodiff();
        let (model, (x, segments)) = (both(&device), batch(WIDTH, &device));
        let y = run_both(&model, x.clone().cast(dtype), &segments);
        assert_eq!(y.dtype(), dtype);
        let grads = gradients(&model, (y.cast(DType::F32) * x).sum().backward());
        Vec::from_iter(grads.into_iter().flat_map(|grad| grad.data))
    };
    let expected = run(&Device::flex(), DType::F32);
    let norm = |values: &mut dyn Iterator<Item = f64>| values.map(|v| v * v).sum::<f64>().sqrt();
    for device in devices() {
        // The first that the device has. The ops' own tests cover every type.
        let Some(&dtype) = supported(&device, &[DType::BF16, DType::F16]).first() else {
            continue;
        };
        let actual = run(&device, dtype);
        let error = norm(&mut actual.iter().zip(&expected).map(|(a, e)| a - e));
        let share = error / norm(&mut expected.iter().copied());
        // Sixteen roundings, for about as many ops in a row.
        let allowed = 16.0 / if dtype == DType::BF16 { 256.0 } else { 2048.0 };
        assert!(share < allowed, "{dtype:?} on {device:?}: off by {share}");
    }
}

#[test]
fn dropout_applies_only_while_training() {
    let device = Device::flex().autodiff();
    let mut drops_weights = encoder_config();
    drops_weights.attention.dropout = 0.5;
    let run = |block: &EncoderBlock, device: &Device| {
        let (x, segments) = batch(WIDTH, device);
        download(block.forward(x, &segments))
    };
    let plain = run(
        &built(|device| encoder_config().init(device), &device),
        &device,
    );
    for config in [drops_weights, encoder_config().with_dropout(0.5)] {
        let block = built(|device| config.init(device), &device);
        assert_ne!(run(&block, &device).data, plain.data);
        assert_exact(
            &run(&block.valid(), &Device::flex()),
            &plain,
            "in validation",
        );
        assert_exact(&run(&block.freeze(), &device), &plain, "frozen");
    }
}

#[test]
fn the_layers_survive_saving_and_moving() {
    let mut decoder = decoder_config();
    let table = Some(vec![1.0, 0.5, 0.25, 0.0]);
    decoder.block.attention.rotary = Some(RotaryConfig::new(100.0).with_frequencies(table));
    assert_portable(&decoder, DecoderConfig::init, |layer, device| {
        let (x, segments) = batch(WIDTH, device);
        download(layer.forward(x, &segments))
    });
    assert_portable(
        &encoder_config(),
        EncoderBlockConfig::init,
        |layer, device| {
            let (x, segments) = batch(WIDTH, device);
            download(layer.forward(x, &segments))
        },
    );
}
