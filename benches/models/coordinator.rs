//! The first process, which prepares the cases, starts the workers and reports.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use cubecl::prelude::Client;
use kindling_bench::models::job::{Contestant, Job, Tuning};
use kindling_bench::models::record::Record;
use kindling_bench::models::summary::Summary;
use kindling_bench::{launches, results};
use kindling_support::device;

use super::args::Args;
use super::case::Case;
use super::pool::WorkerPool;
use super::{first_step, host_cost, roofline, tuning};

/// Timing a version that takes this much longer than its rounds should is taken to have hung.
const TIMING_GRACE: Duration = Duration::from_secs(60);
/// More rounds of `--millis` than any version's timing has.
const MOST_ROUNDS: u32 = 20;

pub fn run(args: &Args) -> Result<()> {
    let started = Instant::now();
    let mut cases = Case::all(args);
    let labels = Vec::from_iter(cases.iter().map(Case::label)).join("\n");
    cases.retain(|case| args.wants(&case.label()));
    ensure!(
        !cases.is_empty() || args.wants(host_cost::LABEL),
        "no case matches; there are:\n{labels}\n{}",
        host_cost::LABEL
    );
    // Bad flags are found now, and not minutes later.
    let device = device::select(args.device)?;
    args.precision.ensure_supported(&device)?;
    let client = match launches::client_of(&device) {
        // Flex launches no kernels to count or to profile, but it can check the rest.
        Err(_) if args.tiny && !args.profile && !cases.is_empty() => None,
        client => Some(client?),
    };
    if let Some(path) = &args.out {
        results::update(path, |_| ())?;
    }

    let folder = tempfile::tempdir()?;
    write_inputs(args, &cases, client.as_ref(), folder.path())?;
    let keep = |workers: &[(Job, Record)]| match &args.out {
        Some(path) => Summary::new(workers).merge_into(path, &args.kept()),
        None => Ok(()),
    };
    let timing_limit = TIMING_GRACE + Duration::from_millis(args.millis as u64) * MOST_ROUNDS;
    let warm_up_limit = Duration::from_secs(args.warm_up_limit as u64);
    let time_left = || warm_up_limit.saturating_sub(started.elapsed());

    let mut pool = WorkerPool::new(folder.path());
    for case in cases.iter().filter(|case| !case.is_large()) {
        start_case(&mut pool, args, case, folder.path())?;
    }
    match (args.wants(host_cost::LABEL), client) {
        (true, Some(_)) => {
            start_burn(&mut pool, args, host_cost::LABEL, Contestant::Kindling, &[])?
        }
        (true, None) => eprintln!("{}: left out, as Flex has no launches", host_cost::LABEL),
        (false, _) => {}
    }
    pool.run(time_left(), timing_limit, keep)?;
    for case in cases.iter().filter(|case| case.is_large()) {
        start_case(&mut pool, args, case, folder.path())?;
        pool.run(time_left(), timing_limit, keep)?;
    }
    let mut workers = pool.records();
    // Last, when nothing else runs, and so that a failure here costs no other figure.
    let started_up = time_first_steps(&cases, &mut workers, folder.path());
    keep(&workers)?;
    let summary = Summary::new(&workers);
    summary.print();
    let failures = summary.failures();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    started_up
}

/// Adds the time to the first step to the first case of each model, under Burn's default settings.
fn time_first_steps(cases: &[Case], workers: &mut [(Job, Record)], folder: &Path) -> Result<()> {
    for of_model in cases.chunk_by(|a, b| a.model() == b.model()) {
        let wanted = (
            of_model[0].label(),
            Contestant::Kindling,
            Some(Tuning::Default),
        );
        for (job, record) in &mut *workers {
            if (job.label.clone(), job.contestant, job.tuning) == wanted {
                let command = || this_program(job, "--first-step-in", folder);
                record.first_step_s = Some(first_step::time(command, job, folder)?);
            }
        }
    }
    Ok(())
}

/// Writes all that the workers read. The cases need only the host and the roofline only the
/// device, so the two are made side by side.
fn write_inputs(args: &Args, cases: &[Case], client: Option<&Client>, folder: &Path) -> Result<()> {
    thread::scope(|scope| {
        let client = client.filter(|_| !cases.is_empty());
        let measuring = scope.spawn(move || roofline::measure(client, args, folder));
        for case in cases {
            case.write_inputs(args, folder)?;
        }
        measuring
            .join()
            .expect("the roofline's probes do not panic")
    })
}

fn start_case(pool: &mut WorkerPool, args: &Args, case: &Case, folder: &Path) -> Result<()> {
    for (contestant, versions) in case.version_names() {
        match contestant {
            _ if versions.is_empty() || !args.includes(contestant) => {}
            Contestant::Kindling | Contestant::Burn => {
                start_burn(pool, args, &case.label(), contestant, versions)?;
            }
            // Each version compiles on one core, and shares nothing with the others.
            Contestant::TorchEager | Contestant::TorchCompile | Contestant::TorchGraphs => {
                for &version in versions {
                    let mut command = torch_worker(args)?;
                    command.arg(case.inputs(folder).folder());
                    command.args([contestant.name(), version, "--device", &args.torch_device]);
                    let job = Job {
                        label: case.label(),
                        dtype: args.precision.name().to_owned(),
                        contestant,
                        tuning: None,
                    };
                    pool.start(job, &[version], |record| {
                        command.arg("--record").arg(record);
                        Ok(command)
                    })?;
                }
            }
        }
    }
    Ok(())
}

/// Runs this program again with the same flags, once for each of Burn's settings. A contestant's
/// versions share a process, because they share most of the kernels that it compiles.
fn start_burn(
    pool: &mut WorkerPool,
    args: &Args,
    label: &str,
    contestant: Contestant,
    versions: &[&str],
) -> Result<()> {
    for tuning in args.tunings() {
        let job = Job {
            label: label.to_owned(),
            dtype: args.precision.name().to_owned(),
            contestant,
            tuning: Some(tuning),
        };
        pool.start(job.clone(), versions, |record| {
            let mut command = this_program(&job, "--record", record)?;
            command.envs(tuning::variables(tuning));
            Ok(command)
        })?;
    }
    Ok(())
}

/// This program with its own flags, to do `job` in the `role` that a flag with a path names.
fn this_program(job: &Job, role: &str, path: &Path) -> Result<Command> {
    // By the name that it was called as, which is how the multi-call binary picks a program.
    let mut flags = env::args_os();
    let mut command = Command::new(flags.next().context("this program has no name")?);
    command.arg("--job").arg(serde_json::to_string(job)?);
    command.arg(role).arg(path).args(flags);
    Ok(command)
}

fn torch_worker(args: &Args) -> Result<Command> {
    let script = results::root().join("benches/torch_models.py");
    ensure!(
        script.exists(),
        "{} is missing; run from the repository's root",
        script.display()
    );
    let mut command = Command::new(&args.python);
    command.arg(script);
    Ok(command)
}
