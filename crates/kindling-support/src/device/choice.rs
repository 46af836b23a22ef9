//! Finding a runtime's device without panicking on one that is absent.

use std::env;

use anyhow::{Error, Result, anyhow, bail};
use burn::tensor::Device;
use clap::ValueEnum;
use cubecl::device::{DeviceUnavailable, WgpuDeviceKind};

use super::{DEVICE_VARIABLE, wayland};

/// The value of `--device`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum DeviceChoice {
    /// What BURN_DEVICE names, or else the first of the others that this build and machine have
    #[default]
    Auto,
    /// An NVIDIA GPU (needs the `cuda` feature)
    Cuda,
    /// Any GPU, or a software Vulkan driver
    Wgpu,
    /// CubeCL's CPU runtime (needs the `cpu` feature)
    Cpu,
    /// Burn's own CPU backend, where no kernel runs
    Flex,
}

impl DeviceChoice {
    pub(super) fn from_environment() -> Result<Self> {
        match env::var(DEVICE_VARIABLE) {
            Ok(name) if !name.is_empty() => Self::from_str(&name, true).map_err(|_| {
                anyhow!("{DEVICE_VARIABLE} is {name:?}; use auto, cuda, wgpu, cpu or flex")
            }),
            _ => Ok(Self::Auto),
        }
    }

    /// As `--device` spells it.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The device, and the choice that names it outright; or why there is none.
    ///
    /// The first search may set a variable, so make it before the program starts any thread.
    pub fn find(self) -> Result<(Self, Device)> {
        wayland::skip_probe_without_session();
        let runtime_device = match self {
            Self::Auto => {
                return Self::Cuda
                    .find()
                    .or_else(|_| Self::Wgpu.find())
                    .or_else(|_| Self::Cpu.find())
                    .or_else(|_| Self::Flex.find());
            }
            Self::Flex => return Ok((self, Device::flex())),
            Self::Cuda => cubecl::Device::cuda(0),
            Self::Wgpu => cubecl::Device::wgpu(WgpuDeviceKind::DefaultDevice),
            Self::Cpu => cubecl::Device::cpu(),
        };
        let name = self.name();
        match runtime_device {
            Ok(device) => Ok((self, Device::new(device))),
            Err(DeviceUnavailable::NotLinked(_)) => Err(self.not_linked()),
            Err(_) => bail!("this machine has no {name} device; flex runs on any"),
        }
    }

    pub(super) fn not_linked(self) -> Error {
        let name = self.name();
        anyhow!("this build has no {name} runtime; build with `--features {name}`")
    }
}
