//! Running the tests on one runtime or several, from one build.

mod adapter;
mod cpu;
mod shards;

use std::env;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;

use self::adapter::AdapterOptions;
use crate::builds::{Build, BuildOptions};
use crate::runtime::Runtime;
use crate::shell;

const OP_TESTS: &[&str] = &["--test=ops"];

#[derive(Args)]
pub struct TestOptions {
    /// The first runs every test, and the others the op tests [default: cuda if there is an NVIDIA
    /// driver, else wgpu]
    #[arg(long, value_delimiter = ',')]
    runtime: Vec<Runtime>,

    #[command(flatten)]
    build: BuildOptions,

    #[command(flatten)]
    adapter: AdapterOptions,

    /// Passed on to each test binary
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

/// Every runtime is tested before a failure is reported.
pub fn run(options: &TestOptions) -> Result<()> {
    let runtimes = match &options.runtime[..] {
        [] => &[Runtime::best_present()],
        chosen => chosen,
    };
    let on_wgpu = options.adapter.variables(runtimes)?;
    let build = Build::having(runtimes, &options.build)?;
    let variables = runtimes.iter().map(|runtime| runtime.prepare());
    let variables = variables.collect::<Result<Vec<_>>>()?;
    shell::run(&mut build.cargo(&["test", "--no-run"]))?;

    let mut failed = Vec::new();
    for (&runtime, variables) in runtimes.iter().zip(variables) {
        eprintln!("xtask: testing on {runtime}");
        let is_first = runtime == runtimes[0];
        if !is_first {
            eprintln!("note: only the op tests; the others ran on {}", runtimes[0]);
        }
        let tests = |selection: &[&str]| {
            let mut cargo = command(&build, selection, runtime, runtimes);
            cargo.args(&options.args).envs(variables.clone());
            if runtime == Runtime::Wgpu {
                cargo.envs(on_wgpu.clone());
            }
            cargo
        };
        let mut cargo = tests(if is_first { &[] } else { OP_TESTS });
        let start = Instant::now();
        let outcome = match runtime {
            Runtime::Cpu if !is_first => cpu::run(&mut cargo),
            // A shard is picked by `--exact`, which would change the meaning of a user's filter.
            Runtime::Wgpu if options.args.is_empty() => shards::run(&cargo, &tests(OP_TESTS)),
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

/// The `cargo test` of `selection` on one of `runtimes`, ready for the test binaries' arguments.
fn command(build: &Build, selection: &[&str], runtime: Runtime, runtimes: &[Runtime]) -> Command {
    let mut cargo = build.cargo(&["test", "--no-fail-fast"]);
    cargo.args(selection);
    if runtimes.contains(&Runtime::Flex) {
        cargo.env("KINDLING_FLEX_APART", "1");
    }
    // Its units spin at barriers, one to a core, so a second test stalls them all.
    if runtime == Runtime::Cpu && env::var_os("RUST_TEST_THREADS").is_none() {
        cargo.env("RUST_TEST_THREADS", "1");
    }
    cargo.arg("--");
    cargo
}
