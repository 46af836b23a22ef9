//! Timing each case in a process of its own.
//!
//! Under Vulkan, NVIDIA's driver lowers the core clock for seconds at a time in a process that has
//! run for long. This process opens no device, and its children take turns to add to the file.
//!
//! CubeCL caches no WGSL, so a child spends most of its time compiling. With `--workers`, several
//! rehearse their cases side by side, and none is timed until all have finished.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::{env, panic};

use anyhow::{Context, Result, ensure};
use burn::tensor::Device;
use cubecl::environment;

use super::runner::{Options, Runner};
use super::{Args, Job, report};

/// The line with which a child says that it has rehearsed.
const READY: &str = "ready";

pub fn run(args: &Args, jobs: &[Job], out: &Path) -> Result<()> {
    if !(args.merge || args.resume) {
        report::clear(out)?;
    }
    let mut labels = Vec::new();
    for job in jobs {
        if !(args.resume && report::file_has(out, job)?) {
            labels.push(job.label());
        }
    }
    let mut failures = Vec::new();
    for labels in labels.chunks(args.workers.get()) {
        let rehearses = labels.len() > 1;
        let start =
            |(place, label): (usize, &String)| Worker::start(label, rehearses.then_some(place));
        let mut workers: Vec<_> = labels
            .iter()
            .enumerate()
            .map(start)
            .collect::<Result<_>>()?;
        for worker in workers.iter_mut().filter(|_| rehearses) {
            worker.wait_until_ready()?;
        }
        for (worker, label) in workers.into_iter().zip(labels) {
            let status = worker.take_turn()?;
            if !status.success() {
                failures.push(format!("{label}: {status}"));
            }
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

/// In a child, compiles the kernels of `job` and then waits for its turn.
pub fn rehearse(device: &Device, options: Options, job: &Job) -> Result<()> {
    let mut runner = Runner::new(device.clone(), 1, options.for_rehearsal())?;
    if runner.has_room_for(job) {
        // A case that fails here fails again in its turn, which reports it.
        panic::catch_unwind(panic::AssertUnwindSafe(|| runner.run(job))).ok();
    }
    device.sync().ok();
    device.memory_cleanup();
    println!("{READY}");
    let has_turn = io::stdin().read_line(&mut String::new())? > 0;
    ensure!(has_turn, "the benchmark ended before this case's turn");
    // Burn tuned on a busy GPU. The switch makes it tune again, and keeps the compiled WGSL.
    environment::activate(environment::DEFAULT);
    Ok(())
}

struct Worker {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Worker {
    /// A worker that has a `place` among others rehearses first.
    fn start(label: &str, place: Option<usize>) -> Result<Self> {
        // By the name that it was called as, which picks the program in the GPU archive.
        let program = env::args_os().next().context("this program has no name")?;
        let mut command = Command::new(&program);
        command.args(["--only", label]);
        if let Some(place) = place {
            // Two processes cannot safely share one of CubeCL's databases.
            command.env("CUBECL_ENVIRONMENT", format!("rehearsal-{place}"));
            // At any other level, Burn's tuner first fills the GPU for seconds to measure its peaks.
            command.env("CUBECL_AUTOTUNE_LEVEL", "full");
            command.arg("--rehearse");
        }
        command.args(env::args_os().skip(1));
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.with_context(|| format!("cannot run {}", program.display()))?;
        let output = BufReader::new(child.stdout.take().context("it has an output")?);
        Ok(Self { child, output })
    }

    /// Also returns if the worker has died, which its turn then reports.
    fn wait_until_ready(&mut self) -> Result<()> {
        for line in self.output.by_ref().lines() {
            if line? == READY {
                break;
            }
        }
        Ok(())
    }

    fn take_turn(mut self) -> Result<ExitStatus> {
        if let Some(input) = &mut self.child.stdin {
            writeln!(input).ok();
        }
        io::copy(&mut self.output, &mut io::stdout())?;
        Ok(self.child.wait()?)
    }
}
