//! Timing each case in a process of its own.
//!
//! Under Vulkan, NVIDIA's driver lowers the core clock for seconds at a time in a process that has
//! run for long. This process opens no device, and its children take turns to add to the file.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{Args, Job, report};

pub fn run(args: &Args, jobs: &[Job], out: &Path) -> Result<()> {
    if !(args.merge || args.resume) {
        report::clear(out)?;
    }
    // By the name that it was called as, which picks the program in the GPU archive.
    let program = env::args_os().next().context("this program has no name")?;
    let mut failures = Vec::new();
    for job in jobs {
        if args.resume && report::file_has(out, job)? {
            continue;
        }
        let mut child = Command::new(&program);
        child
            .args(["--only", &job.label()])
            .args(env::args_os().skip(1));
        let status = child
            .status()
            .with_context(|| format!("cannot run {}", program.display()))?;
        if !status.success() {
            failures.push(format!("{}: {status}", job.label()));
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
