//! The files through which every contestant gets the same weights and batches.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use burn::module::Module;
use burn::store::{ModuleSnapshot, SafetensorsStore};

/// The folder of one case's files.
#[derive(Clone)]
pub struct Inputs(pub PathBuf);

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
