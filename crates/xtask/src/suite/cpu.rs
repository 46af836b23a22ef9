//! The op tests on the CPU runtime, in two processes.
//!
//! That runtime compiles on one thread, and its units spin at barriers, one to a core. So tests
//! that share cores stall each other, and a test alone leaves most cores idle.

use std::io::{self, Write};
use std::process::Command;
use std::{fs, thread};

use anyhow::{Result, ensure};

use crate::shell;

/// About half of the work, and nearly none of the stock ops that each process has to tune.
const FIRST_HALF: [&str; 3] = ["kernels::", "limits::", "properties::"];
/// No other runtime without a GPU has bf16, so its kernel variants get the widest cubes.
const ON_ALL_CORES: &str = "::bf16";

/// Runs the tests that `cargo` selects. It is a `cargo test` that ends in the binary's arguments.
pub fn run(cargo: &mut Command) -> Result<()> {
    let Some(cores) = halves_of_the_cores() else {
        return shell::run(cargo);
    };
    let listing = shell::read(shell::copy(cargo, &[]).arg("--list"))?;
    let (wide, rest): (Vec<_>, Vec<_>) = listing
        .lines()
        .filter_map(|line| line.strip_suffix(": test"))
        .partition(|name| name.ends_with(ON_ALL_CORES));
    let (first, second): (Vec<_>, Vec<_>) = rest
        .into_iter()
        .partition(|name| FIRST_HALF.iter().any(|module| name.starts_with(module)));
    eprintln!(
        "note: a cube has a unit for each core; {} tests get every core, {} get core {}, and {} get core {}",
        wide.len(),
        first.len(),
        cores[0],
        second.len(),
        cores[1],
    );

    let only = |names: &[&str], launcher: &[&str]| {
        let mut command = shell::copy(cargo, launcher);
        command.arg("--exact").args(names);
        (!names.is_empty()).then_some(command)
    };
    let on = |cores| ["taskset", "--cpu-list", cores];
    let (first, second) = (only(&first, &on(&cores[0])), only(&second, &on(&cores[1])));
    let (first, second) = thread::scope(|scope| {
        let held_back = scope.spawn(|| second.map(|mut half| half.output()).transpose());
        let first = first.map(|mut half| half.status()).transpose();
        (first, held_back.join().expect("waiting does not panic"))
    });
    let second = second?;
    if let Some(output) = &second {
        io::stderr().write_all(&output.stderr)?;
        io::stdout().write_all(&output.stdout)?;
    }
    let wide = only(&wide, &[]).map(|mut all| all.status()).transpose()?;

    for status in [first?, second.map(|output| output.status), wide]
        .into_iter()
        .flatten()
    {
        ensure!(status.success(), "the op tests failed ({status})");
    }
    Ok(())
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
