//! Checking that the extension compiles for runtimes and targets that this machine may not run.

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use crate::builds::{Build, BuildOptions};
use crate::{shell, system_llvm};

const WASM: &str = "wasm32-unknown-unknown";

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Platform {
    /// The `vulkan` feature: wgpu with SPIR-V shaders
    Vulkan,
    /// The `metal` feature: wgpu with MSL shaders. Only on macOS does this take in Metal itself
    Metal,
    /// The `rocm` feature
    Rocm,
    /// The default features, for a browser
    Wasm,
}

#[derive(Args)]
pub struct PortabilityOptions {
    /// What to check [default: all]
    platforms: Vec<Platform>,

    #[command(flatten)]
    build: BuildOptions,
}

/// Every platform is checked before a failure is reported.
pub fn run(options: &PortabilityOptions) -> Result<()> {
    let platforms = match &options.platforms[..] {
        [] => Platform::value_variants(),
        chosen => chosen,
    };
    let mut failed = Vec::new();
    for &platform in platforms {
        match check(platform, &options.build) {
            Ok(()) => eprintln!("xtask: {platform:?} compiles"),
            Err(error) => {
                eprintln!("xtask: {error:#}");
                failed.push(platform);
            }
        }
    }
    ensure!(failed.is_empty(), "these checks failed: {failed:?}");
    Ok(())
}

fn check(platform: Platform, options: &BuildOptions) -> Result<()> {
    let selection = match platform {
        Platform::Vulkan => ["--features", "vulkan"],
        Platform::Metal => ["--features", "metal"],
        Platform::Rocm => {
            if options.system_llvm {
                system_llvm::add_linker()?;
            }
            ["--features", "rocm"]
        }
        Platform::Wasm => {
            shell::run(shell::command("rustup").args(["target", "add", WASM]))?;
            ["--target", WASM]
        }
    };
    let build = Build::apart(options, matches!(platform, Platform::Rocm))?;
    let mut cargo = build.cargo(&["check", "--package", "burn-kindling"]);
    shell::run(cargo.args(selection))
}
