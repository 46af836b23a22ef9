//! The layers as the version that added them saved them, which every later version must load whole
//! and reproduce. If this fails, mend the library, and leave the files be.

use std::fs;
use std::path::Path;

use burn::config::Config;
use burn::module::Module;
use burn::store::BurnpackStore;
use burn::tensor::{DType, Device};

use super::{NODES, Network, NetworkConfig, WIDTH, assert_same_output, graph, scrambled};
use crate::harness::*;
use crate::layers::saving::load_whole;

const CONFIG: &[u8] = include_bytes!("../../../fixtures/graph/config.json");
const WEIGHTS: &[u8] = include_bytes!("../../../fixtures/graph/model.bpk");
/// The input, and then each layer's output.
const SAMPLE: &[u8] = include_bytes!("../../../fixtures/graph/sample.json");

fn rows(values: &[f32]) -> Array {
    Array::from_fn(&[NODES, WIDTH], |i| values[i].into())
}

fn outputs(network: &Network, x: &[f32], device: &Device) -> [Array; 4] {
    let x = upload(&rows(x), DType::F32, device);
    network.outputs(x, &graph(device)).map(download)
}

#[test]
fn saved_graph_layers_load_whole_and_give_their_outputs() {
    let config = NetworkConfig::load_binary(CONFIG).unwrap();
    let (x, saved): (Vec<f32>, [Vec<f32>; 4]) = serde_json::from_slice(SAMPLE).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let weights = folder.path().join("model.bpk");
    fs::write(&weights, WEIGHTS).unwrap();
    for device in devices() {
        let network = load_whole(config.init(&device), BurnpackStore::from_file(&weights));
        for (layer, found) in outputs(&network, &x, &device).iter().enumerate() {
            let (expected, context) = (rows(&saved[layer]), format!("layer {layer}"));
            if burn_kindling::is_accelerated(&device) && is_gpu() {
                assert_same_output(found, &expected, &context);
            } else {
                assert_close(found, &expected, DType::F32, &context);
            }
        }
    }
}

#[test]
#[ignore = "makes the fixture anew, in target/tmp/graph"]
fn write_the_graph_fixture() {
    let (config, device) = (NetworkConfig::small(), Device::flex());
    let network = scrambled(config.init(&device));
    let narrow = |array: Array| Vec::from_iter(array.data.iter().map(|&value| value as f32));
    let x = narrow(random(&[NODES, WIDTH], 1).map(|value| value / 4.0));
    let sample = serde_json::to_string(&(&x, outputs(&network, &x, &device).map(narrow)));

    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("graph");
    fs::create_dir_all(&folder).unwrap();
    config.save(folder.join("config.json")).unwrap();
    network.save_file(folder.join("model.bpk")).unwrap();
    fs::write(folder.join("sample.json"), sample.unwrap() + "\n").unwrap();
}
