//! The mixers as the version that added each saved it. If these fail, users' saved models have
//! broken too: mend the library, and leave the files be.

use std::fs;
use std::path::Path;

use burn::config::Config;
use burn::store::BurnpackStore;
use burn::tensor::Device;
use burn_kindling::nn::{GatedDeltaNet, Mamba, Mamba2};

use super::mixer::{Mixer, assert_same};
use crate::harness::*;
use crate::layers::saving::{load_whole, scrambled};

macro_rules! fixture {
    ($name:literal) => {
        [
            include_bytes!(concat!("../../../fixtures/", $name, "/config.json")),
            include_bytes!(concat!("../../../fixtures/", $name, "/model.bpk")),
            include_bytes!(concat!("../../../fixtures/", $name, "/output.json")),
        ]
    };
}

#[track_caller]
fn check<const D: usize, M: Mixer<D>>([config, weights, output]: [&[u8]; 3]) {
    let config = M::Config::load_binary(config).unwrap();
    let output: Vec<f64> = serde_json::from_slice(output).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.bpk");
    fs::write(&path, weights).unwrap();
    for device in devices().into_iter().filter(|device| runs(M::TIER, device)) {
        let layer = load_whole(M::init(&config, &device), BurnpackStore::from_file(&path));
        let expected = Array::new(&[11, 8], &*output);
        assert_same(&layer.output(&device), &expected, "the output");
    }
}

#[test]
fn saved_mixers_load_whole_and_give_their_outputs() {
    check::<3, Mamba>(fixture!("mamba"));
    check::<4, Mamba2>(fixture!("mamba2"));
    check::<4, GatedDeltaNet>(fixture!("gated_delta_net"));
}

fn write<const D: usize, M: Mixer<D>>(name: &str, config: M::Config) {
    let (device, folder) = (
        Device::flex(),
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(name),
    );
    let layer = scrambled(M::init(&config, &device));
    let output = Vec::from_iter(layer.output(&device).data.iter().map(|&value| value as f32));
    let output = serde_json::to_string(&output).unwrap() + "\n";
    fs::create_dir_all(&folder).unwrap();
    config.save(folder.join("config.json")).unwrap();
    fs::write(folder.join("output.json"), output).unwrap();
    layer.save_file(folder.join("model.bpk")).unwrap();
}

#[test]
#[ignore = "makes the fixtures anew, in target/tmp"]
fn write_the_mixer_fixtures() {
    write::<3, Mamba>("mamba", Mamba::small().with_bias(true));
    write::<4, Mamba2>("mamba2", Mamba2::small());
    write::<4, GatedDeltaNet>("gated_delta_net", GatedDeltaNet::small());
}
