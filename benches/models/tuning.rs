//! Putting a worker under one of Burn's settings, and naming those that are really in force.

use std::env;

use anyhow::Result;
use cubecl::config::autotune::AutotuneLevel;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use kindling_bench::models::job::Tuning;
use kindling_support::device;

/// While this is on, Burn's tuner settles for the first kernel that seems fast enough.
const SHORT_CIRCUIT: &str = "CUBECL_AUTOTUNE_SHORT_CIRCUIT";
/// A build with CubeCL's `persistence` keeps the tuner's choices on disk, where a worker under
/// other settings would find them.
const DISK_CACHE: &str = "CUBECL_AUTOTUNE_CACHE";

/// What the coordinator adds to a worker's environment.
pub fn variables(tuning: Tuning) -> Vec<(&'static str, &'static str)> {
    let mut variables = vec![(DISK_CACHE, "off")];
    if tuning == Tuning::Tuned && env::var_os(SHORT_CIRCUIT).is_none() {
        variables.push((SHORT_CIRCUIT, "off"));
    }
    variables
}

/// Makes the rest of the settings, in a worker that has started no thread, and returns their name.
///
/// The name comes from CubeCL's configuration, so settings that a variable or a `cubecl.toml` has
/// changed are never called "default".
pub fn apply(tuning: Tuning) -> Result<String> {
    if tuning == Tuning::Tuned {
        device::tune_briefly()?;
    }
    let config = CubeClRuntimeConfig::get();
    let (level, short_circuit) = (
        &config.autotune.level,
        !config.autotune.disable_short_circuit,
    );
    if let (Tuning::Default, AutotuneLevel::Balanced, true) = (tuning, level, short_circuit) {
        return Ok(tuning.name().to_owned());
    }
    Ok(format!(
        "{}, short circuit {}, matmuls {}",
        format!("{level:?}").to_lowercase(),
        if short_circuit { "on" } else { "off" },
        if tuning == Tuning::Tuned {
            "unfused"
        } else {
            "fused"
        },
    ))
}
