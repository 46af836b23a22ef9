//! Writing a tuned model as a folder that `transformers` loads.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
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
    config: Map<String, Value>,
    copies: Vec<(&'static str, Option<Vec<u8>>)>,
}

impl Export {
    /// Call this before training, so that a file which cannot be fetched costs no time.
    pub fn prepare(base: &ModelFolder) -> Result<Self> {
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
        Ok(Self { config, copies })
    }

    /// Writes the folder, in place of any model that was there.
    pub fn write(&self, model: &Llama, folder: &Path) -> Result<()> {
        let write = || -> Result<()> {
            fs::create_dir_all(folder)?;
            // Gone until the rest is written, so that a mix of two models never loads.
            replace(&folder.join(CONFIG_FILE), None)?;
            for (name, contents) in &self.copies {
                replace(&folder.join(name), contents.as_deref())?;
            }
            NAMES.save(model, &folder.join(WEIGHTS_FILE))?;
            storage::write_json(&folder.join(CONFIG_FILE), &self.config)
        };
        write().with_context(|| format!("cannot save the model in {}", folder.display()))
    }
}

fn replace(path: &Path, contents: Option<&[u8]>) -> Result<()> {
    if path.exists() {
        fs::remove_file(path)?;
    }
    Ok(contents.map_or(Ok(()), |contents| fs::write(path, contents))?)
}
