//! Writing a tuned model as a folder that `transformers` loads.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use super::{Llama, NAMES};
use crate::hub::{CONFIG_FILE, ModelFolder, TOKENIZER_FILE, WEIGHTS_FILE};
use crate::storage;

/// The files that tuning does not change.
const COPIED: [&str; 5] = [
    TOKENIZER_FILE,
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "generation_config.json",
];

/// All of a model's folder but its weights.
pub struct Export {
    /// Where it is to be written.
    pub folder: PathBuf,
    config: Map<String, Value>,
    copies: Vec<(&'static str, Option<Vec<u8>>)>,
}

impl Export {
    /// Call this before training, so that a file which cannot be fetched costs no time.
    pub fn prepare(base: &ModelFolder, folder: PathBuf) -> Result<Self> {
        // A resumed run starts from the base, so a save that was killed would lose both models.
        let base_folder = base.file(CONFIG_FILE)?.with_file_name("").canonicalize()?;
        ensure!(
            folder.canonicalize().ok() != Some(base_folder),
            "the tuned model would replace the one that it starts from, in {}; choose another \
             --run-dir",
            folder.display()
        );
        let mut config: Map<String, Value> = base.json(CONFIG_FILE)?;
        // Otherwise `transformers` would round the weights to the type of the old ones.
        for name in ["dtype", "torch_dtype"] {
            if let Some(dtype) = config.get_mut(name) {
                *dtype = "float32".into();
            }
        }
        let copy = |name| {
            let contents = base.optional_file(name)?.map(fs::read).transpose();
            Ok((
                name,
                contents.with_context(|| format!("cannot read {}", base.show(name)))?,
            ))
        };
        let copies = COPIED.into_iter().map(copy).collect::<Result<_>>()?;
        Ok(Self {
            folder,
            config,
            copies,
        })
    }

    /// Writes the folder, in place of any model that was there.
    pub fn write(&self, model: &Llama) -> Result<()> {
        let folder = &self.folder;
        let write = || -> Result<()> {
            fs::create_dir_all(folder)?;
            storage::remove_files(folder, is_left_by_a_killed_save)?;
            // Gone until the rest is written, so that a mix of two models never loads.
            replace(&folder.join(CONFIG_FILE), None)?;
            for (name, contents) in &self.copies {
                replace(&folder.join(name), contents.as_deref())?;
            }
            let weights = folder.join(WEIGHTS_FILE);
            NAMES.save(model, &weights)?;
            // safetensors makes a file that only its owner can read.
            fs::set_permissions(
                weights,
                folder.join(TOKENIZER_FILE).metadata()?.permissions(),
            )?;
            storage::write_json(&folder.join(CONFIG_FILE), &self.config)
        };
        write().with_context(|| format!("cannot save the model in {}", folder.display()))
    }
}

/// safetensors has scratch files of its own, with names such as `.tmpA1b2C3`.
fn is_left_by_a_killed_save(name: &str) -> bool {
    storage::is_scratch_file(name) || name.strip_prefix(".tmp").is_some_and(|id| id.len() == 6)
}

fn replace(path: &Path, contents: Option<&[u8]>) -> Result<()> {
    if path.exists() {
        fs::remove_file(path)?;
    }
    Ok(contents.map_or(Ok(()), |contents| fs::write(path, contents))?)
}
