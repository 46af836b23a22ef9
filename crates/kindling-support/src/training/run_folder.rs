//! The folder that holds a run's settings and checkpoints.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use burn::store::ModuleRecord;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Recipe;
use crate::batch::{Sample, Token};
use crate::{features, format_version};

/// Raise this with any change to the settings' keys or to what a checkpoint holds.
const FORMAT_VERSION: u32 = 1;

const SETTINGS_FILE: &str = "run.json";
/// Tells our settings file, of any version, from another program's of the same name.
const RUN_KEY: &str = "kindling_run";
const CHECKPOINT_FOLDER: &str = "checkpoint";
const CHECKPOINT_PARTS: [&str; 3] = ["model", "optim", "scheduler"];

/// The folders that burn-train makes: its checkpoints, and each split's metrics.
const OUTPUT_FOLDERS: [&str; 3] = [CHECKPOINT_FOLDER, "train", "valid"];

/// Everything that a checkpoint depends on, by its name in snake case.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    format_version: u32,
    kindling_run: BTreeMap<String, Value>,
}

impl Settings {
    pub fn new(
        recipe: &Recipe,
        model: &impl Serialize,
        train: &[Sample<impl Token>],
    ) -> Result<Self> {
        let mut values: BTreeMap<String, Value> = serde_json::from_value(json!(recipe))?;
        values.extend(serde_json::from_value::<BTreeMap<_, _>>(json!(model))?);
        values.insert("training_data_checksum".into(), checksum(train).into());
        Ok(Self {
            format_version: FORMAT_VERSION,
            kindling_run: values,
        })
    }
}

fn checksum(samples: &[Sample<impl Token>]) -> u32 {
    let numbers = samples.iter().flat_map(|sample| {
        let classes = sample.classes.iter().map(|&class| class as u32);
        let ids = sample.tokens.iter().flat_map(AsRef::as_ref);
        ids.copied().chain(classes)
    });
    features::hash(numbers.flat_map(u32::to_le_bytes))
}

/// The folder named by `--run-dir`.
pub struct RunFolder<'a> {
    path: &'a Path,
}

impl<'a> RunFolder<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self { path }
    }

    /// Makes the folder, or clears an earlier run out of it. Any other folder must be empty,
    /// since `train` and `valid` are names that a user's own data may well have.
    pub fn start_afresh(&self, settings: &Settings) -> Result<()> {
        let shown = self.path.display();
        fs::create_dir_all(self.path).with_context(|| format!("cannot create {shown}"))?;
        ensure!(
            self.saved_settings().is_ok() || fs::read_dir(self.path)?.next().is_none(),
            "{shown} is neither empty nor an earlier run's folder; choose another --run-dir"
        );
        for folder in OUTPUT_FOLDERS.map(|name| self.path.join(name)) {
            if folder.exists() {
                fs::remove_dir_all(folder).with_context(|| format!("cannot clear {shown}"))?;
            }
        }
        let json = serde_json::to_string_pretty(settings)?;
        fs::write(self.path.join(SETTINGS_FILE), json)
            .with_context(|| format!("cannot write in {shown}"))
    }

    /// Checks that the folder's run is this one, and returns how many epochs it has finished.
    pub fn resume(&self, settings: &Settings) -> Result<usize> {
        let shown = self.path.display();
        let saved = self
            .saved_settings()
            .with_context(|| format!("{shown} holds no run to resume"))?;
        format_version::check(&saved, FORMAT_VERSION)
            .with_context(|| format!("cannot resume the run in {shown}"))?;
        // Parsed back like the saved ones, as serde_json may read a float one bit off.
        let settings: Settings = serde_json::from_str(&serde_json::to_string(settings)?)?;
        for (name, now) in &settings.kindling_run {
            let then = &saved[RUN_KEY][name];
            let name = name.replace('_', " ");
            ensure!(
                then == now,
                "cannot resume the run in {shown}: its {name} was {then}, and is now {now}"
            );
        }
        Ok(self.last_checkpoint().unwrap_or(0))
    }

    /// The last epoch of which every part was saved. Burn writes each part atomically.
    pub fn last_checkpoint(&self) -> Option<usize> {
        let folder = self.path.join(CHECKPOINT_FOLDER);
        let is_complete = |&epoch: &usize| self.parts_of(epoch).iter().all(|part| part.exists());
        fs::read_dir(folder)
            .ok()?
            .filter_map(|entry| {
                let name = entry.ok()?.file_name().into_string().ok()?;
                name.strip_suffix(".bpk")?.rsplit_once('-')?.1.parse().ok()
            })
            .filter(is_complete)
            .max()
    }

    /// Refuses a checkpoint with a damaged part, on which burn-train would panic.
    pub fn check_checkpoint(&self, epoch: usize) -> Result<()> {
        for part in self.parts_of(epoch) {
            // The parts share one file format, so any reads as a module's.
            ModuleRecord::load(&part).with_context(|| {
                let shown = part.display();
                format!("cannot load {shown}; remove it to resume from an earlier epoch")
            })?;
        }
        Ok(())
    }

    fn parts_of(&self, epoch: usize) -> [PathBuf; 3] {
        let folder = self.path.join(CHECKPOINT_FOLDER);
        CHECKPOINT_PARTS.map(|part| folder.join(format!("{part}-{epoch}.bpk")))
    }

    fn saved_settings(&self) -> Result<Value> {
        let json = fs::read_to_string(self.path.join(SETTINGS_FILE))?;
        let saved: Value = serde_json::from_str(&json)?;
        ensure!(
            saved[RUN_KEY].is_object(),
            "its {SETTINGS_FILE} is another program's"
        );
        Ok(saved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(epochs: usize) -> Settings {
        Settings {
            format_version: FORMAT_VERSION,
            kindling_run: [("epochs".to_owned(), epochs.into())].into(),
        }
    }

    fn save_checkpoint(folder: &Path, epoch: usize, parts: &[&str]) {
        let folder = folder.join(CHECKPOINT_FOLDER);
        fs::create_dir_all(&folder).unwrap();
        for part in parts {
            fs::write(folder.join(format!("{part}-{epoch}.bpk")), "").unwrap();
        }
    }

    #[test]
    fn resumes_from_the_last_whole_checkpoint_of_the_latest_run() {
        let dir = tempfile::tempdir().unwrap();
        let folder = RunFolder::new(dir.path());
        folder.start_afresh(&settings(20)).unwrap();
        save_checkpoint(dir.path(), 9, &CHECKPOINT_PARTS);
        save_checkpoint(dir.path(), 10, &CHECKPOINT_PARTS);
        save_checkpoint(dir.path(), 11, &["model", "scheduler"]);
        assert_eq!(folder.resume(&settings(20)).unwrap(), 10);

        folder.start_afresh(&settings(20)).unwrap();
        assert_eq!(folder.resume(&settings(20)).unwrap(), 0);
    }

    #[test]
    fn resuming_with_other_settings_names_the_difference() {
        let dir = tempfile::tempdir().unwrap();
        let folder = RunFolder::new(dir.path());
        folder.start_afresh(&settings(20)).unwrap();
        let error = folder.resume(&settings(30)).unwrap_err().to_string();
        assert!(
            error.ends_with("its epochs was 20, and is now 30"),
            "{error}"
        );
    }

    #[test]
    fn a_run_of_another_version_can_be_replaced_but_not_resumed() {
        let dir = tempfile::tempdir().unwrap();
        let folder = RunFolder::new(dir.path());
        let newer = Settings {
            format_version: FORMAT_VERSION + 1,
            ..settings(20)
        };
        folder.start_afresh(&newer).unwrap();
        let error = format!("{:#}", folder.resume(&settings(20)).unwrap_err());
        assert!(error.contains("its format version is 2"), "{error}");
        folder.start_afresh(&settings(20)).unwrap();
    }

    #[test]
    fn the_saved_keys_are_those_of_version_1() {
        let recipe = Recipe {
            epochs: 2,
            batch_size: 8,
            learning_rate: 0.5,
            dropout: 0.25,
            seed: 7,
        };
        let train: [Sample; 0] = [];
        let settings = Settings::new(&recipe, &json!({"table_rows": 4}), &train).unwrap();
        let expected = json!({
            "format_version": 1,
            "kindling_run": {
                "epochs": 2,
                "batch_size": 8,
                "learning_rate": 0.5,
                "dropout": 0.25,
                "seed": 7,
                "table_rows": 4,
                "training_data_checksum": checksum(&train),
            },
        });
        assert_eq!(json!(settings), expected);
    }

    #[test]
    fn leaves_a_folder_of_other_files_alone() {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("train")).unwrap();
        fs::write(dir.path().join(SETTINGS_FILE), r#"{"format_version": 1}"#).unwrap();
        let folder = RunFolder::new(dir.path());
        assert!(folder.start_afresh(&settings(1)).is_err());
        assert!(dir.path().join("train").exists());
    }
}
