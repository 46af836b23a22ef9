//! `cargo xtask`: sets up the machine, then runs, tests, lints or packs the workspace.

mod apt;
mod builds;
mod lint;
mod pack;
mod runtime;
mod shell;
mod system_llvm;
mod vulkan;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser};

use crate::builds::{Build, BuildOptions};
use crate::pack::PackOptions;
use crate::runtime::Runtime;

/// Sets up the machine, then runs, tests, lints or packs the workspace.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Train the digits example through the kernels
    Demo(RunOptions),
    /// Run every test, doctests included, through the kernels
    Test(RunOptions),
    /// Check formatting and lints, for Rust and Python
    Lint,
    /// Pack the tests, examples and benchmark for a GPU machine with no Rust and no network
    GpuPack(PackOptions),
}

#[derive(Args)]
struct RunOptions {
    /// Where the kernels run [default: cuda if there is an NVIDIA driver, else wgpu]
    #[arg(long)]
    runtime: Option<Runtime>,

    #[command(flatten)]
    build: BuildOptions,

    /// Passed on to the example or to each test binary
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

impl RunOptions {
    /// Readies the runtime, then runs a cargo command whose programs use it.
    fn cargo(&self, command: &[&str]) -> Result<()> {
        let runtime = self.runtime.unwrap_or_else(Runtime::best_present);
        eprintln!("xtask: using the {runtime} runtime");
        let build = match runtime {
            Runtime::Wgpu => {
                vulkan::ensure_adapter()?;
                Build::portable(&self.build)
            }
            Runtime::Cuda | Runtime::Cpu => Build::with_llvm(&self.build)?,
        };
        shell::run(
            build
                .cargo(command)
                .arg("--")
                .args(&self.args)
                .env("BURN_DEVICE", runtime.to_string()),
        )
    }
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo(options) => options.cargo(&["run", "--example", "digits"]),
        Task::Test(options) => options.cargo(&["test", "--no-fail-fast"]),
        Task::Lint => lint::run(),
        Task::GpuPack(options) => pack::run(&options),
    };
    // One line, with no backtrace of xtask to bury what the failed command printed.
    if let Err(error) = outcome {
        eprintln!("xtask: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
