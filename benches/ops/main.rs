//! Times the catalogue's benchmark cases against stock Burn, and writes the result file that
//! `benches/torch_peers.py` then completes.

mod copy;
mod core_clock;
mod data;
mod flex;
mod heap;
mod isolate;
mod report;
mod runner;
mod seed;
mod timer;

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use burn::tensor::DType;
use clap::{Parser, value_parser};
use kindling_bench::results::Machine;
use kindling_catalogue::{Benchmark, Case, Class, Entry, Scale};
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
    /// With --merge and --no-stock, keep the peers' figures in the rows that are timed again
    #[arg(long, requires = "merge", requires = "no_stock")]
    keep_peers: bool,
    /// As --merge, and run only the cases that the file lacks
    #[arg(long, requires = "out")]
    resume: bool,
    /// Time each case in a process of its own, as wgpu on an NVIDIA GPU needs
    #[arg(long, requires = "out")]
    isolate: bool,
    /// With --isolate, how many cases compile their kernels side by side
    #[arg(long, requires = "isolate", default_value = "1")]
    workers: NonZeroUsize,
    /// Run only the case with this "op/case/dtype", as a child of --isolate
    #[arg(long, hide = true)]
    only: Option<String>,
    /// As a child of --isolate, run the case once untimed, and then wait for a line of input
    #[arg(long, hide = true, requires = "only")]
    rehearse: bool,
    /// Time each public function's small example, in place of the benchmark's cases
    #[arg(long, conflicts_with = "tiny")]
    examples: bool,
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
    let mut entries = kindling_catalogue::entries();
    if let Some(label) = &args.only {
        // Some ops' cases take a while to build.
        entries.retain(|entry| label.split('/').next() == Some(entry.name));
    }
    let cases_of = |entry: &Entry| match args.examples {
        true => examples(entry),
        false => (entry.benchmarks)(scale),
    };
    let benchmarks: Vec<_> = entries.iter().map(cases_of).collect();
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
    jobs.retain(|job| args.only.as_ref().is_none_or(|label| *label == job.label()));
    ensure!(!jobs.is_empty(), "no case matches; --list prints them all");
    if !args.list {
        return match &args.out {
            Some(out) if args.isolate && args.only.is_none() => isolate::run(&args, &jobs, out),
            _ => time(&args, &jobs),
        };
    }
    for job in jobs {
        let mut description = job.entry.describe(&job.benchmark.case, job.dtype);
        description["case"] = job.benchmark.name.clone().into();
        description["class"] = serde_json::to_value(job.benchmark.class)?;
        println!("{description}");
    }
    Ok(())
}

fn examples(entry: &Entry) -> Vec<Benchmark> {
    let benchmark = |(function, case): &(&str, Case)| Benchmark {
        name: format!("example of {function}"),
        class: Class::Extra,
        case: case.clone(),
    };
    entry.examples.iter().map(benchmark).collect()
}

fn time(args: &Args, jobs: &[Job]) -> Result<()> {
    let device = match args.tiny {
        true => device::select_for_models(args.device)?,
        false => device::select(args.device)?,
    };
    if args.rehearse {
        isolate::rehearse(&device, args.options, &jobs[0])?;
    }
    let mut runner = burn_kindling::is_accelerated(&device)
        .then(|| Runner::new(device.clone(), args.millis, args.options))
        .transpose()?;
    let machine = runner
        .as_ref()
        .map_or_else(Machine::host, |runner| Machine::of(&runner.client));
    let mut report = Report::new(machine, args.tiny);
    let is_child = args.only.is_some();
    if let Some(path) = args
        .out
        .as_ref()
        .filter(|_| args.merge || args.resume || is_child)
    {
        report.adopt(path)?;
    }
    // The children of one run share the first one's figure, so that their floors are alike.
    if let Some(runner) = &mut runner
        && !(is_child && report.copy_gb_per_s.is_some())
    {
        report.copy_gb_per_s = Some(copy::gb_per_s(runner, args.tiny)?.round());
    }

    let mut failures = Vec::new();
    for job in jobs {
        let label = job.label();
        if args.resume && report.has(job) {
            continue;
        }
        // Flex's table is of f32, and has no chart.
        if runner.is_none() && (job.dtype != DType::F32 || job.benchmark.class == Class::Chart) {
            continue;
        }
        if !device.supports_dtype(job.dtype) {
            eprintln!(
                "{label}: left out, as the device has no {}",
                job.dtype.name()
            );
            continue;
        }
        if runner
            .as_ref()
            .is_some_and(|runner| !runner.has_room_for(job))
        {
            eprintln!("{label}: left out, as the device has no buffer large enough");
            continue;
        }
        // One case that fails should not cost the rest of a long run.
        let run = || match &mut runner {
            Some(runner) => runner.run(job),
            None => Ok(flex::run(job, &device, Duration::from_millis(args.millis))),
        };
        match catch_unwind(AssertUnwindSafe(run)) {
            Ok(Ok(passes)) => {
                let failed = passes.iter().flat_map(|pass| &pass.failed);
                failures.extend(failed.map(|version| format!("{label}: {version} panicked")));
                report.add(job, passes, args.keep_peers)?;
            }
            Ok(Err(error)) => failures.push(format!("{label}: {error}")),
            Err(_) => failures.push(format!("{label}: panicked")),
        }
        // After every case, so that a run that is cut short keeps what it measured.
        if let Some(path) = &args.out {
            report.write(path)?;
        }
    }
    report.print(jobs);
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
