//! How long a new process takes to finish its first step, without a kernel cache and with one.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use kindling_bench::models::job::Job;
use kindling_bench::models::record::FirstStep;
use kindling_support::device;

use super::args::Args;
use super::case::Case;
use super::recipe::RECIPE;
use super::trainer::step_time;

/// Where the drivers keep what they have compiled: CUDA's, NVIDIA's for Vulkan, and Mesa's.
const DRIVER_CACHES: [&str; 3] = [
    "CUDA_CACHE_PATH",
    "__GL_SHADER_DISK_CACHE_PATH",
    "MESA_SHADER_CACHE_DIR",
];

/// Runs `command`, which is to call [`take`], twice over caches that start empty.
pub fn time(command: impl Fn() -> Result<Command>, job: &Job, folder: &Path) -> Result<FirstStep> {
    let cache = cache_of(job, folder);
    std::fs::create_dir_all(&cache)?;
    let seconds = || -> Result<f64> {
        let mut command = command()?;
        command.envs(DRIVER_CACHES.map(|variable| (variable, &cache)));
        let started = Instant::now();
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        // Leaving the GPU takes time too, so the child says when its step is over.
        BufReader::new(child.stdout.take().context("it has an output")?)
            .read_line(&mut String::new())?;
        let (elapsed, status) = (started.elapsed(), child.wait()?);
        ensure!(
            status.success(),
            "{}: the first step ended with {status}",
            job.title()
        );
        Ok((elapsed.as_secs_f64() * 100.0).ceil() / 100.0)
    };
    Ok(FirstStep {
        cold: seconds()?,
        cached: seconds()?,
    })
}

/// Takes one step of the job's first version, under Burn's default settings, and prints a line.
pub fn take(args: &Args, job: &Job, folder: &Path) -> Result<()> {
    device::cache_kernels(Some(&cache_of(job, folder)));
    let device = device::select(args.device)?;
    let case = Case::of(job, args).context("the job names no case")?;
    let versions = case.versions(job.contestant, args, folder, &device)?;
    step_time(&mut *versions[0].start(RECIPE.dropout, 0)?, 1, &device)?;
    println!();
    Ok(())
}

fn cache_of(job: &Job, folder: &Path) -> PathBuf {
    folder.join(&job.label).join("kernels")
}
