//! Python virtual environments under `target/`.

use std::path::PathBuf;

use anyhow::Result;

use crate::{apt, shell};

/// Returns the `bin` folder of `target/NAME-venv`, with `packages` installed in it.
pub fn with_packages(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let venv = shell::workspace_root().join(format!("target/{name}-venv"));
    let bin = venv.join("bin");
    if !bin.join("pip").exists() {
        if shell::probe("python3", &["-c", "import ensurepip"]).is_none() {
            apt::install(&["python3-venv"], &format!("{name} needs Python's venv"))?;
        }
        shell::run(shell::command("python3").args(["-m", "venv"]).arg(&venv))?;
    }
    shell::run(
        shell::command(bin.join("pip"))
            .args(["install", "--quiet", "--disable-pip-version-check"])
            .args(packages),
    )?;
    Ok(bin)
}
