//! A model that version 0.1 saved, which every later version must load whole and reproduce.
//!
//! If this fails, users' saved models have broken too: mend the library, and leave the files be.
//! A new layer gets a fixture of its own.

use std::collections::BTreeMap;

use burn::config::Config;
use burn::module::Module;
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use burn_kindling::nn::*;
use burn_kindling::{BinaryOp, Condition, Ids, PatchOptions, Segments};
use serde::{Deserialize, Serialize};

use super::saving::{assert_reproduces, load_saved, scrambled, write_fixture};
use crate::harness::*;

// Built in, so that the test runs away from the source tree too.
const CONFIG: &[u8] = include_bytes!("../../fixtures/every_layer/config.json");
const WEIGHTS: &[u8] = include_bytes!("../../fixtures/every_layer/model.bpk");
const SAMPLE: &[u8] = include_bytes!("../../fixtures/every_layer/sample.json");

const WIDTH: usize = 4;

#[derive(Config, Debug)]
struct EveryLayerConfig {
    embedding_bag: EmbeddingBagConfig,
    hash_embed: HashEmbedConfig,
    expand_window: ExpandWindowConfig,
    maxout: MaxoutConfig,
    mish: MishConfig,
    encoder: WindowEncoderConfig,
    min_gru: MinGruConfig,
    pool: SegmentPoolConfig,
    scale_bias: ScaleBiasConfig,
    merge: PairwiseMergeConfig,
    unfold: UnfoldConfig,
    fold: FoldConfig,
}

impl EveryLayerConfig {
    fn init(&self, device: &Device) -> EveryLayer {
        EveryLayer {
            embedding_bag: self.embedding_bag.init(device),
            hash_embed: self.hash_embed.init(device),
            expand_window: self.expand_window.init(),
            maxout: self.maxout.init(device),
            mish: self.mish.init(device),
            encoder: self.encoder.init(device),
            min_gru: self.min_gru.init(device),
            pool: self.pool.init(device),
            scale_bias: self.scale_bias.init(device),
            merge: self.merge.init(),
            unfold: self.unfold.init(),
            fold: self.fold.init(),
        }
    }
}

#[derive(Module, Debug)]
struct EveryLayer {
    embedding_bag: EmbeddingBag,
    hash_embed: HashEmbed,
    expand_window: ExpandWindow,
    maxout: Maxout,
    mish: Mish,
    encoder: WindowEncoder,
    min_gru: MinGru,
    pool: SegmentPool,
    scale_bias: ScaleBias,
    merge: PairwiseMerge,
    unfold: Unfold,
    fold: Fold,
}

#[derive(Serialize, Deserialize)]
struct Input {
    lengths: Vec<usize>,
    ids: Vec<usize>,
    keys: Vec<i32>,
    x: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
struct Sample {
    input: Input,
    /// Each layer's shape and values.
    outputs: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
}

impl EveryLayer {
    /// The layers run side by side, so that a failure names the one that changed.
    fn outputs(&self, input: &Input, device: &Device) -> BTreeMap<&'static str, Array> {
        let segments = &Segments::from_lengths(&input.lengths, device).unwrap();
        let rows = segments.rows();
        let ids = Ids::from_slice(&input.ids, self.embedding_bag.rows(), device).unwrap();
        let keys = TensorData::new(input.keys.clone(), [input.keys.len() / 2, 2]);
        let keys = Tensor::<2, Int>::from_data(keys, device);
        let x = || upload::<2, _>(&Array::new(&[rows, WIDTH], &*input.x), DType::F32, device);
        let columns = self.unfold.forward(x().reshape([1, 1, rows, WIDTH]));
        BTreeMap::from([
            (
                "embedding_bag",
                download(self.embedding_bag.forward(&ids, segments)),
            ),
            ("hash_embed", download(self.hash_embed.forward(keys))),
            (
                "expand_window",
                download(self.expand_window.forward(x(), segments)),
            ),
            ("maxout", download(self.maxout.forward(x()))),
            ("mish", download(self.mish.forward(x()))),
            ("encoder", download(self.encoder.forward(x(), segments))),
            (
                "min_gru",
                download(self.min_gru.forward_packed(x(), segments, None)),
            ),
            ("pool", download(self.pool.forward(x(), segments))),
            ("scale_bias", download(self.scale_bias.forward(x()))),
            ("merge", download(self.merge.forward(x(), x().flip([0])))),
            ("unfold", download(columns.clone())),
            ("fold", download(self.fold.forward(columns))),
        ])
    }
}

#[test]
fn a_model_saved_by_the_first_version_loads_whole_and_gives_its_outputs() {
    let config = EveryLayerConfig::load_binary(CONFIG).unwrap();
    let sample: Sample = serde_json::from_slice(SAMPLE).unwrap();
    for device in devices() {
        let (model, _folder) = load_saved(config.init(&device), WEIGHTS);
        let outputs = model.outputs(&sample.input, &device);
        assert!(outputs.keys().eq(sample.outputs.keys()));
        for (layer, actual) in outputs {
            let (shape, values) = &sample.outputs[layer];
            let expected = Array::from_fn(shape, |i| values[i].into());
            assert_reproduces(&actual, &expected, &device, layer);
        }
    }
}

#[test]
#[ignore = "makes the fixture anew, in target/tmp/every_layer"]
fn write_the_fixture() {
    let patches = PatchOptions::new([2, 2])
        .with_stride([2, 1])
        .with_dilation([1, 2])
        .with_uneven_padding([1, 0], [0, 1]);
    let poolings = vec![Pooling::Max, Pooling::Sum, Pooling::Min, Pooling::Mean];
    let config = EveryLayerConfig {
        embedding_bag: EmbeddingBagConfig::new(6, 2).with_mode(BagMode::Max),
        hash_embed: HashEmbedConfig::new(13, 2).with_hashes(3).with_seed(7),
        expand_window: ExpandWindowConfig::new(1),
        maxout: MaxoutConfig::new(WIDTH, 3).with_pieces(2),
        mish: MishConfig::new(WIDTH, 3).with_threshold(1.5),
        encoder: WindowEncoderConfig::new(WIDTH)
            .with_depth(2)
            .with_activation(Activation::Maxout { pieces: 2 }),
        min_gru: MinGruConfig::new(WIDTH, 3),
        pool: SegmentPoolConfig::new(poolings).with_attention_width(Some(WIDTH)),
        scale_bias: ScaleBiasConfig::new(WIDTH).with_dim(-1),
        merge: PairwiseMergeConfig::new(BinaryOp::Axpy { alpha: 0.5 })
            .with_then(Some(BinaryOp::ReplaceIf(Condition::AbsGt(2.0))))
            .with_scalar(9.0),
        unfold: UnfoldConfig::new(patches.clone().with_pad_value(-1.0)),
        fold: FoldConfig::new([5, WIDTH], patches),
    };
    let input = Input {
        lengths: vec![3, 0, 2],
        ids: vec![5, 0, 3, 3, 1],
        keys: vec![0, 0, 7, i32::MAX, -1, i32::MIN],
        x: random(&[5, WIDTH], 1).data,
    };

    let device = Device::flex();
    let model = scrambled(config.init(&device));
    let outputs = model.outputs(&input, &device).into_iter();
    let outputs = outputs.map(|(layer, Array { shape, data })| {
        assert!(data.iter().all(|value| value.is_finite()), "{layer}");
        let values = data.iter().map(|&value| value as f32).collect();
        (layer.to_owned(), (shape, values))
    });
    let outputs = outputs.collect();
    let sample = Sample { input, outputs };
    write_fixture("every_layer", &config, model, ("sample.json", &sample));
}
