//! `cargo xtask`: sets up the machine, then runs, tests, lints or packs the workspace.

mod apt;
mod bf16;
mod builds;
mod conformance;
mod install_check;
mod lint;
mod pack;
mod portability;
mod runtime;
mod shell;
mod suite;
mod system_llvm;
mod venv;
mod vulkan;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser};

use crate::builds::{Build, BuildOptions};
use crate::conformance::ConformanceOptions;
use crate::install_check::InstallOptions;
use crate::lint::LintOptions;
use crate::pack::PackOptions;
use crate::portability::PortabilityOptions;
use crate::runtime::Runtime;
use crate::shell::Variables;
use crate::suite::TestOptions;

/// Sets up the machine, then runs, tests, lints or packs the workspace.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Show every op on every backend, then train the digits example through the kernels
    Demo(DemoOptions),
    /// Run every test, doctests included, through the kernels
    Test(TestOptions),
    /// Compare values and gradients with Thinc, ONNX, OpenCV and PyTorch
    Conformance(ConformanceOptions),
    /// Build and train a new crate against the packaged crates, and against the last commit
    InstallCheck(InstallOptions),
    /// Check that the vulkan, metal and rocm features compile, and a build for wasm32
    Portability(PortabilityOptions),
    /// Check formatting and lints, for Rust and Python
    Lint(LintOptions),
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
    /// A build that has the runtime, and the variables that put a program on it.
    fn prepare(&self) -> Result<(Build, Variables)> {
        let runtime = self.runtime.unwrap_or_else(Runtime::best_present);
        eprintln!("xtask: using the {runtime} runtime");
        Ok((Build::having(&[runtime], &self.build)?, runtime.prepare()?))
    }
}

#[derive(Args)]
struct DemoOptions {
    #[command(flatten)]
    device: DeviceOptions,

    /// Passed on to the digits example
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

fn demo(options: &DemoOptions) -> Result<()> {
    let (build, on_runtime) = options.device.prepare()?;
    shell::run(&mut build.cargo(&["run", "--example", "cross_backend"]))?;
    let mut digits = build.cargo(&["run", "--example", "digits"]);
    shell::run(digits.arg("--").args(&options.args).envs(on_runtime))
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo(options) => demo(&options),
        Task::Test(options) => suite::run(&options),
        Task::Conformance(options) => conformance::run(&options),
        Task::InstallCheck(options) => install_check::run(&options),
        Task::Portability(options) => portability::run(&options),
        Task::Lint(options) => lint::run(&options),
        Task::GpuPack(options) => pack::run(&options),
    };
    // One line, with no backtrace of xtask to bury what the failed command printed.
    if let Err(error) = outcome {
        eprintln!("xtask: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
