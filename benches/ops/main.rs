//! Times the catalogue's benchmark cases against stock Burn, and writes the result file that
//! `benches/torch_peers.py` then completes.

mod copy;
mod data;
mod report;
mod runner;
mod seed;
mod timer;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use burn::tensor::DType;
use clap::{Parser, value_parser};
use kindling_catalogue::{Benchmark, Class, Entry, Scale};
use kindling_support::device::{self, DeviceChoice};

use self::report::Report;
use self::runner::{Options, Runner};

/// Times each op in Kindling and in stock Burn, against the device's copy bandwidth.
#[derive(Parser)]
#[command(name = "bench")]
struct Args {
    /// Run only the cases whose "op/case/dtype" contains one of these
    filters: Vec<String>,
    /// Leave out the cases whose "op/case/dtype" contains this
    #[arg(long, value_name = "TEXT")]
    skip: Vec<String>,
    /// Where to run
    #[arg(long, value_enum, default_value_t)]
    device: DeviceChoice,
    /// Write the results to this JSON file, in place of all the op results that it has
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Keep the file's results for the cases that are not run
    #[arg(long, requires = "out")]
    merge: bool,
    /// As --merge, and run only the cases that the file lacks
    #[arg(long, requires = "out")]
    resume: bool,
    #[command(flatten)]
    options: Options,
    /// Milliseconds to spend measuring each figure
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u64).range(1..))]
    millis: u64,
    /// Shrink every case, to check on any device that each version runs. The times mean nothing
    #[arg(long)]
    tiny: bool,
    /// Run nothing, and print each case as a line of JSON, as torch_peers.py reads it
    #[arg(long)]
    list: bool,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

/// One case in one type.
struct Job<'a> {
    entry: &'a Entry,
    benchmark: &'a Benchmark,
    dtype: DType,
}

impl Job<'_> {
    fn label(&self) -> String {
        format!(
            "{}/{}/{}",
            self.entry.name,
            self.benchmark.name,
            self.dtype.name()
        )
    }
}

/// Runs the benchmark.
pub fn main() -> Result<()> {
    let args = Args::parse();
    let scale = if args.tiny { Scale::Tiny } else { Scale::Full };
    let entries = kindling_catalogue::entries();
    let benchmarks: Vec<_> = entries
        .iter()
        .map(|entry| (entry.benchmarks)(scale))
        .collect();
    let mut jobs = Vec::new();
    for (entry, benchmarks) in entries.iter().zip(&benchmarks) {
        for benchmark in benchmarks {
            let halves = (benchmark.class != Class::Chart).then_some(DType::BF16);
            let dtypes = [DType::F32].into_iter().chain(halves);
            jobs.extend(dtypes.map(|dtype| Job {
                entry,
                benchmark,
                dtype,
            }));
        }
    }
    jobs.retain(|job| {
        let matches = |parts: &[String]| parts.iter().any(|part| job.label().contains(part));
        (args.filters.is_empty() || matches(&args.filters)) && !matches(&args.skip)
    });
    ensure!(!jobs.is_empty(), "no case matches; --list prints them all");
    if !args.list {
        return time(&args, &jobs);
    }
    for job in jobs {
        let mut description = job.entry.describe(&job.benchmark.case, job.dtype);
        description["case"] = job.benchmark.name.clone().into();
        description["class"] = serde_json::to_value(job.benchmark.class)?;
        println!("{description}");
    }
    Ok(())
}

fn time(args: &Args, jobs: &[Job]) -> Result<()> {
    let device = match args.tiny {
        true => device::select_for_models(args.device)?,
        false => device::select(args.device)?,
    };
    let mut runner = Runner::new(device, args.millis, args.options)?;
    let copy_gb_per_s = copy::gb_per_s(&mut runner, args.tiny);
    let mut report = Report::new(&runner.client, copy_gb_per_s, args.tiny);
    if let Some(path) = args.out.as_ref().filter(|_| args.merge || args.resume) {
        report.adopt(path)?;
    }

    let mut failures = Vec::new();
    for job in jobs {
        let label = job.label();
        if args.resume && report.has(job) {
            continue;
        }
        if !runner.device.supports_dtype(job.dtype) {
            eprintln!(
                "{label}: left out, as the device has no {}",
                job.dtype.name()
            );
            continue;
        }
        // One case that fails should not cost the rest of a long run.
        match catch_unwind(AssertUnwindSafe(|| runner.run(job))) {
            Ok(Ok(passes)) => {
                let failed = passes.iter().flat_map(|pass| &pass.failed);
                failures.extend(failed.map(|version| format!("{label}: {version} panicked")));
                report.add(job, passes)?;
            }
            Ok(Err(error)) => failures.push(format!("{label}: {error}")),
            Err(_) => failures.push(format!("{label}: panicked")),
        }
        // After every case, so that a run that is cut short keeps what it measured.
        if let Some(path) = &args.out {
            report.write(path)?;
        }
    }
    report.print();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
