//! The archive's layout and compression.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::executables::Executable;
use super::libraries;
use crate::shell;

const TOP_FOLDER: &str = "kindling-gpu";

/// The two large executables are mostly the same bytes. One thread, with a dictionary about as large
/// as either, stores the second as references to the first.
const COMPRESSOR: &str = "xz -T1 --x86 --lzma2=preset=2,dict=256MiB";

/// The archive's files, gathered in a folder.
pub struct Archive {
    staging: PathBuf,
}

impl Archive {
    /// Empties `staging` and starts an archive there that holds just the `run` script.
    pub fn stage_in(staging: &Path) -> Result<Self> {
        if staging.exists() {
            fs::remove_dir_all(staging)?;
        }
        let archive = Self {
            staging: staging.to_owned(),
        };
        shell::write_script(&archive.folder("")?.join("run"), include_str!("run.sh"))?;
        Ok(archive)
    }

    /// Records what was built, for the benchmark's result file.
    pub fn add_commit(&self, commit: &str) -> Result<()> {
        Ok(fs::write(self.folder("")?.join("commit"), commit)?)
    }

    /// Adds a test binary to those that `./run test` runs.
    pub fn add_test(&self, test: &Executable) -> Result<()> {
        self.add_executable(test, "tests")
    }

    /// Adds the multi-call binary, and a link to it for each program that it lists.
    pub fn add_programs(&self, multicall: &Executable) -> Result<()> {
        self.add_executable(multicall, "bin")?;
        let bin = self.folder("bin")?;
        for program in shell::read(shell::command(&multicall.path).arg("--list"))?.lines() {
            let link = bin.join(program);
            shell::read(shell::command("ln").args(["-s", &multicall.name]).arg(link))?;
        }
        Ok(())
    }

    /// Adds the Python and JSON files under a `folder` of the workspace, at the same paths.
    pub fn add_scripts(&self, folder: &Path) -> Result<()> {
        let entries = fs::read_dir(shell::workspace_root().join(folder))
            .with_context(|| format!("cannot list {}", folder.display()))?;
        for entry in entries {
            let entry = entry?;
            let path = entry.path();
            if path.is_dir() {
                self.add_scripts(&folder.join(entry.file_name()))?;
            } else if path.extension().is_some_and(|e| e == "py" || e == "json") {
                self.copy_into(folder, &path)?;
            }
        }
        Ok(())
    }

    /// Writes the archive and returns its size in bytes.
    pub fn compress_to(self, output: &Path) -> Result<u64> {
        if let Some(folder) = output.parent() {
            fs::create_dir_all(folder)?;
        }
        shell::run(
            shell::command("tar")
                .current_dir(&self.staging)
                .args(["--create", "--sort=name", "--owner=0", "--group=0"])
                .args(["--use-compress-program", COMPRESSOR, "--file"])
                .arg(output)
                .arg(TOP_FOLDER),
        )?;
        Ok(fs::metadata(output)?.len())
    }

    fn add_executable(&self, executable: &Executable, folder: &str) -> Result<()> {
        let destination = self.folder(folder)?.join(&executable.name);
        copy(&executable.path, &destination)?;
        libraries::needed_by(&executable.path)?
            .iter()
            .try_for_each(|library| self.copy_into("lib", library))
    }

    fn copy_into(&self, folder: impl AsRef<Path>, file: &Path) -> Result<()> {
        let name = file.file_name().context("a file to pack has no name")?;
        copy(file, &self.folder(folder)?.join(name))
    }

    /// A folder of the archive, made on first use.
    fn folder(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let folder = self.staging.join(TOP_FOLDER).join(name);
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::copy(from, to).with_context(|| format!("cannot pack {}", from.display()))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_keep_their_paths_and_leave_the_rust_behind() {
        let staging = tempfile::tempdir().unwrap();
        let archive = Archive::stage_in(staging.path()).unwrap();
        archive.add_scripts(Path::new("benches")).unwrap();
        let benches = staging.path().join("kindling-gpu/benches");
        assert!(benches.join("reporting/__init__.py").is_file());
        assert!(!benches.join("models").exists());
    }
}
