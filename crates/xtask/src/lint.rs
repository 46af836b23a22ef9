//! Formatting and lint checks.

use std::path::PathBuf;

use anyhow::Result;

use crate::{apt, shell};

/// Pinned, so that a new release of either cannot fail an unchanged tree.
const PYTHON_TOOLS: [&str; 2] = ["mypy==2.4.1", "ruff==0.17.5"];

/// Runs every check, the quick ones first, and stops at the first that fails.
pub fn run() -> Result<()> {
    shell::run(shell::cargo().args(["fmt", "--all", "--check"]))?;
    check_python()?;
    shell::run(
        shell::cargo()
            .args(["clippy", "--all-targets", "--features=multicall"])
            .args(["--", "-D", "warnings"]),
    )
}

fn check_python() -> Result<()> {
    let listing = shell::read(
        shell::command("git")
            .args(["ls-files", "-z", "--cached", "--others"])
            .args(["--exclude-standard", "*.py"]),
    )?;
    let scripts: Vec<&str> = listing.split_terminator('\0').collect();
    if scripts.is_empty() {
        return Ok(());
    }

    let tools = install_python_tools()?;
    let tool = |name| shell::command(tools.join(name));
    shell::run(tool("ruff").args(["format", "--check"]).args(&scripts))?;
    shell::run(tool("ruff").arg("check").args(&scripts))?;
    shell::run(tool("mypy").args(&scripts))
}

/// Returns the `bin` folder of a virtual environment that has the tools.
fn install_python_tools() -> Result<PathBuf> {
    let venv = shell::workspace_root().join("target/lint-venv");
    let bin = venv.join("bin");
    if !bin.join("pip").exists() {
        if shell::probe("python3", &["-c", "import ensurepip"]).is_none() {
            apt::install(&["python3-venv"], "ruff and mypy need Python's venv")?;
        }
        shell::run(shell::command("python3").args(["-m", "venv"]).arg(&venv))?;
    }
    shell::run(
        shell::command(bin.join("pip"))
            .args(["install", "--quiet", "--disable-pip-version-check"])
            .args(PYTHON_TOOLS),
    )?;
    Ok(bin)
}
