//! Layers through Burn's stores, and their configs through JSON.

use std::fs;
use std::path::Path;

use burn::config::Config;
use burn::module::{Module, ModuleMapper, Param};
use burn::store::{BurnpackStore, ModuleSnapshot, ModuleStore, SafetensorsStore};
use burn::tensor::{DType, Device, Tensor};
use burn_kindling::nn::*;
use burn_kindling::{BinaryOp, Condition, Ids, PatchOptions};
use serde::Serialize;
use tempfile::TempDir;

use super::{assert_same_output, batch, ids};
use crate::harness::*;

/// Gives each parameter values of its own, so that one which starts as ones or zeros cannot pass
/// for loaded.
pub fn scrambled<M: Module>(module: M) -> M {
    struct Scramble(u64);
    impl ModuleMapper for Scramble {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            self.0 += 1;
            let old = param.val();
            let values = random(&old.dims(), self.0).map(|value| value / 4.0);
            Param::from_tensor(upload(&values, DType::F32, &old.device()))
        }
    }
    module.map(&mut Scramble(100))
}

/// Loads `module`, and checks that the store and it have just the same tensors.
#[track_caller]
fn load_whole<M: Module>(mut module: M, mut store: impl ModuleStore) -> M {
    let loaded = module.load_from(&mut store).unwrap();
    assert!(loaded.missing.is_empty(), "missing: {:?}", loaded.missing);
    assert!(loaded.unused.is_empty(), "unused: {:?}", loaded.unused);
    assert!(loaded.errors.is_empty(), "errors: {:?}", loaded.errors);
    module
}

/// As [`load_whole`], from the bytes of a fixture's `model.bpk`. Burn reads each tensor at its
/// first use, so the file's folder must outlive that.
#[track_caller]
pub fn load_saved<M: Module>(module: M, weights: &[u8]) -> (M, TempDir) {
    // `from_static` would read the bytes in place, where they need not be aligned.
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.bpk");
    fs::write(&path, weights).unwrap();
    (load_whole(module, BurnpackStore::from_file(&path)), folder)
}

/// Compares an output with the one that a fixture saved. Only a GPU may round through TF32.
#[track_caller]
pub fn assert_reproduces(actual: &Array, saved: &Array, device: &Device, context: &str) {
    if burn_kindling::is_accelerated(device) && is_gpu() {
        assert_same_output(actual, saved, context);
    } else {
        assert_close(actual, saved, DType::F32, context);
    }
}

/// Writes a fixture's three files into `target/tmp/<name>`.
pub fn write_fixture(
    name: &str,
    config: &impl Config,
    model: impl Module,
    (sample_file, sample): (&str, &impl Serialize),
) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    config.save(folder.join("config.json")).unwrap();
    model.save_file(folder.join("model.bpk")).unwrap();
    let sample = serde_json::to_string(sample).unwrap();
    fs::write(folder.join(sample_file), sample + "\n").unwrap();
}

/// Each parameter's path and values, as bytes to compare.
fn parameters(module: &impl Module) -> Vec<u8> {
    let mut store = SafetensorsStore::from_bytes(None).clear_metadata();
    module.save_into(&mut store).unwrap();
    store.get_bytes().unwrap()
}

/// Checks that a layer has the same settings, parameters and output after saving and loading, in
/// each format, and gives that output on another device.
#[track_caller]
pub fn assert_portable<C: Config, M: Module>(
    config: &C,
    init: impl Fn(&C, &Device) -> M,
    run: impl Fn(&M, &Device) -> Array,
) {
    let (device, folder) = (device(), tempfile::tempdir().unwrap());
    let [json, pack, safetensors] =
        ["config.json", "layer.bpk", "layer.safetensors"].map(|name| folder.path().join(name));
    let layer = scrambled(init(config, &device));
    let expected = run(&layer, &device);

    config.save(&json).unwrap();
    let read = C::load(&json).unwrap();
    assert_eq!(format!("{read:?}"), format!("{config:?}"));

    layer.clone().save_file(&pack).unwrap();
    let store = || SafetensorsStore::from_file(&safetensors);
    layer.save_into(&mut store()).unwrap();
    let fresh = || init(&read, &device);
    for (way, loaded) in [
        ("load_file", fresh().load_file(&pack)),
        (
            "Burnpack",
            load_whole(fresh(), BurnpackStore::from_file(&pack)),
        ),
        ("safetensors", load_whole(fresh(), store())),
    ] {
        assert_eq!(parameters(&loaded), parameters(&layer), "{way}");
        assert_same_output(&run(&loaded, &device), &expected, way);
    }
    let moved = layer.to_device(&Device::flex());
    assert_same_output(&run(&moved, &Device::flex()), &expected, "on Flex");
}

#[test]
fn layers_survive_saving_and_moving() {
    let plain = |device: &Device| batch(8, device).0;
    assert_portable(
        &MaxoutConfig::new(8, 5).with_pieces(2),
        MaxoutConfig::init,
        |layer, device| download(layer.forward(plain(device))),
    );
    assert_portable(
        &MishConfig::new(8, 10),
        MishConfig::init,
        |layer, device| download(layer.forward(plain(device))),
    );
    assert_portable(
        &HashEmbedConfig::new(50, 4).with_seed(3),
        HashEmbedConfig::init,
        |layer, device| download(layer.forward(ids(device))),
    );
    let config = WindowEncoderConfig::new(8)
        .with_depth(1)
        .with_activation(Activation::Mish);
    assert_portable(&config, WindowEncoderConfig::init, |layer, device| {
        download(layer.forward(plain(device), &batch(8, device).1))
    });
    assert_portable(
        &ExpandWindowConfig::new(1),
        |config, _| config.init(),
        |layer, device| download(layer.forward(plain(device), &batch(8, device).1)),
    );
    assert_portable(
        &SegmentPoolConfig::new(vec![Pooling::Mean]),
        SegmentPoolConfig::init,
        |layer, device| download(layer.forward(plain(device), &batch(8, device).1)),
    );
}

#[test]
fn attention_pooling_and_a_maxout_encoder_survive_saving() {
    let config = SegmentPoolConfig::new(vec![Pooling::Min]).with_attention_width(Some(8));
    assert_portable(&config, SegmentPoolConfig::init, |layer, device| {
        let (x, segments) = batch(8, device);
        download(layer.forward(x, &segments))
    });
    let config = WindowEncoderConfig::new(8).with_depth(2).with_dropout(0.25);
    assert_portable(&config, WindowEncoderConfig::init, |layer, device| {
        let (x, segments) = batch(8, device);
        download(layer.forward(x, &segments))
    });
}

#[test]
fn embedding_bags_survive_saving_in_every_mode() {
    for mode in [BagMode::Sum, BagMode::Mean, BagMode::Max] {
        let config = EmbeddingBagConfig::new(6, 4).with_mode(mode);
        assert_portable(&config, EmbeddingBagConfig::init, |layer, device| {
            let ids = Ids::from_slice(&[5, 0, 3, 3, 1, 2], 6, device).unwrap();
            download(layer.forward(&ids, 3))
        });
    }
}

#[test]
fn settings_other_than_the_defaults_survive_saving() {
    let plain = |device: &Device| batch(8, device).0;
    assert_portable(
        &ScaleBiasConfig::new(8),
        ScaleBiasConfig::init,
        |layer, device| download(layer.forward(plain(device))),
    );

    let near = Condition::Within {
        value: 1.0,
        epsilon: 0.5,
    };
    let config = PairwiseMergeConfig::new(BinaryOp::Axpy { alpha: 0.5 })
        .with_then(Some(BinaryOp::ReplaceIf(near)))
        .with_scalar(-3.0);
    assert_portable(
        &config,
        |config, _| config.init(),
        |layer, device| download(layer.forward(plain(device), plain(device))),
    );

    // JSON has no infinity, which is the padding of a max pool.
    let options = PatchOptions::new([2, 3])
        .with_same_padding()
        .with_pad_value(-INF);
    assert_portable(
        &UnfoldConfig::new(options),
        |config, _| config.init(),
        |layer, device| download(layer.forward(plain(device).reshape([1, 1, 11, 8]))),
    );
}

#[test]
fn settings_that_are_not_finite_survive_json() {
    use burn_kindling::{BinaryOp, Condition, PadOptions};

    let within = Condition::Within {
        value: NAN,
        epsilon: INF,
    };
    let settings = (
        MishConfig::new(1, 1).with_threshold(INF),
        PairwiseMergeConfig::new(BinaryOp::Close { epsilon: INF })
            .with_then(Some(BinaryOp::SetIf(Condition::Gt(-INF))))
            .with_scalar(-INF),
        BinaryOp::ReplaceIf(within),
        PadOptions::new().with_value(-INF),
    );
    let json = serde_json::to_string(&settings).unwrap();
    let read: (MishConfig, PairwiseMergeConfig, BinaryOp, PadOptions) =
        serde_json::from_str(&json).unwrap();
    assert_eq!(format!("{read:?}"), format!("{settings:?}"));
}
