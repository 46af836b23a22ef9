//! Layers with parameters, built from a config and loaded with the weights that PyTorch saved.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use burn::module::Module;
use burn::store::{ModuleSnapshot, PyTorchToBurnAdapter, SafetensorsStore};
use burn_kindling::nn::*;

use crate::call::Call;

pub fn run(layer: &str, call: &mut Call) -> Result<()> {
    let device = call.device;
    match layer {
        "Maxout" => {
            let layer = import(call, |config: MaxoutConfig| config.init(device))?;
            let y = layer.forward(call.input::<2>("x")?);
            call.finish(y)
        }
        "Mish" => {
            let layer = import(call, |config: MishConfig| config.init(device))?;
            let y = layer.forward(call.input::<2>("x")?);
            call.finish(y)
        }
        "ScaleBias" => {
            let layer = import(call, |config: ScaleBiasConfig| config.init(device))?;
            let y = layer.forward(call.input::<3>("x")?);
            call.finish(y)
        }
        "SegmentPool" => {
            let layer = import(call, |config: SegmentPoolConfig| config.init(device))?;
            let y = layer.forward(call.input("x")?, &call.segments()?);
            call.finish(y)
        }
        "WindowEncoder" => {
            let layer = import(call, |config: WindowEncoderConfig| config.init(device))?;
            let y = layer.forward(call.input("x")?, &call.segments()?);
            call.finish(y)
        }
        "MinGru" => {
            let layer = import(call, |config: MinGruConfig| config.init(device))?;
            let y = layer.forward(call.input("x")?, call.optional("initial")?);
            call.finish(y)
        }
        "EmbeddingBag" => {
            let layer = import(call, |config: EmbeddingBagConfig| config.init(device))?;
            call.finish(layer.forward(&call.ids(layer.rows())?, &call.segments()?))
        }
        "HashEmbed" => {
            let layer = import(call, |config: HashEmbedConfig| config.init(device))?;
            call.keep("rows", layer.rows_of(call.ints("keys")?));
            call.finish(layer.forward(call.ints("keys")?))
        }
        _ => bail!("there is no layer `{layer}` with parameters"),
    }
}

fn import<C: burn::config::Config, M: Module>(call: &Call, init: impl Fn(C) -> M) -> Result<M> {
    let mut layer = init(call.setting("config")?);
    let path: PathBuf = call.setting("weights")?;
    let mut store = SafetensorsStore::from_file(path).with_from_adapter(PyTorchToBurnAdapter);
    let loaded = layer.load_from(&mut store)?;
    let (missing, unused) = (loaded.missing, loaded.unused);
    ensure!(
        missing.is_empty() && unused.is_empty(),
        "missing tensors: {missing:?}; unused tensors: {unused:?}"
    );
    Ok(layer)
}
