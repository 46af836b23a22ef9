//! `cargo xtask`: sets up the machine, then runs, tests, lints or packs the workspace.

mod apt;
mod builds;
mod conformance;
mod install_check;
mod lint;
mod pack;
mod runtime;
mod shell;
mod system_llvm;
mod venv;
mod vulkan;

use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::{Args, Parser};

use crate::builds::{Build, BuildOptions};
use crate::conformance::ConformanceOptions;
use crate::install_check::InstallOptions;
use crate::pack::PackOptions;
use crate::runtime::Runtime;

/// Sets up the machine, then runs, tests, lints or packs the workspace.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Show every op on every backend, then train the digits example through the kernels
    Demo(RunOptions),
    /// Run every test, doctests included, through the kernels
    Test(RunOptions),
    /// Compare values and gradients with Thinc, ONNX, OpenCV and PyTorch
    Conformance(ConformanceOptions),
    /// Build and train a new crate against the packaged crates, and against the last commit
    InstallCheck(InstallOptions),
    /// Check formatting and lints, for Rust and Python
    Lint,
    /// Pack the tests, examples and benchmark for a GPU machine with no Rust and no network
    GpuPack(PackOptions),
}

#[derive(Args)]
struct DeviceOptions {
    /// Where the kernels run [default: cuda if there is an NVIDIA driver, else wgpu]
    #[arg(long)]
    runtime: Option<Runtime>,

    #[command(flatten)]
    build: BuildOptions,
}

impl DeviceOptions {
    /// Readies the runtime, and picks a build that has it.
    fn prepare(&self) -> Result<(Runtime, Build)> {
        let runtime = self.runtime.unwrap_or_else(Runtime::best_present);
        eprintln!("xtask: using the {runtime} runtime");
        let build = match runtime {
            Runtime::Wgpu => {
                vulkan::ensure_adapter()?;
                Build::portable(&self.build)
            }
            Runtime::Cuda | Runtime::Cpu => Build::with_llvm(&self.build)?,
        };
        Ok((runtime, build))
    }
}

#[derive(Args)]
struct RunOptions {
    #[command(flatten)]
    device: DeviceOptions,

    /// Passed on to the digits example or to each test binary
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

impl RunOptions {
    fn demo(&self) -> Result<()> {
        let (runtime, build) = self.device.prepare()?;
        shell::run(&mut build.cargo(&["run", "--example", "cross_backend"]))?;
        self.run_on(runtime, build.cargo(&["run", "--example", "digits"]))
    }

    fn test(&self) -> Result<()> {
        let (runtime, build) = self.device.prepare()?;
        self.run_on(runtime, build.cargo(&["test", "--no-fail-fast"]))
    }

    /// Runs a cargo command whose programs get our arguments and use `runtime`.
    fn run_on(&self, runtime: Runtime, mut cargo: Command) -> Result<()> {
        shell::run(
            cargo
                .arg("--")
                .args(&self.args)
                .env("BURN_DEVICE", runtime.to_string()),
        )
    }
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo(options) => options.demo(),
        Task::Test(options) => options.test(),
        Task::Conformance(options) => conformance::run(&options),
        Task::InstallCheck(options) => install_check::run(&options),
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
