//! The CubeCL runtimes that xtask can build for.

use std::fmt;

use clap::ValueEnum;

use crate::shell;

/// Displays as the value of `BURN_DEVICE` that selects it.
#[derive(Clone, Copy, ValueEnum)]
pub enum Runtime {
    /// An NVIDIA GPU
    Cuda,
    /// Any GPU, or a software Vulkan driver
    Wgpu,
    /// CubeCL's CPU runtime
    Cpu,
}

impl Runtime {
    /// CUDA where an NVIDIA driver sees a GPU; otherwise wgpu, which any machine can be given.
    pub fn best_present() -> Self {
        match shell::probe("nvidia-smi", &["--list-gpus"]) {
            Some(list) if list.starts_with("GPU") => Self::Cuda,
            _ => Self::Wgpu,
        }
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cuda => "cuda",
            Self::Wgpu => "wgpu",
            Self::Cpu => "cpu",
        })
    }
}
