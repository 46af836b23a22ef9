//! The layers as the version that added them saved them, which every later version must load whole
//! and reproduce. If this fails, mend the library, and leave the files be.

use burn::config::Config;
use burn::tensor::{DType, Device};

use super::{NODES, Network, NetworkConfig, WIDTH, graph, scrambled};
use crate::harness::*;
use crate::layers::saving::{assert_reproduces, load_saved, write_fixture};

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
    for device in devices() {
        let (network, _folder) = load_saved(config.init(&device), WEIGHTS);
        for (layer, found) in outputs(&network, &x, &device).iter().enumerate() {
            let (expected, context) = (rows(&saved[layer]), format!("layer {layer}"));
            assert_reproduces(found, &expected, &device, &context);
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
    let sample = (&x, outputs(&network, &x, &device).map(narrow));
    write_fixture("graph", &config, network, ("sample.json", &sample));
}
