//! Times whole training steps in Kindling, stock Burn and PyTorch, and the host's cost of a call.
//! `docs/benchmarks/models.md` gives the method.
//!
//! The first process is the coordinator. It writes each case's inputs, starts a worker process for
//! each job, and gathers what the workers record.

mod args;
mod captured;
mod case;
mod connection;
mod coordinator;
mod first_step;
mod host_cost;
mod inputs;
mod llama;
mod min_gru;
mod pool;
mod process;
mod profile;
mod recipe;
mod roofline;
mod split_k;
mod tagger;
mod trainer;
mod tuning;
mod version;
mod worker;

use anyhow::Result;
use clap::Parser;

use self::args::Args;

/// Runs the benchmark.
pub fn main() -> Result<()> {
    let args = Args::parse();
    match (&args.job, &args.record, &args.first_step_in) {
        (Some(job), Some(record), _) => worker::run(&args, &serde_json::from_str(job)?, record),
        (Some(job), _, Some(folder)) => {
            first_step::take(&args, &serde_json::from_str(job)?, folder)
        }
        _ => coordinator::run(&args),
    }
}
