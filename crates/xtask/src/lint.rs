//! Formatting and lint checks.

use anyhow::Result;
use clap::Args;

use crate::builds::{Build, BuildOptions};
use crate::runtime::Runtime;
use crate::{shell, venv};

/// Pinned, so that a new release of either cannot fail an unchanged tree.
const PYTHON_TOOLS: [&str; 2] = ["mypy==2.4.1", "ruff==0.17.5"];

#[derive(Args)]
pub struct LintOptions {
    /// Clippy checks the build that has these runtimes
    #[arg(long, value_delimiter = ',', default_value = "wgpu")]
    runtime: Vec<Runtime>,

    #[command(flatten)]
    build: BuildOptions,
}

/// Runs every check, the quick ones first, and stops at the first that fails.
pub fn run(options: &LintOptions) -> Result<()> {
    shell::run(shell::cargo().args(["fmt", "--all", "--check"]))?;
    check_python()?;
    shell::run(
        Build::having(&options.runtime, &options.build)?
            .cargo(&["clippy", "--all-targets", "--features=multicall"])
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

    let tools = venv::with_packages("lint", &PYTHON_TOOLS)?;
    let tool = |name| shell::command(tools.join(name));
    shell::run(tool("ruff").args(["format", "--check"]).args(&scripts))?;
    shell::run(tool("ruff").arg("check").args(&scripts))?;
    shell::run(tool("mypy").args(&scripts))
}
