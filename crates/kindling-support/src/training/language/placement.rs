//! The one device that a language model runs on.

use anyhow::{Result, ensure};
use burn::tensor::Device;
use clap::Arg;

use crate::training::TrainingArgs;

/// Leaves the flags for several devices out of the help.
pub fn hide_several_devices(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "devices" | "strategy" => flag.hide(true),
        _ => flag,
    }
}

/// The device that the flags name, if it has the precision that they ask for.
pub fn select_device(args: &TrainingArgs) -> Result<Device> {
    let mut devices = args.placement.select()?;
    ensure!(
        devices.len() == 1,
        "this program runs on one device; use --device"
    );
    args.recipe.precision.ensure_supported(&devices[0])?;
    Ok(devices.remove(0))
}
