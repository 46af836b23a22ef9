//! Setting up the devices that a program runs on.

mod choice;
mod name;
mod start_up;
mod tuning;
mod wayland;

use std::env;

use anyhow::{Result, ensure};
use burn::tensor::Device;
use burn_kindling::{is_accelerated, kernel_launches};

pub use self::choice::DeviceChoice;
pub use self::name::DeviceName;
pub use self::start_up::{cache_kernels, waiting_for};
pub use self::tuning::{TUNING_VARIABLE, tune_briefly};

const DEVICE_VARIABLE: &str = "BURN_DEVICE";

/// As [`select`], for a short run of a model: it calls [`start_quickly`] first.
pub fn select_for_models(choice: DeviceChoice) -> Result<Device> {
    start_quickly()?;
    select(choice)
}

/// Calls [`tune_briefly`] and [`cache_kernels`], so call it before the program starts any thread.
pub fn start_quickly() -> Result<()> {
    tune_briefly()?;
    cache_kernels(None);
    Ok(())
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
        describe(&name.to_string(), device);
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
        None => eprintln!("device: {name} (host code stands in for Kindling's kernels)"),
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
