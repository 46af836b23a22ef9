//! Whole models, loaded from the folders that `transformers` saved.

use std::path::PathBuf;

use anyhow::{Result, bail};
use burn::module::{Module, ModuleMapper, Param};
use burn::tensor::{DType, Device, Gradients, Int, Tensor};
use burn_kindling::{MatmulPrecision, matmul_precision, set_matmul_precision};
use kindling_catalogue::AnyTensor;
use kindling_support::hub::{ModelFolder, Names, Weights};
use kindling_support::pretrained::bert::{self, BertConfig};
use kindling_support::pretrained::llama::{self, LlamaConfig};
use kindling_support::training::language::{self, Continuation, HostBatch, LanguageModel};

use crate::wire::Request;

/// Runs the model in the folder `model` on the sequences `tokens`. If `gradients` names a file, the
/// gradient of each parameter is saved there, as `transformers` would save the parameter.
pub fn apply(
    model: &str,
    request: &Request,
    device: &Device,
) -> Result<Vec<(&'static str, AnyTensor)>> {
    let _exact = ExactMatmuls::begin();
    let folder = ModelFolder::open(&request.setting::<String>("model")?)?;
    let tokens: Vec<Vec<u32>> = request.setting("tokens")?;
    let gradients: Option<PathBuf> = request.setting("gradients")?;
    let device = &match gradients {
        Some(_) => device.clone(),
        None => device.clone().without_autodiff(),
    };
    let weights = Weights::open(&folder)?;
    match model {
        "Llama" => {
            let model = LlamaConfig::read(&folder)?
                .init(DType::F32, 0.0, device)?
                .load(weights)?;
            let windows = language::windows(&tokens, usize::MAX);
            let batch = HostBatch::of(&windows).upload(model.vocabulary(), device)?;
            let logits = model.logits(model.forward(&batch.tokens, &batch.segments));
            let loss = model.loss(&batch);
            let mut outputs = vec![("logits", logits.into()), ("loss", loss.clone().into())];
            if let Some(count) = request.setting::<Option<usize>>("greedy")? {
                let mut continuation = Continuation::new(&model, &tokens[0], 0.0, 0, device);
                let added = (0..count).map(|_| Ok(continuation.next_token()? as i32));
                let added: Vec<i32> = added.collect::<Result<_>>()?;
                let added = Tensor::<1, Int>::from_data(added.as_slice(), device);
                outputs.push(("greedy", added.into()));
            }
            save_gradients(model, loss, llama::NAMES, gradients)?;
            Ok(outputs)
        }
        "Bert" => {
            let model = BertConfig::read(&folder)?
                .init(DType::F32, device)?
                .load(weights)?;
            let (rows, _) = model.forward(&tokens)?;
            // Any loss will do that the last norm does not make constant.
            save_gradients(model, rows.clone().sin().mean(), bert::NAMES, gradients)?;
            Ok(vec![("rows", rows.into())])
        }
        _ => bail!("there is no model `{model}`"),
    }
}

/// Turns TF32 off, as the examples do, until it is dropped.
struct ExactMatmuls(MatmulPrecision);

impl ExactMatmuls {
    fn begin() -> Self {
        let before = matmul_precision();
        set_matmul_precision(MatmulPrecision::Exact);
        Self(before)
    }
}

impl Drop for ExactMatmuls {
    fn drop(&mut self) {
        set_matmul_precision(self.0);
    }
}

fn save_gradients(
    model: impl Module,
    loss: Tensor<1>,
    names: Names,
    path: Option<PathBuf>,
) -> Result<()> {
    struct Replace(Gradients);
    impl ModuleMapper for Replace {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            let grad = param
                .val()
                .grad(&self.0)
                .expect("every parameter has a gradient");
            Param::initialized(param.id, grad)
        }
    }
    match path {
        Some(path) => names.save(&model.map(&mut Replace(loss.backward())), &path),
        None => Ok(()),
    }
}
