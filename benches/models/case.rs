//! The cases, and the files through which every contestant gets the same one.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use burn::module::Module;
use burn::store::{ModuleSnapshot, SafetensorsStore};
use burn::tensor::Device;
use kindling_bench::results;
use serde_json::json;

use super::trainer::{Contestant, RECIPE};
use super::{Args, min_gru, tagger};

const SEED: u64 = 0;

#[derive(Clone, Copy)]
pub enum Case {
    Tagger(tagger::Size),
    MinGru(min_gru::Size),
}

impl Case {
    pub fn all(tiny: bool) -> Vec<Self> {
        let tagger = |words, width| Self::Tagger(tagger::Size { words, width });
        let min_gru = |shape, layers| Self::MinGru(min_gru::Size { shape, layers });
        if tiny {
            return vec![tagger(120, 16), min_gru([2, 32, 32], 2)];
        }
        vec![
            tagger(32_000, 96),
            tagger(32_000, 256),
            tagger(1_000, 96),
            tagger(1_000, 256),
            min_gru([8, 4096, 512], 4),
        ]
    }

    pub fn model(&self) -> &'static str {
        match self {
            Self::Tagger(_) => "tagger",
            Self::MinGru(_) => "min_gru",
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Tagger(size) => format!("{} words, width {}", size.words, size.width),
            Self::MinGru(min_gru::Size { shape, layers }) => {
                format!("{}x{}x{}, {layers} layers", shape[0], shape[1], shape[2])
            }
        }
    }

    pub fn label(&self) -> String {
        format!("{}/{}", self.model(), self.name())
    }

    /// Each PyTorch contestant's versions, as `benches/torch_{model}.py` names them.
    pub fn torch_versions(&self) -> [(&'static str, &'static [&'static str]); 2] {
        let (eager, compiled): (&[_], &[_]) = match self {
            Self::Tagger(_) => (&["gather", "shifted"], &["gather", "shifted"]),
            Self::MinGru(_) => (
                &["odd-even", "log-space"],
                &["odd-even", "log-space", "associative_scan"],
            ),
        };
        [("torch_eager", eager), ("torch_compile", compiled)]
    }

    /// This case's inputs, within the run's `folder`.
    pub fn inputs(&self, folder: &Path) -> Inputs {
        Inputs(folder.join(self.label()))
    }

    /// Writes the first weights, the batches and the recipe, without touching the GPU.
    pub fn write_inputs(&self, args: &Args, folder: &Path) -> Result<()> {
        let (inputs, device) = (self.inputs(folder), Device::flex());
        fs::create_dir_all(inputs.folder())?;
        device.seed(SEED);
        match self {
            Self::Tagger(size) => tagger::Data::new(args, *size)?.write(&inputs, &device)?,
            Self::MinGru(size) => min_gru::write(*size, &inputs, &device)?,
        }
        let recipe = json!({"model": self.model(), "millis": args.millis, "recipe": RECIPE});
        results::write(&inputs.folder().join("case.json"), &recipe)
    }

    /// Kindling, then each version in stock Burn, with their batches on `device`.
    pub fn contestants(
        &self,
        args: &Args,
        folder: &Path,
        device: &Device,
    ) -> Result<Vec<Contestant>> {
        let inputs = self.inputs(folder);
        match self {
            Self::Tagger(size) => tagger::Data::new(args, *size)?.contestants(&inputs, device),
            Self::MinGru(size) => Ok(min_gru::contestants(*size, &inputs, device)),
        }
    }
}

/// The folder of one case's files.
#[derive(Clone)]
pub struct Inputs(PathBuf);

impl Inputs {
    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn save(&self, weights: &impl Module, batches: &impl Module) -> Result<()> {
        let failed = || format!("cannot write in {}", self.0.display());
        let saved = weights.save_into(&mut self.store("weights"));
        saved.with_context(failed)?;
        let saved = batches.save_into(&mut self.store("batches"));
        saved.with_context(failed)
    }

    /// `model` with the first weights, all of which it must have a place for.
    pub fn with_weights<M: Module>(&self, mut model: M) -> Result<M> {
        let unused = model.load_from(&mut self.store("weights"))?.unused;
        ensure!(unused.is_empty(), "the model lacks {unused:?}");
        Ok(model)
    }

    fn store(&self, name: &str) -> SafetensorsStore {
        SafetensorsStore::from_file(self.0.join(format!("{name}.safetensors")))
    }
}
