//! Every op on every backend: its error against an f64 reference, its time, and stock Burn's.

mod measure;
mod table;

use anyhow::{Context, Result, ensure};
use burn::tensor::Device;
use clap::Parser;
use kindling_support::device::{self, DeviceChoice};
use kindling_support::output::end_with_the_reader;

/// Runs every op but the linear ones, forward and backward, on each backend that this build and
/// machine have, and fails if a result differs from an f64 reference.
#[derive(Parser)]
#[command(name = "cross_backend")]
struct Args {
    /// The backends to try
    #[arg(
        long,
        value_enum,
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "cuda,wgpu,cpu,flex"
    )]
    devices: Vec<DeviceChoice>,

    /// The error allowed, as a share of the reference's largest magnitude
    #[arg(long, value_name = "SHARE", default_value_t = 1e-5)]
    tolerance: f64,
}

/// Runs the example.
pub fn main() -> Result<()> {
    end_with_the_reader();
    let args = Args::parse();
    device::tune_briefly()?;
    let backends: Vec<_> = args.devices.into_iter().filter_map(announce).collect();
    ensure!(!backends.is_empty(), "none of these backends is present");

    // Ops whose stock versions call Burn's matmul are left out, as it takes seconds to tune.
    let entries = kindling_catalogue::entries().into_iter();
    let examples: Vec<_> = entries
        .filter(|entry| !entry.multiplies)
        .flat_map(|entry| entry.examples)
        .collect();

    table::print_header();
    let mut mismatches = 0;
    for (op, case) in &examples {
        for (backend, device) in &backends {
            let comparison =
                measure::compare(case, device).with_context(|| format!("{op} on {backend}"))?;
            table::print_row(op, backend, &comparison, args.tolerance);
            mismatches += usize::from(!comparison.kindling.is_within(args.tolerance));
        }
    }
    ensure!(mismatches == 0, "{mismatches} rows exceed the tolerance");
    println!("\nall {} ops agree with the reference", examples.len());
    Ok(())
}

/// Says what a backend runs on, or why it is absent. Gives its name and device if it is present.
fn announce(choice: DeviceChoice) -> Option<(String, Device)> {
    let (found, device) = choice
        .find()
        .inspect_err(|reason| println!("{}: absent: {reason}", choice.name()))
        .ok()?;
    let name = found.name();
    match device.identity() {
        Some(identity) => println!("{name}: {}", identity.name),
        None => println!("{name}: host code stands in for Kindling's kernels"),
    }
    Some((name, device))
}
