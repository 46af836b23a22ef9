//! Running one request, forward and backward.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use burn::tensor::Device;
use kindling_catalogue::{AnyTensor, backward};

use crate::parameters::Parameters;
use crate::wire::{Array, Request};
use crate::{layers, models, optimizer};

/// Each output by its name, and `d_NAME` for each input that got a gradient. With the setting
/// `parameter_grads`, a layer's parameters count as inputs.
pub fn run(request: &Request, device: &Device) -> Result<BTreeMap<String, Array>> {
    let upload = |(_, array): &(String, Array)| {
        let tensor = array.upload(device);
        let tracked = tensor.dtype().is_float() && !request.incoming.is_empty();
        if tracked { tensor.tracked() } else { tensor }
    };
    let inputs: Vec<_> = request.inputs.iter().map(upload).collect();
    let mut parameters = Parameters::default();
    let (names, outputs): (Vec<_>, Vec<_>) =
        apply(request, inputs.clone(), &mut parameters, device)?
            .into_iter()
            .unzip();

    let download =
        |(name, output): (&str, &AnyTensor)| (name.to_owned(), Array::download(output.clone()));
    let mut results: BTreeMap<_, _> = names.into_iter().zip(&outputs).map(download).collect();
    if !request.incoming.is_empty() {
        let incoming: Vec<_> = request
            .incoming
            .iter()
            .map(|grad| grad.upload(device))
            .collect();
        let grads = backward(&outputs, &incoming);
        let names = request.inputs.iter().map(|(name, _)| name.clone());
        let mut leaves = Vec::from_iter(names.zip(inputs));
        if request.setting::<Option<bool>>("parameter_grads")? == Some(true) {
            leaves.extend(parameters.named);
        }
        for (name, input) in leaves {
            let grad = input
                .dtype()
                .is_float()
                .then(|| input.grad(&grads))
                .flatten();
            results.extend(grad.map(|grad| (format!("d_{name}"), Array::download(grad))));
        }
    }
    Ok(results)
}

fn apply(
    request: &Request,
    inputs: Vec<AnyTensor>,
    parameters: &mut Parameters,
    device: &Device,
) -> Result<Vec<(&'static str, AnyTensor)>> {
    if let Some(layer) = request.op.strip_prefix("nn.") {
        return layers::apply(layer, request, inputs, parameters, device);
    }
    if let Some(model) = request.op.strip_prefix("model.") {
        return models::apply(model, request, device);
    }
    if request.op == "optim.FusedAdamW" {
        return Ok(vec![("y", optimizer::train(request, inputs)?)]);
    }
    let entry = kindling_catalogue::entry(&request.op);
    let entry = entry.with_context(|| format!("there is no op `{}`", request.op))?;
    let case = entry
        .case(request.settings.clone())
        .context("bad settings")?;
    let names = case.outputs.iter().map(|output| output.name);
    Ok(names.zip(case.op.function(device).apply(inputs)).collect())
}
