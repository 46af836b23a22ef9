//! Layers with parameters, built from a config and loaded with the weights that PyTorch saved.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use burn::module::Module;
use burn::store::{ModuleSnapshot, PyTorchToBurnAdapter, SafetensorsStore};
use burn::tensor::Device;
use burn_kindling::nn::*;
use burn_kindling::{Ids, Segments};
use kindling_catalogue::AnyTensor;

use crate::wire::Request;

pub fn apply(
    layer: &str,
    request: &Request,
    inputs: Vec<AnyTensor>,
    device: &Device,
) -> Result<Vec<(&'static str, AnyTensor)>> {
    let x = || inputs.first().cloned().context("the layer needs an input");
    let segments = || -> Result<_> {
        let lengths: Vec<usize> = request.setting("lengths")?;
        Ok(Segments::from_lengths(&lengths, device)?)
    };
    macro_rules! imported {
        ($config:ty) => {
            import(request, request.setting::<$config>("config")?.init(device))?
        };
    }
    let y = match layer {
        "Maxout" => imported!(MaxoutConfig).forward(x()?.float::<2>()).into(),
        "Mish" => imported!(MishConfig).forward(x()?.float::<2>()).into(),
        "ScaleBias" => imported!(ScaleBiasConfig).forward(x()?.float::<3>()).into(),
        "SegmentPool" => imported!(SegmentPoolConfig)
            .forward(x()?.float(), &segments()?)
            .into(),
        "WindowEncoder" => imported!(WindowEncoderConfig)
            .forward(x()?.float(), &segments()?)
            .into(),
        "MinGru" => {
            let initial = inputs.get(1).cloned().map(AnyTensor::float);
            imported!(MinGruConfig)
                .forward(x()?.float(), initial)
                .into()
        }
        "EmbeddingBag" => {
            let (layer, ids) = (
                imported!(EmbeddingBagConfig),
                request.setting::<Vec<usize>>("ids")?,
            );
            layer
                .forward(&Ids::from_slice(&ids, layer.rows(), device)?, &segments()?)
                .into()
        }
        "HashEmbed" => {
            let layer = imported!(HashEmbedConfig);
            let (y, rows) = (layer.forward(x()?.typed()), layer.rows_of(x()?.typed()));
            return Ok(vec![("y", y.into()), ("rows", rows.into())]);
        }
        _ => bail!("there is no layer `{layer}` with parameters"),
    };
    Ok(vec![("y", y)])
}

fn import<M: Module>(request: &Request, mut layer: M) -> Result<M> {
    let path: PathBuf = request.setting("weights")?;
    let mut store = SafetensorsStore::from_file(path).with_from_adapter(PyTorchToBurnAdapter);
    let loaded = layer.load_from(&mut store)?;
    let (missing, unused) = (loaded.missing, loaded.unused);
    ensure!(
        missing.is_empty() && unused.is_empty(),
        "missing tensors: {missing:?}; unused tensors: {unused:?}"
    );
    Ok(layer)
}
