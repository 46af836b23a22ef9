//! Choosing a device without panicking on one that is absent.

use std::env;

use anyhow::{Result, anyhow, bail, ensure};
use burn::tensor::Device;
use burn_kindling::{is_accelerated, kernel_launches};
use clap::ValueEnum;
use cubecl::device::{DeviceUnavailable, WgpuDeviceKind};

const DEVICE_VARIABLE: &str = "BURN_DEVICE";
const TUNING_VARIABLE: &str = "CUBECL_AUTOTUNE_LEVEL";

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
    /// Burn's own CPU backend, where stock ops stand in for the kernels
    Flex,
}

impl DeviceChoice {
    fn from_environment() -> Result<Self> {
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
    pub fn find(self) -> Result<(Self, Device)> {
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
            Err(DeviceUnavailable::NotLinked(_)) => {
                bail!("this build has no {name} runtime; build with `--features {name}`")
            }
            Err(_) => bail!("this machine has no {name} device; `--device flex` needs none"),
        }
    }
}

/// Cuts down Burn's autotuning. It compiles some dozens of candidates for each matmul shape, and as
/// many again for each op fused into one; a short run never earns that back.
///
/// It sets `CUBECL_AUTOTUNE_LEVEL`, so call it before the program starts any thread.
pub fn tune_briefly() -> Result<()> {
    burn_cubecl::fusion::remove("Matmul").map_err(|error| anyhow!("{error:?}"))?;
    if env::var_os(TUNING_VARIABLE).is_none() {
        // SAFETY: as in `select`.
        unsafe { env::set_var(TUNING_VARIABLE, "minimal") };
    }
    Ok(())
}

/// As [`select`], for a short run with matmuls: it calls [`tune_briefly`] first.
pub fn select_for_models(choice: DeviceChoice) -> Result<Device> {
    tune_briefly()?;
    select(choice)
}

/// Finds the device, makes it Burn's default, and says on standard error which it is.
///
/// It sets `BURN_DEVICE`, so call it before the program starts any thread.
pub fn select(choice: DeviceChoice) -> Result<Device> {
    let choice = match choice {
        DeviceChoice::Auto => DeviceChoice::from_environment()?,
        explicit => explicit,
    };
    let (found, device) = choice.find()?;
    let name = found.name();

    // Burn restores an optimizer on `Device::default()`, which without this may be absent.
    // SAFETY: the caller has started no thread, and no runtime starts its own until first used.
    unsafe { env::set_var(DEVICE_VARIABLE, &name) };

    match device.identity() {
        Some(identity) => eprintln!("device: {name} ({})", identity.name),
        None => eprintln!("device: {name} (stock Burn ops stand in for Kindling's kernels)"),
    }
    Ok(device)
}

/// Fails if the device can run Kindling's kernels and none has run. Read a result back first:
/// until then, launches may still be queued.
pub fn ensure_kernels_ran(device: &Device) -> Result<()> {
    if is_accelerated(device) {
        let launches = kernel_launches();
        ensure!(launches > 0, "no Kindling kernel ran on {device:?}");
        eprintln!("kernel launches: {launches}");
    }
    Ok(())
}
