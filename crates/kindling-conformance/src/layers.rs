//! Layers with parameters, built from a config and loaded with the weights that PyTorch saved.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use burn::module::Module;
use burn::store::{ModuleSnapshot, PyTorchToBurnAdapter, SafetensorsStore};
use burn::tensor::Device;
use burn_kindling::nn::*;
use burn_kindling::{Graph, Ids, Segments};
use kindling_catalogue::AnyTensor;

use crate::parameters::Parameters;
use crate::wire::Request;

pub fn apply(
    layer: &str,
    request: &Request,
    inputs: Vec<AnyTensor>,
    parameters: &mut Parameters,
    device: &Device,
) -> Result<Vec<(&'static str, AnyTensor)>> {
    let x = || inputs.first().cloned().context("the layer needs an input");
    let segments = || -> Result<_> {
        let lengths: Vec<usize> = request.setting("lengths")?;
        Ok(Segments::from_lengths(&lengths, device)?)
    };
    // The first input has a row for each source node, and the last for each target node.
    let last = || inputs.last().cloned().context("the layer needs an input");
    let graph = || -> Result<_> {
        let ids = |end, rows: AnyTensor| -> Result<_> {
            let ids: Vec<usize> = request.setting(end)?;
            Ok(Ids::from_slice(&ids, rows.shape()[0], device)?)
        };
        Ok(Graph::from_ids(
            &ids("sources", x()?)?,
            &ids("targets", last()?)?,
        )?)
    };
    macro_rules! imported {
        ($config:ty) => {
            import(
                request,
                request.setting::<$config>("config")?.init(device),
                parameters,
            )?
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
        "GcnConv" => imported!(GcnConvConfig)
            .forward(x()?.float(), &graph()?)
            .into(),
        "GatConv" => imported!(GatConvConfig)
            .forward(x()?.float(), &graph()?)
            .into(),
        "SageConv" => imported!(SageConvConfig)
            .forward_bipartite(x()?.float(), last()?.float(), &graph()?)
            .into(),
        "MixtureOfExperts" => imported!(MixtureOfExpertsConfig)
            .forward(x()?.float())
            .into(),
        "Mamba" => imported!(MambaConfig)
            .forward(x()?.float(), &segments()?, None)
            .0
            .into(),
        "Mamba2" => imported!(Mamba2Config)
            .forward(x()?.float(), &segments()?, None)
            .0
            .into(),
        "GatedDeltaNet" => imported!(GatedDeltaNetConfig)
            .forward(x()?.float(), &segments()?, None)
            .0
            .into(),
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

fn import<M: Module>(request: &Request, mut layer: M, parameters: &mut Parameters) -> Result<M> {
    let path: PathBuf = request.setting("weights")?;
    let mut store = SafetensorsStore::from_file(path).with_from_adapter(PyTorchToBurnAdapter);
    let loaded = layer.load_from(&mut store)?;
    let (missing, unused) = (loaded.missing, loaded.unused);
    ensure!(
        missing.is_empty() && unused.is_empty(),
        "missing tensors: {missing:?}; unused tensors: {unused:?}"
    );
    parameters.add(&layer);
    Ok(layer)
}
