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
    ensure!(
        !args.placement.is_split(),
        "this program runs on one device; use --device, and no --strategy"
    );
    let device = args.placement.select()?.remove(0);
    args.recipe.precision.ensure_supported(&device)?;
    Ok(device)
}
