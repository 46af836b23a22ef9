//! The result file, of which each benchmark writes its own part.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use anyhow::{Context, Result};
use cubecl::prelude::Client;
use serde::{Deserialize, Serialize};
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Map, Value};

/// The key of the model benchmark's training steps.
pub const MODELS: &str = "models";
/// The key of the model benchmark's costs of a call. All other keys are the op benchmark's.
pub const HOST_COST: &str = "host_cost";

/// What some figures were measured on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    /// The device's name.
    pub gpu: String,
    /// The commit that was built.
    pub commit: String,
    /// What compiled the kernels.
    pub compiler: String,
}

impl Machine {
    /// This build, on the device of `client`.
    pub fn of(client: &Client) -> Self {
        Self {
            gpu: client.properties().identity.name.clone(),
            commit: commit(),
            compiler: compiler(client),
        }
    }

    /// This build, on Flex.
    pub fn host() -> Self {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        Self {
            gpu: format!("{cores}-core {} CPU", env::consts::ARCH),
            commit: commit(),
            compiler: "Flex".to_owned(),
        }
    }
}

/// The folder that holds `benches`: the archive's, which its `run` script names, or else the
/// working folder.
pub fn root() -> PathBuf {
    env::var_os("KINDLING_ARCHIVE").map_or(".".into(), PathBuf::from)
}

/// Edits the JSON object at `path`, which starts empty if there is no such file.
pub fn update(path: &Path, edit: impl FnOnce(&mut Map<String, Value>)) -> Result<()> {
    let shown = path.display();
    let mut fields = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Map::new(),
        bytes => serde_json::from_slice(&bytes.with_context(|| format!("cannot read {shown}"))?)
            .with_context(|| format!("{shown} exists, and is not a result file"))?,
    };
    edit(&mut fields);
    write(path, &fields)
}

/// Replaces the file at `path` at a stroke, so that no reader finds half of it.
pub fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    let (mut json, layout) = (Vec::new(), PrettyFormatter::with_indent(b" "));
    value.serialize(&mut Serializer::with_formatter(&mut json, layout))?;
    json.push(b'\n');
    let draft = path.with_added_extension("part");
    fs::write(&draft, json)
        .and_then(|()| fs::rename(&draft, path))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// From the file that `cargo xtask gpu-pack` leaves, or else from git.
fn commit() -> String {
    let from_git = || {
        let output = Command::new("git")
            .args(["describe", "--always", "--dirty"])
            .output();
        String::from_utf8(output.ok().filter(|output| output.status.success())?.stdout).ok()
    };
    let packed = fs::read_to_string(root().join("commit")).ok();
    let commit = packed.or_else(from_git);
    commit.map_or("unknown".to_owned(), |commit| commit.trim().to_owned())
}

fn compiler(client: &Client) -> String {
    match client.name() {
        "cuda" if cfg!(feature = "cuda-cpp") => "nvrtc".to_owned(),
        // `cargo xtask` names the version when it substitutes the system's LLVM.
        "cuda" => option_env!("KINDLING_LLVM")
            .map_or("llvm".to_owned(), |version| format!("llvm {version}")),
        runtime => runtime.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_keeps_the_other_keys() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("results.json");
        for (key, value) in [("cases", 1), (MODELS, 2), ("cases", 3)] {
            update(&path, |fields| {
                drop(fields.insert(key.into(), value.into()))
            })
            .unwrap();
        }
        let found: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        assert_eq!(found, serde_json::json!({"cases": 3, "models": 2}));
    }

    #[test]
    fn a_file_of_another_kind_is_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("notes.txt");
        fs::write(&path, "notes").unwrap();
        assert!(update(&path, Map::clear).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "notes");
    }
}
