//! What every op needs to get from tensors to a launch: checks, geometry and strided access.

pub(crate) mod check;
mod launcher;
mod layout;
mod source;
mod target;

pub(crate) use launcher::{Grid, accumulator};
pub use launcher::{Launcher, launches};
pub(crate) use layout::{Axis, Order};
pub(crate) use source::{Source, Strided};
pub(crate) use target::{Output, Target, buffer};

pub(crate) fn knob(name: &str, default: usize) -> usize {
    static KNOBS: std::sync::LazyLock<std::collections::HashMap<String, usize>> =
        std::sync::LazyLock::new(|| {
            std::env::vars()
                .filter_map(|(k, v)| Some((k.strip_prefix("K_")?.to_string(), v.parse().ok()?)))
                .collect()
        });
    KNOBS.get(name).copied().unwrap_or(default)
}
