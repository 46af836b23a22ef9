//! A model's files as Hugging Face lays them out: `config.json`, safetensors and `tokenizer.json`.

mod tokenizer;
mod weights;

use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hf_hub::{HFClientSync, HFError, HFRepositorySync, RepoTypeModel, split_id};
use serde::de::DeserializeOwned;

pub use self::tokenizer::{TOKENIZER_FILE, Tokenizer};
pub use self::weights::{Names, WEIGHTS_FILE, Weights};

/// The file that describes a model.
pub const CONFIG_FILE: &str = "config.json";

/// A folder on this machine, or a repository on the Hub whose files are fetched as they are needed.
pub struct ModelFolder {
    name: String,
    repository: Option<HFRepositorySync<RepoTypeModel>>,
}

impl ModelFolder {
    /// Opens the folder of this name, or else the Hub's repository if the name has that form.
    pub fn open(name: &str) -> Result<Self> {
        let repository = if Path::new(name).is_dir() {
            None
        } else {
            ensure!(
                is_repository(name),
                "{name} is not a folder; give one that holds {CONFIG_FILE}, or a model on the Hub as OWNER/NAME"
            );
            let (owner, model) = split_id(name);
            Some(HFClientSync::new()?.model(owner, model))
        };
        let name = name.trim_end_matches('/').to_owned();
        Ok(Self { name, repository })
    }

    /// A file's name for use in messages.
    pub fn show(&self, file: &str) -> String {
        format!("{}/{file}", self.name)
    }

    /// The path of a file that the model must have.
    pub fn file(&self, file: &str) -> Result<PathBuf> {
        let path = self.optional_file(file)?;
        path.with_context(|| format!("{} does not exist", self.show(file)))
    }

    /// The path of a file, if the model has it.
    pub fn optional_file(&self, file: &str) -> Result<Option<PathBuf>> {
        // Some names come from the model's own files.
        let is_name = |part| matches!(part, Component::Normal(_));
        ensure!(
            Path::new(file).components().all(is_name),
            "{} names the file {file:?}, which is outside it",
            self.name
        );
        let Some(repository) = &self.repository else {
            // A broken link, as in a copy of the Hub's cache, must not pass for an absent file.
            let path = PathBuf::from(self.show(file));
            return Ok(path.symlink_metadata().is_ok().then_some(path));
        };
        match repository.download_file().filename(file).send() {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. }) => Ok(None),
            Err(error) => Err(error).with_context(|| {
                format!(
                    "{0} is not a folder here, and the Hub did not give its {file}; check the \
                     name, or run `hf download {0}` and give --model the folder that it prints",
                    self.name
                )
            }),
        }
    }

    /// The contents of a JSON file that the model must have.
    pub fn json<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        self.parse(file, &self.file(file)?)
    }

    /// The contents of a JSON file, or the default if the model lacks it.
    pub fn json_or_default<T: DeserializeOwned + Default>(&self, file: &str) -> Result<T> {
        match self.optional_file(file)? {
            Some(path) => self.parse(file, &path),
            None => Ok(T::default()),
        }
    }

    fn parse<T: DeserializeOwned>(&self, file: &str, path: &Path) -> Result<T> {
        let parse = || -> Result<T> {
            Ok(serde_json::from_str(
                &encoding_rs::UTF_8.decode(&fs::read(path)?).0,
            )?)
        };
        parse().with_context(|| format!("cannot read {}", self.show(file)))
    }
}

/// A name that starts with a folder of this machine, as `runs/lama` may, is a mistyped path.
fn is_repository(name: &str) -> bool {
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.split_once('/').is_some_and(|(owner, model)| {
        is_word(owner) && is_word(model) && !Path::new(owner).exists()
    })
}
