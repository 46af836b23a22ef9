//! Names such as `cuda:1`, which single out one device of a runtime.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail};
use burn::tensor::Device;
use clap::ValueEnum;
use cubecl::device::{DeviceUnavailable, WgpuDeviceKind};

use super::{DeviceChoice, wayland};

/// One of `--devices`: a runtime, and perhaps which of its devices.
#[derive(Clone, Debug)]
pub struct DeviceName {
    text: String,
    pub(super) runtime: DeviceChoice,
    unit: Option<Unit>,
}

#[derive(Clone, Copy, Debug)]
enum Unit {
    Cuda(u16),
    DiscreteGpu(u8),
    SoftwareAdapter,
}

impl DeviceName {
    pub(super) fn find(&self) -> Result<Device> {
        wayland::skip_probe_without_session();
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
