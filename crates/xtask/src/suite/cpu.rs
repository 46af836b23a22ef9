//! The op tests on the CPU runtime, with each shard on cores of its own.
//!
//! That runtime's units spin at barriers, one to a core, so tests on the same cores stall.

use std::fs;
use std::process::Command;

use anyhow::Result;

use super::shards;
use crate::shell;

/// No other runtime without a GPU has bf16, so its kernel variants get the widest cubes.
const ON_ALL_CORES: &str = "::bf16";

/// Runs the tests that `cargo` selects. It is a `cargo test` that ends in the binary's arguments.
pub fn run(cargo: &mut Command) -> Result<()> {
    let Some(cores) = halves_of_the_cores() else {
        return shell::run(cargo);
    };
    let names = shards::list(cargo)?.into_iter();
    let (wide, rest): (Vec<_>, Vec<_>) = names.partition(|name| name.ends_with(ON_ALL_CORES));
    let (first, second): (Vec<_>, Vec<_>) =
        rest.into_iter().partition(|name| shards::is_in_first(name));
    eprintln!(
        "note: a cube has a unit for each core; {} tests get every core, {} get core {}, and {} get core {}",
        wide.len(),
        first.len(),
        cores[0],
        second.len(),
        cores[1],
    );

    let pinned = |names, cores| shards::only(cargo, names, &["taskset", "--cpu-list", cores]);
    let halves = shards::side_by_side(pinned(&first, &cores[0]), pinned(&second, &cores[1]));
    halves.and(shards::side_by_side(shards::only(cargo, &wide, &[]), None))
}

/// Two lists for `taskset`, if it is here and this process has several cores.
fn halves_of_the_cores() -> Option<[String; 2]> {
    shell::probe("taskset", &["--version"])?;
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mut lines = status.lines();
    halves(lines.find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?)
}

fn halves(list: &str) -> Option<[String; 2]> {
    let mut cores = Vec::new();
    for range in list.trim().split(',') {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        cores.extend((low.parse::<u32>().ok()?..=high.parse().ok()?).map(|core| core.to_string()));
    }
    let (lower, upper) = cores.split_at(cores.len() / 2);
    (!lower.is_empty()).then(|| [lower.join(","), upper.join(",")])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cores_split_in_two() {
        assert_eq!(halves("\t0-1").unwrap(), ["0", "1"]);
        assert_eq!(halves("0,4-6,9").unwrap(), ["0,4", "5,6,9"]);
        assert_eq!(halves("3"), None);
    }
}
