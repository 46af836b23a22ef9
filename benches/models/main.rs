//! Times whole training steps in Kindling, stock Burn and PyTorch, and the host's cost of a call.
//! `docs/models.md` gives the method.
//!
//! The first process writes each case's inputs, starts the workers, and gathers what they record.

mod case;
mod crew;
mod host_cost;
mod min_gru;
mod profile;
mod record;
mod summary;
mod tagger;
mod trainer;
mod turns;
mod worker;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use kindling_bench::{launches, results};
use kindling_support::device::{self, DeviceChoice};
use kindling_support::training::positive;

use self::case::Case;
use self::crew::Crew;
use self::summary::Summary;

/// Times whole training steps in Kindling, stock Burn and PyTorch, and the host's cost of a call.
#[derive(Parser)]
#[command(name = "models")]
struct Args {
    /// Run only the cases whose "model/case" contains one of these; "host cost" is one too
    filters: Vec<String>,
    /// CoNLL-U sentences for the tagger's batches
    #[arg(long, value_name = "FILE")]
    train: Option<PathBuf>,
    /// Where Burn runs
    #[arg(long, value_enum, default_value_t)]
    device: DeviceChoice,
    /// Merge the results into this JSON file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Also print where the time of Kindling's step goes
    #[arg(long)]
    profile: bool,
    /// Leave out stock Burn's models and PyTorch
    #[arg(long)]
    no_peers: bool,
    /// Leave out PyTorch
    #[arg(long)]
    no_torch: bool,
    /// Tune and fuse as Burn does by default, which takes longer to warm up
    #[arg(long)]
    full_tuning: bool,
    /// Run one tiny case of each model instead, to check the benchmark itself
    #[arg(long)]
    tiny: bool,
    /// A Python that has torch and safetensors
    #[arg(long, value_name = "PROGRAM", default_value = "python3")]
    python: PathBuf,
    /// Where PyTorch runs
    #[arg(long, value_name = "DEVICE", default_value = "cuda")]
    torch_device: String,
    /// Milliseconds to spend on each round of timing
    #[arg(long, default_value_t = 250, value_parser = positive())]
    millis: usize,
    /// Stop the workers that are still warming up after this long, so that the rest can be timed
    #[arg(long, value_name = "SECONDS", default_value_t = 420, value_parser = positive())]
    warm_up_limit: usize,
    /// Makes this process the worker that is to write this file
    #[arg(long, hide = true, requires = "job")]
    record: Option<PathBuf>,
    /// A worker's case
    #[arg(long, hide = true)]
    job: Option<String>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

impl Args {
    fn wants(&self, label: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|part| label.contains(part))
    }
}

/// Runs the benchmark.
pub fn main() -> Result<()> {
    let args = Args::parse();
    match (&args.record, &args.job) {
        (Some(record), Some(job)) => worker::run(&args, job, record),
        _ => coordinate(&args),
    }
}

fn coordinate(args: &Args) -> Result<()> {
    let mut cases = Case::all(args.tiny);
    let labels = Vec::from_iter(cases.iter().map(Case::label)).join("\n");
    cases.retain(|case| args.wants(&case.label()));
    ensure!(
        !cases.is_empty() || args.wants(host_cost::LABEL),
        "no case matches; there are:\n{labels}\n{}",
        host_cost::LABEL
    );
    // Bad flags are found now, and not minutes later.
    launches::client_of(&device::select(args.device)?)?;
    if let Some(path) = &args.out {
        results::update(path, |_| ())?;
    }

    let folder = tempfile::tempdir()?;
    for case in &cases {
        case.write_inputs(args, folder.path())?;
    }
    let mut crew = Crew::new(args, folder.path())?;
    for case in &cases {
        crew.start_burn(&case.label())?;
    }
    if args.wants(host_cost::LABEL) {
        crew.start_burn(host_cost::LABEL)?;
    }
    if !(args.no_peers || args.no_torch) {
        cases.iter().try_for_each(|case| crew.start_torch(case))?;
    }

    let records = crew.supervise(|records| match &args.out {
        Some(path) => Summary::new(&cases, records).merge_into(path),
        None => Ok(()),
    })?;
    let summary = Summary::new(&cases, &records);
    summary.print();
    let failures = summary.failures();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
