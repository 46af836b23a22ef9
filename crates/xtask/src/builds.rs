//! The workspace's builds. Changing a CubeCL feature rebuilds most of Burn, so every task
//! uses one of two feature sets, each in a folder of its own.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::Args;

use crate::runtime::Runtime;
use crate::shell::Variables;
use crate::{shell, system_llvm};

/// CUDA 13.0. With no toolkit at build time, cudarc would assume the newest CUDA that it knows.
const DEFAULT_CUDA_VERSION: &str = "13000";

#[derive(Args)]
pub struct BuildOptions {
    /// For cuda and cpu: use Debian's LLVM, not the bundle that CubeCL downloads from GitHub
    #[arg(long)]
    pub system_llvm: bool,

    /// For cuda: compile kernels with NVRTC, not LLVM
    #[arg(long)]
    cuda_cpp: bool,

    /// For wgpu: compile kernels to SPIR-V, not WGSL
    #[arg(long)]
    vulkan: bool,

    /// Passed on to cargo's own --config
    #[arg(long, value_name = "KEY=VALUE|PATH")]
    config: Vec<String>,
}

/// The flags and variables that make cargo commands share one build.
pub struct Build {
    flags: Vec<String>,
    variables: Variables,
}

impl Build {
    /// The smallest build that has all of `runtimes`, in the dev profile.
    pub fn having(runtimes: &[Runtime], options: &BuildOptions) -> Result<Self> {
        if runtimes.iter().any(|runtime| runtime.links_llvm()) {
            Self::with_llvm(options)
        } else {
            Ok(Self::portable(options))
        }
    }

    /// Every runtime, in the release profile.
    pub fn release(options: &BuildOptions) -> Result<Self> {
        let mut build = Self::with_llvm(options)?;
        build.flags.push("--release".into());
        Ok(build)
    }

    /// For features other than the workspace's, in a folder where they disturb neither build.
    pub fn apart(options: &BuildOptions, links_llvm: bool) -> Result<Self> {
        let mut build = Self::portable(options);
        let folder = shell::workspace_root().join("target/apart");
        if links_llvm {
            build.find_llvm(options, &folder)?;
        }
        build.variables.push(("CARGO_TARGET_DIR", folder.into()));
        Ok(build)
    }

    /// wgpu and Flex: the same build as plain `cargo test`.
    fn portable(options: &BuildOptions) -> Self {
        let flags = options.config.iter().map(|c| format!("--config={c}"));
        let vulkan = options.vulkan.then(|| "--features=vulkan".to_owned());
        Self {
            flags: flags.chain(vulkan).collect(),
            variables: Vec::new(),
        }
    }

    /// Adds the CUDA and CPU runtimes, which both link LLVM.
    fn with_llvm(options: &BuildOptions) -> Result<Self> {
        let mut build = Self::portable(options);
        build.flags.push("--features=cuda,cpu".into());
        if options.cuda_cpp {
            build.flags.push("--features=cuda-cpp".into());
        }

        let folder = llvm_build_folder();
        build.find_llvm(options, &folder)?;
        let cuda_version = env::var_os("CUDARC_CUDA_VERSION");
        build.variables.extend([
            ("CARGO_TARGET_DIR", folder.into()),
            (
                "CUDARC_CUDA_VERSION",
                cuda_version.unwrap_or_else(|| DEFAULT_CUDA_VERSION.into()),
            ),
        ]);
        Ok(build)
    }

    fn find_llvm(&mut self, options: &BuildOptions, folder: &Path) -> Result<()> {
        if options.system_llvm {
            let data_home = system_llvm::stand_in_for_bundle(shell::workspace_root(), folder)?;
            self.variables.push(("XDG_DATA_HOME", data_home.into()));
            // The benchmark records which compiler its figures come from.
            self.variables
                .push(("KINDLING_LLVM", system_llvm::VERSION.into()));
        } else {
            eprintln!("xtask: CubeCL downloads LLVM from GitHub; offline, pass --system-llvm");
        }
        Ok(())
    }

    /// A cargo command in this build. It selects no package, so features always unify alike.
    pub fn cargo(&self, args: &[&str]) -> Command {
        let mut cargo = shell::cargo();
        cargo.args(args).args(&self.flags);
        cargo.envs(self.variables.iter().cloned());
        cargo
    }
}

/// The target folder of the builds that link LLVM.
pub fn llvm_build_folder() -> PathBuf {
    shell::workspace_root().join("target/cuda")
}
