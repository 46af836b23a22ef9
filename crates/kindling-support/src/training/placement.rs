//! Which devices train, and how they combine their gradients.

use anyhow::{Result, ensure};
use burn::backend::DispatchDevice;
use burn::tensor::Device;
use burn::tensor::distributed::{DistributedConfig, ReduceOperation};
use burn::train::{ExecutionStrategy, MultiDeviceOptim};
use burn_kindling::{MatmulPrecision, set_matmul_precision};
use clap::{Args, ValueEnum};

use crate::device::{self, DeviceChoice, DeviceName};

/// The flags that say where to run.
#[derive(Args, Debug)]
#[command(about = None, long_about = None)]
pub struct Placement {
    /// Where to run
    #[arg(long, value_enum, default_value_t)]
    device: DeviceChoice,

    /// Split each batch over these, such as cuda:0,cuda:1. The first also evaluates
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        conflicts_with = "device"
    )]
    devices: Vec<DeviceName>,

    /// How --devices combine their gradients
    #[arg(long, value_enum, default_value_t, requires = "devices")]
    strategy: Strategy,

    /// Keep all the bits of f32 factors, which NVIDIA's tensor cores would round to TF32
    #[arg(long)]
    no_tf32: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
enum Strategy {
    /// The first device sums the gradients and updates every weight
    #[default]
    Main,
    /// Each device does that for some of the weights
    Sharded,
    /// Each keeps a whole model, and they all-reduce the gradients (needs CUDA and NCCL)
    Ddp,
}

impl Placement {
    /// The devices, of which there is at least one. Call it before the program starts any thread.
    pub fn select(&self) -> Result<Vec<Device>> {
        device::start_quickly()?;
        if self.no_tf32 {
            set_matmul_precision(MatmulPrecision::Exact);
        }
        let (devices, names) = if self.devices.is_empty() {
            (
                vec![device::select(self.device)?],
                vec!["this device".to_owned()],
            )
        } else {
            let names = self.devices.iter().map(DeviceName::to_string);
            (device::select_all(&self.devices)?, names.collect())
        };
        if self.strategy == Strategy::Ddp {
            // Burn would find these out as a panic or a hang, in the first backward pass.
            for (index, (device, name)) in devices.iter().zip(names).enumerate() {
                ensure!(
                    has_all_reduce(device),
                    "--strategy ddp needs an all-reduce, and {name} has none: only CUDA does, \
                     with libnccl.so on the library path; use --strategy main or sharded"
                );
                ensure!(
                    !devices[..index].contains(device),
                    "--strategy ddp needs distinct devices, and {name} is named twice"
                );
            }
        }
        Ok(devices)
    }

    /// Whether one of burn-train's strategies is to train. They update one parameter at a time.
    pub(super) fn is_split(&self) -> bool {
        self.devices.len() > 1 || self.strategy != Strategy::Main
    }

    /// burn-train's strategy for what [`Self::select`] gave. Each one sums the gradients.
    pub(super) fn strategy(&self, devices: Vec<Device>) -> ExecutionStrategy {
        let devices = devices.into_iter().map(Device::autodiff).collect();
        let all_reduce_op = ReduceOperation::Sum;
        match self.strategy {
            // With one device, burn-train makes these its single-device strategy.
            Strategy::Main => ExecutionStrategy::multi(devices, MultiDeviceOptim::OptimMainDevice),
            Strategy::Sharded => ExecutionStrategy::multi(devices, MultiDeviceOptim::OptimSharded),
            Strategy::Ddp => ExecutionStrategy::ddp(devices, DistributedConfig { all_reduce_op }),
        }
    }
}

fn has_all_reduce(device: &Device) -> bool {
    matches!(device.as_dispatch(), DispatchDevice::Cube(cube) if cube.client().has_device_transport())
}
