//! Running the tests on one runtime or several, from one build.

mod cpu;

use std::env;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;

use crate::builds::{Build, BuildOptions};
use crate::runtime::Runtime;
use crate::shell;

#[derive(Args)]
pub struct TestOptions {
    /// The first runs every test, and the others the op tests [default: cuda if there is an NVIDIA
    /// driver, else wgpu]
    #[arg(long, value_delimiter = ',')]
    runtime: Vec<Runtime>,

    #[command(flatten)]
    build: BuildOptions,

    /// Passed on to each test binary
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

/// Every runtime has its turn before a failure is reported.
pub fn run(options: &TestOptions) -> Result<()> {
    let runtimes = match &options.runtime[..] {
        [] => &[Runtime::best_present()],
        chosen => chosen,
    };
    let build = Build::having(runtimes, &options.build)?;
    let mut turns = Vec::new();
    for (turn, &runtime) in runtimes.iter().enumerate() {
        let mut cargo = command(&build, runtimes, turn);
        cargo.args(&options.args).envs(runtime.prepare()?);
        turns.push((runtime, cargo));
    }
    shell::run(&mut build.cargo(&["test", "--no-run"]))?;

    let mut failed = Vec::new();
    for (turn, (runtime, mut cargo)) in turns.into_iter().enumerate() {
        eprintln!("xtask: testing on {runtime}");
        if turn > 0 {
            eprintln!("note: only the op tests; the others ran on {}", runtimes[0]);
        }
        let start = Instant::now();
        let outcome = match runtime {
            Runtime::Cpu if turn > 0 => cpu::run(&mut cargo),
            _ => shell::run(&mut cargo),
        };
        match outcome {
            Ok(()) => eprintln!("xtask: {runtime} passed in {:.0?}", start.elapsed()),
            Err(error) => {
                eprintln!("xtask: {error:#}");
                failed.push(runtime.to_string());
            }
        }
    }
    ensure!(failed.is_empty(), "tests failed on {}", failed.join(", "));
    Ok(())
}

/// The `cargo test` for `runtimes[turn]`, ready for the test binaries' arguments.
fn command(build: &Build, runtimes: &[Runtime], turn: usize) -> Command {
    let mut cargo = build.cargo(&["test", "--no-fail-fast"]);
    if turn > 0 {
        cargo.arg("--test=ops");
    }
    if runtimes.contains(&Runtime::Flex) {
        cargo.env("KINDLING_FLEX_APART", "1");
    }
    // Its units spin at barriers, one to a core, so a second test stalls them all.
    if runtimes[turn] == Runtime::Cpu && env::var_os("RUST_TEST_THREADS").is_none() {
        cargo.env("RUST_TEST_THREADS", "1");
    }
    cargo.arg("--");
    cargo
}
