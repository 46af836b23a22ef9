//! A transformer as the version that added its layers saved it, which every later version must load
//! whole and reproduce. If this fails, mend the library, and leave the files be.

use burn::config::Config;
use burn::module::Module;
use burn::tensor::{DType, Device};
use burn_kindling::Segments;
use burn_kindling::nn::*;

use super::{LENGTHS, WIDTH, built, decoder_config, encoder_config};
use crate::harness::*;
use crate::layers::saving::{assert_reproduces, load_saved, write_fixture};

const CONFIG: &[u8] = include_bytes!("../../../fixtures/transformer/config.json");
const WEIGHTS: &[u8] = include_bytes!("../../../fixtures/transformer/model.bpk");
/// The input, and then the output.
const SAMPLE: &[u8] = include_bytes!("../../../fixtures/transformer/sample.json");

#[derive(Config, Debug)]
struct TransformerConfig {
    encoder: EncoderBlockConfig,
    decoder: DecoderConfig,
}

#[derive(Module, Debug)]
struct Transformer {
    encoder: EncoderBlock,
    decoder: Decoder,
}

impl TransformerConfig {
    fn init(&self, device: &Device) -> Transformer {
        Transformer {
            encoder: self.encoder.init(device),
            decoder: self.decoder.init(device),
        }
    }
}

impl Transformer {
    fn forward(&self, x: &[f32], device: &Device) -> Array {
        let segments = Segments::from_lengths(&LENGTHS, device).unwrap();
        let x = self
            .encoder
            .forward(upload(&rows(x), DType::F32, device), &segments);
        download(self.decoder.forward(x, &segments))
    }
}

fn rows(values: &[f32]) -> Array {
    Array::from_fn(&[values.len() / WIDTH, WIDTH], |i| values[i].into())
}

#[test]
fn a_saved_transformer_loads_whole_and_gives_its_output() {
    let config = TransformerConfig::load_binary(CONFIG).unwrap();
    let [x, y]: [Vec<f32>; 2] = serde_json::from_slice(SAMPLE).unwrap();
    for device in devices() {
        let (model, _folder) = load_saved(config.init(&device), WEIGHTS);
        let actual = model.forward(&x, &device);
        assert_reproduces(&actual, &rows(&y), &device, "the transformer");
    }
}

#[test]
#[ignore = "makes the fixture anew, in target/tmp/transformer"]
fn write_the_transformer_fixture() {
    let mut encoder = encoder_config()
        .with_norm_first(true)
        .with_epsilon(0.01)
        .with_dropout(0.1);
    encoder.attention = encoder
        .attention
        .with_rotary(Some(
            RotaryConfig::new(50.0)
                .with_dims(Some(4))
                .with_interleaved(true),
        ))
        .with_window(Some([2, 1]))
        .with_scale(Some(0.9))
        .with_softcap(Some(1.5));
    let mut decoder = decoder_config();
    let table = Some(vec![1.0, 0.5, 0.25, 0.0]);
    decoder.block.attention.rotary = Some(RotaryConfig::new(100.0).with_frequencies(table));
    (decoder.depth, decoder.block.attention.bias) = (1, false);
    let config = TransformerConfig { encoder, decoder };

    let device = Device::flex();
    let model = built(|device| config.init(device), &device);
    let narrow = |array: Array| Vec::from_iter(array.data.iter().map(|&value| value as f32));
    let x = narrow(random(&[LENGTHS.iter().sum(), WIDTH], 1));
    let y = narrow(model.forward(&x, &device));
    write_fixture("transformer", &config, model, ("sample.json", &[x, y]));
}
