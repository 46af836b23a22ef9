//! Sharing the op tests between two processes.
//!
//! A runtime compiles its kernels on one thread, and most of a test's time is compiling. So one
//! process keeps about one core busy, however many tests it runs at once.

use std::io::{self, Write};
use std::process::Command;
use std::thread;

use anyhow::{Result, ensure};

use crate::shell;

/// About half of the work, and nearly none of the stock ops that each process has to tune.
const FIRST_SHARD: [&str; 3] = ["kernels::", "limits::", "properties::"];

/// The tests that `cargo` selects. Here and below, it is a `cargo test` that ends in the test
/// binaries' arguments.
pub fn list(cargo: &Command) -> Result<Vec<String>> {
    let listing = shell::read(shell::copy(cargo, &[]).arg("--list"))?;
    let names = listing.lines().filter_map(|l| l.strip_suffix(": test"));
    Ok(names.map(str::to_owned).collect())
}

pub fn is_in_first(name: &str) -> bool {
    FIRST_SHARD.iter().any(|module| name.starts_with(module))
}

/// `cargo` for just the tests in `names`, if there are any, started through `launcher`.
pub fn only(cargo: &Command, names: &[String], launcher: &[&str]) -> Option<Command> {
    let mut command = shell::copy(cargo, launcher);
    command.arg("--exact").args(names);
    (!names.is_empty()).then_some(command)
}

/// Runs all that `cargo` selects, with the first shard of `op_tests` in a process of its own.
pub fn run(cargo: &Command, op_tests: &Command) -> Result<()> {
    let mut first = list(op_tests)?;
    first.retain(|name| is_in_first(name));
    eprintln!(
        "note: {} op tests run in a second process, and report last",
        first.len()
    );
    let mut rest = shell::copy(cargo, &[]);
    rest.arg("--exact");
    rest.args(first.iter().flat_map(|name| ["--skip", name]));
    side_by_side(Some(rest), only(op_tests, &first, &[]))
}

/// Runs both to their ends. What `held_back` prints comes after all that `shown` does.
pub fn side_by_side(shown: Option<Command>, mut held_back: Option<Command>) -> Result<()> {
    if let Some(shard) = &mut held_back {
        // CubeCL's cache can panic when processes share it.
        shard.env("CUBECL_ENVIRONMENT", "second-process");
    }
    let (shown, held_back) = thread::scope(|scope| {
        let held_back = scope.spawn(|| held_back.map(|mut shard| shard.output()).transpose());
        let shown = shown.map(|mut shard| shard.status()).transpose();
        (shown, held_back.join().expect("waiting does not panic"))
    });
    let held_back = held_back?;
    if let Some(output) = &held_back {
        io::stderr().write_all(&output.stderr)?;
        io::stdout().write_all(&output.stdout)?;
    }
    for status in shown?.into_iter().chain(held_back.map(|out| out.status)) {
        ensure!(status.success(), "the tests failed ({status})");
    }
    Ok(())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_failure_of_either_process_is_a_failure() {
        let run = |[a, b]: [&str; 2]| side_by_side(Some(Command::new(a)), Some(Command::new(b)));
        assert!(run(["true", "true"]).is_ok());
        assert!(run(["false", "true"]).is_err());
        assert!(run(["true", "false"]).is_err());
    }
}
