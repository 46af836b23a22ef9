//! Choosing a device without panicking on one that is absent.

use std::str::FromStr;
use std::{env, fmt};

use anyhow::{Error, Result, anyhow, bail, ensure};
use burn::tensor::Device;
use burn_kindling::{is_accelerated, kernel_launches};
use clap::ValueEnum;
use cubecl::device::{DeviceUnavailable, WgpuDeviceKind};

const DEVICE_VARIABLE: &str = "BURN_DEVICE";
/// The environment variable that says how hard Burn tunes its kernels.
pub const TUNING_VARIABLE: &str = "CUBECL_AUTOTUNE_LEVEL";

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
            Err(DeviceUnavailable::NotLinked(_)) => Err(self.not_linked()),
            Err(_) => bail!("this machine has no {name} device; `--device flex` needs none"),
        }
    }

    fn not_linked(self) -> Error {
        let name = self.name();
        anyhow!("this build has no {name} runtime; build with `--features {name}`")
    }
}

/// One of `--devices`: a runtime, and perhaps which of its devices.
#[derive(Clone, Debug)]
pub struct DeviceName {
    text: String,
    runtime: DeviceChoice,
    unit: Option<Unit>,
}

#[derive(Clone, Copy, Debug)]
enum Unit {
    Cuda(u16),
    DiscreteGpu(u8),
    SoftwareAdapter,
}

impl DeviceName {
    fn find(&self) -> Result<Device> {
        let found = match self.unit {
            None => return Ok(self.runtime.find()?.1),
            Some(Unit::Cuda(index)) => cubecl::Device::cuda(index.into()),
            Some(Unit::DiscreteGpu(index)) => {
                cubecl::Device::wgpu(WgpuDeviceKind::DiscreteGpu(index.into()))
            }
            Some(Unit::SoftwareAdapter) => cubecl::Device::wgpu(WgpuDeviceKind::Cpu),
        };
        match found {
            Ok(device) => Ok(Device::new(device)),
            Err(DeviceUnavailable::NoSuchDevice { available, .. }) => {
                bail!("this machine has no {self}; it has {available} of that kind")
            }
            Err(DeviceUnavailable::NotLinked(_)) => Err(self.runtime.not_linked()),
        }
    }
}

impl FromStr for DeviceName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "expected cuda, cuda:N, wgpu, wgpu:N, wgpu:software, cpu or flex";
        let (runtime, unit) = text
            .split_once(':')
            .map_or((text, None), |(a, b)| (a, Some(b)));
        let runtime = DeviceChoice::from_str(runtime, true).map_err(|_| FORMS)?;
        let unit = match (runtime, unit) {
            (DeviceChoice::Auto, _) => return Err(FORMS),
            (_, None) => None,
            (DeviceChoice::Cuda, Some(index)) => Some(Unit::Cuda(index.parse().or(Err(FORMS))?)),
            (DeviceChoice::Wgpu, Some("software")) => Some(Unit::SoftwareAdapter),
            (DeviceChoice::Wgpu, Some(index)) => {
                Some(Unit::DiscreteGpu(index.parse().or(Err(FORMS))?))
            }
            _ => return Err(FORMS),
        };
        let text = text.to_owned();
        Ok(Self {
            text,
            runtime,
            unit,
        })
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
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
    make_default(found);
    describe(&found.name(), &device);
    Ok(device)
}

/// As [`select`], for several devices. The first one's runtime becomes Burn's default.
pub fn select_all(names: &[DeviceName]) -> Result<Vec<Device>> {
    let devices: Vec<_> = names.iter().map(DeviceName::find).collect::<Result<_>>()?;
    if let Some(first) = names.first() {
        make_default(first.runtime);
    }
    for (name, device) in names.iter().zip(&devices) {
        describe(&name.text, device);
    }
    Ok(devices)
}

/// Burn restores an optimizer on `Device::default()`, which without this may be absent.
fn make_default(runtime: DeviceChoice) {
    // SAFETY: the caller has started no thread, and no runtime starts its own until first used.
    unsafe { env::set_var(DEVICE_VARIABLE, runtime.name()) };
}

fn describe(name: &str, device: &Device) {
    match device.identity() {
        Some(identity) => eprintln!("device: {name} ({})", identity.name),
        None => eprintln!("device: {name} (stock Burn ops stand in for Kindling's kernels)"),
    }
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
