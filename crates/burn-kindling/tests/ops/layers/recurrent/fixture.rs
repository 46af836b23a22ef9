//! The mixers as the version that added each saved it. If these fail, users' saved models have
//! broken too: mend the library, and leave the files be.

use burn::config::Config;
use burn::tensor::Device;
use burn_kindling::nn::{GatedDeltaNet, Mamba, Mamba2};

use super::mixer::{Mixer, assert_same};
use crate::harness::*;
use crate::layers::saving::{load_saved, scrambled, write_fixture};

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
    for device in devices().into_iter().filter(|device| runs(M::TIER, device)) {
        let (layer, _folder) = load_saved(M::init(&config, &device), weights);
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
    let device = Device::flex();
    let layer = scrambled(M::init(&config, &device));
    let output = Vec::from_iter(layer.output(&device).data.iter().map(|&value| value as f32));
    write_fixture(name, &config, layer, ("output.json", &output));
}

#[test]
#[ignore = "makes the fixtures anew, in target/tmp"]
fn write_the_mixer_fixtures() {
    write::<3, Mamba>("mamba", Mamba::small().with_bias(true));
    write::<4, Mamba2>("mamba2", Mamba2::small());
    write::<4, GatedDeltaNet>("gated_delta_net", GatedDeltaNet::small());
}
