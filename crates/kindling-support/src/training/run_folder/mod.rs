//! The folder that holds a run's settings and checkpoints.
//!
//! `run.json` lists each whole checkpoint with the checksums of its files. It is replaced in one
//! step, after the last of those files is written and before an older one is removed. So a save
//! that is killed leaves only files that are not listed, and a listed file that is missing or
//! different has been damaged since.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checkpoints::{self, Checkpoints, Checksums, PARTS};
use super::settings::Settings;
use crate::storage::{self, is_scratch_file, names_in};

/// Raise this with any change to the manifest or to what a checkpoint holds, and keep reading the
/// earlier versions. Version 1 lists no checkpoints, and version 2 has no precision or loss scale.
const FORMAT_VERSION: u32 = 3;

const MANIFEST_FILE: &str = "run.json";
/// Tells our manifest, of any version, from another program's file of the same name.
const RUN_KEY: &str = "kindling_run";
const CHECKPOINT_FOLDER: &str = "checkpoint";
/// The folders of the checkpoints and of each split's metrics.
const OUTPUT_FOLDERS: [&str; 3] = [CHECKPOINT_FOLDER, "train", "valid"];

/// The older one is there to go back to if the newer is damaged.
const CHECKPOINTS_KEPT: usize = 2;

/// What `run.json` holds.
#[derive(Debug, Serialize, Deserialize)]
struct Manifest {
    format_version: u32,
    #[serde(rename = "kindling_run")]
    settings: Settings,
    /// The whole checkpoints, by epoch.
    #[serde(default)]
    checkpoints: BTreeMap<usize, Checksums>,
}

impl Manifest {
    fn new(settings: Settings, checkpoints: BTreeMap<usize, Checksums>) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            settings,
            checkpoints,
        }
    }

    fn read(folder: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            let json = read_manifest_json(folder)?;
            storage::format_version(&json, FORMAT_VERSION)?;
            let mut manifest: Self = serde_json::from_value(json)?;
            manifest.settings.upgrade();
            Ok(manifest)
        };
        read().with_context(|| format!("cannot load {}", folder.join(MANIFEST_FILE).display()))
    }
}

/// The folder named by `--run-dir`, ready for a run to save its checkpoints in.
pub struct RunFolder {
    path: PathBuf,
    pub checkpoints: Checkpoints,
    /// burn-train saves each part of a checkpoint on a thread of its own.
    state: Mutex<State>,
    /// Keeps other runs out until this one ends or is killed.
    _lock: Option<File>,
}

struct State {
    manifest: Manifest,
    /// The checkpoints of which only some parts are saved so far.
    partial: BTreeMap<usize, Checksums>,
}

impl RunFolder {
    /// Takes the folder for one run, which is new unless it `resumes`.
    pub fn claim(path: &Path, resumes: bool, settings: Settings) -> Result<Self> {
        let shown = path.display();
        if !resumes {
            fs::create_dir_all(path).with_context(|| format!("cannot create {shown}"))?;
        }
        // Where a folder cannot be locked, as on Windows, the run goes ahead.
        let _lock = File::open(path).ok();
        if let Some(Err(TryLockError::WouldBlock)) = _lock.as_ref().map(File::try_lock) {
            bail!("another run is using {shown}; wait for it, or choose another --run-dir");
        }
        let folder = match resumes {
            true => Self::resume(path, settings)?,
            false => Self::start_afresh(path, settings)?,
        };
        Ok(Self { _lock, ..folder })
    }

    /// Clears an earlier run out of the folder. Any other folder must be empty, since `train` and
    /// `valid` are names that a user's own data may well have.
    fn start_afresh(path: &Path, settings: Settings) -> Result<Self> {
        let shown = path.display();
        ensure!(
            names_in(path)?.iter().all(|name| is_scratch_file(name)) || holds_a_run(path)?,
            "{shown} is neither empty nor an earlier run's folder; choose another --run-dir"
        );
        // Written first, so that a manifest never lists a checkpoint that has been cleared.
        let manifest = Manifest::new(settings, BTreeMap::new());
        storage::write_json(&path.join(MANIFEST_FILE), &manifest)?;
        for folder in OUTPUT_FOLDERS.map(|name| path.join(name)) {
            if folder.exists() {
                fs::remove_dir_all(folder).with_context(|| format!("cannot clear {shown}"))?;
            }
        }
        Self::open(path, manifest)
    }

    /// Checks that the folder's run is this one, and that its last checkpoint is sound. Nothing in
    /// a folder that is refused is changed.
    fn resume(path: &Path, settings: Settings) -> Result<Self> {
        let shown = path.display();
        let has_manifest = path.join(MANIFEST_FILE).exists();
        ensure!(has_manifest, "{shown} holds no run to resume");
        let manifest = verified_manifest(path, &settings);
        let manifest = manifest.with_context(|| format!("cannot resume the run in {shown}"))?;
        Self::open(path, manifest)
    }

    /// The settings of the run in a folder, if it holds one that can be read.
    pub fn saved_settings(path: &Path) -> Option<Settings> {
        Some(Manifest::read(path).ok()?.settings)
    }

    /// The last epoch that has a whole checkpoint, or 0.
    pub fn epochs_done(&self) -> usize {
        let state = self.state.lock().expect("no save has panicked");
        let last = state.manifest.checkpoints.last_key_value();
        last.map_or(0, |(&epoch, _)| epoch)
    }

    /// Takes note of a part that has been saved. With the last one, the checkpoint is listed.
    pub fn list_saved(&self, part: &str, epoch: usize) -> Result<()> {
        let checksum = storage::checksum(&self.checkpoints.path(part, epoch))?;
        let mut state = self.state.lock().expect("no save has panicked");
        let State { manifest, partial } = &mut *state;
        let mut checksums = partial.remove(&epoch).unwrap_or_default();
        checksums.insert(part.to_owned(), checksum);
        if checksums.len() < PARTS.len() {
            partial.insert(epoch, checksums);
            return Ok(());
        }

        let oldest_kept = (epoch + 1).saturating_sub(CHECKPOINTS_KEPT);
        manifest.checkpoints.insert(epoch, checksums);
        manifest.checkpoints.retain(|&kept, _| kept >= oldest_kept);
        storage::write_json(&self.path.join(MANIFEST_FILE), manifest)?;
        self.checkpoints.remove_before(oldest_kept)
    }

    fn open(path: &Path, manifest: Manifest) -> Result<Self> {
        let checkpoints = checkpoints_in(path);
        let tidy = || -> Result<()> {
            fs::create_dir_all(&checkpoints.folder)?;
            storage::remove_files(&checkpoints.folder, is_scratch_file)?;
            storage::remove_files(path, is_scratch_file)
        };
        tidy().with_context(|| format!("cannot write in {}", path.display()))?;
        let partial = BTreeMap::new();
        Ok(Self {
            path: path.to_owned(),
            checkpoints,
            state: Mutex::new(State { manifest, partial }),
            _lock: None,
        })
    }
}

fn checkpoints_in(path: &Path) -> Checkpoints {
    let folder = path.join(CHECKPOINT_FOLDER);
    Checkpoints { folder }
}

/// The folder's manifest in the current version, ending with the checkpoint to resume from.
fn verified_manifest(path: &Path, settings: &Settings) -> Result<Manifest> {
    let mut saved = Manifest::read(path)?;
    settings.ensure_same_as(&saved.settings)?;
    let checkpoints = checkpoints_in(path);
    if saved.format_version == 1 {
        let newest = checkpoints.newest_unlisted()?;
        return Ok(Manifest::new(saved.settings, newest.into_iter().collect()));
    }
    let epoch = checkpoints.newest_listed(&saved.checkpoints)?.unwrap_or(0);
    // An epoch that the user removed is saved again, and must not be listed until that is done.
    if !saved.checkpoints.split_off(&(epoch + 1)).is_empty() {
        storage::write_json(&path.join(MANIFEST_FILE), &saved)?;
    }
    Ok(Manifest::new(saved.settings, saved.checkpoints))
}

fn read_manifest_json(folder: &Path) -> Result<Value> {
    let json: Value = serde_json::from_slice(&fs::read(folder.join(MANIFEST_FILE))?)?;
    ensure!(json[RUN_KEY].is_object(), "it is another program's");
    Ok(json)
}

/// Whether the folder is an earlier run's, of any version. A manifest that is empty or cut short
/// does not show that, so then the folders that would be cleared must hold only a run's output.
fn holds_a_run(path: &Path) -> Result<bool> {
    if read_manifest_json(path).is_ok() {
        return Ok(true);
    }
    if !fs::read(path.join(MANIFEST_FILE)).is_ok_and(|bytes| is_cut_short(&bytes)) {
        return Ok(false);
    }
    let is_output = |name: &String| {
        let metrics_epoch = name.strip_prefix("epoch-").map(str::parse::<usize>);
        matches!(metrics_epoch, Some(Ok(_)))
            || checkpoints::epoch_of(name).is_some()
            || is_scratch_file(name)
    };
    for folder in OUTPUT_FOLDERS.map(|name| path.join(name)) {
        if folder.exists() && !(folder.is_dir() && names_in(&folder)?.iter().all(is_output)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether this JSON ends too soon, or in the zeros that a crash can leave.
fn is_cut_short(json: &[u8]) -> bool {
    let written = json.split(|&byte| byte == 0).next().unwrap_or_default();
    serde_json::from_slice::<Value>(written).is_err_and(|error| error.is_eof())
}
