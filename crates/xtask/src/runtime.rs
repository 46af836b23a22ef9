//! The runtimes that xtask can build for, and what each needs of the machine.

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;

use crate::shell::Variables;
use crate::{bf16, shell, vulkan};

/// Displays as the value of `BURN_DEVICE` that selects it.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Runtime {
    /// An NVIDIA GPU
    Cuda,
    /// Any GPU, or a software Vulkan driver
    Wgpu,
    /// CubeCL's CPU runtime
    Cpu,
    /// Burn's own CPU backend, where no kernel runs
    Flex,
}

impl Runtime {
    /// CUDA where an NVIDIA driver sees a GPU; otherwise wgpu, which any machine can be given.
    pub fn best_present() -> Self {
        match shell::probe("nvidia-smi", &["--list-gpus"]) {
            Some(list) if list.starts_with("GPU") => Self::Cuda,
            _ => Self::Wgpu,
        }
    }

    pub fn links_llvm(self) -> bool {
        matches!(self, Self::Cuda | Self::Cpu)
    }

    /// Supplies what the machine lacks, and returns the variables that put a program on this runtime.
    pub fn prepare(self) -> Result<Variables> {
        let mut variables = vec![("BURN_DEVICE", self.to_string().into())];
        match self {
            Self::Wgpu => vulkan::ensure_adapter()?,
            Self::Cpu => variables.extend(bf16::preload_if_missing()?),
            Self::Cuda | Self::Flex => {}
        }
        Ok(variables)
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cuda => "cuda",
            Self::Wgpu => "wgpu",
            Self::Cpu => "cpu",
            Self::Flex => "flex",
        })
    }
}
