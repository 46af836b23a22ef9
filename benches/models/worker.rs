//! A process that runs one contestant's versions of one case in Burn, under one of its settings.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use burn::tensor::Device;
use burn_kindling::is_accelerated;
use kindling_bench::launches;
use kindling_bench::models::job::{Contestant, Job};
use kindling_bench::models::record::{BurnSetting, Record, Run, Stage};
use kindling_bench::results::Machine;
use kindling_support::device;

use super::args::Args;
use super::case::Case;
use super::connection::Connection;
use super::recipe::RECIPE;
use super::trainer::step_time;
use super::version::{PLAIN, Version};
use super::{host_cost, profile, roofline, tuning};

pub fn run(args: &Args, job: &Job, record_path: &Path) -> Result<()> {
    let folder = record_path.parent().context("--record needs a folder")?;
    let tuning = tuning::apply(job.tuning.context("a Burn worker needs its settings")?)?;
    let device = device::select(args.device)?;
    let client = launches::client_of(&device).ok();
    if let Some(client) = &client {
        roofline::load(client, folder)?;
    }
    let versions = match Case::of(job, args) {
        Some(case) => case.versions(job.contestant, args, folder, &device)?,
        None => Vec::new(),
    };
    let mut record = Record::of_versions(&Vec::from_iter(versions.iter().map(|v| v.name)));
    let machine = client.as_ref().map(Machine::of);
    record.burn = Some(BurnSetting { machine, tuning });

    let mut connection = Connection::open(record, record_path)?;
    if job.label == host_cost::LABEL {
        host_cost::run(&mut connection, args.millis, &device)?;
    }
    run_versions(&mut connection, args, job, &versions, &device)?;
    connection.close()
}

fn run_versions(
    connection: &mut Connection,
    args: &Args,
    job: &Job,
    versions: &[Version],
    device: &Device,
) -> Result<()> {
    let (started, title) = (Instant::now(), job.title());
    for (index, version) in versions.iter().enumerate() {
        let is_warm = attempt(&mut connection.record.runs[index], |run| {
            run.losses = loss_curve(version)?;
            warm_up(version, device)
        });
        if !is_warm {
            connection.report(Stage::Warming)?;
            continue;
        }
        eprintln!(
            "{title} ({}) is warm after {:.0?}",
            version.name,
            started.elapsed()
        );
        let is_timed = connection.alone(|record| {
            attempt(&mut record.runs[index], |run| {
                run.rounds_us = rounds(version, args.millis, device)?;
                if is_accelerated(device) {
                    run.peak_bytes = Some(peak_bytes(version, device)?);
                }
                Ok(())
            })
        })?;
        if is_timed
            && args.profile
            && job.contestant == Contestant::Kindling
            && version.name == PLAIN
        {
            connection.alone(|_| profile::print(&title, version, device))??;
        }
    }
    Ok(())
}

/// Says whether `work` succeeded. A failure is recorded in `run`, and stops no other version.
fn attempt(run: &mut Run, work: impl FnOnce(&mut Run) -> Result<()>) -> bool {
    let outcome = catch_unwind(AssertUnwindSafe(|| work(run)));
    let outcome = outcome.unwrap_or_else(|_| bail!("it panicked"));
    run.error = outcome.err().map(|error| format!("{error:#}"));
    run.error.is_none()
}

fn loss_curve(version: &Version) -> Result<Vec<f64>> {
    let mut trainer = version.start(0.0, 0)?;
    let losses = Vec::from_iter((0..RECIPE.curve_steps).map(|_| trainer.step()));
    trainer.check()?;
    let read = losses.into_iter().enumerate().map(|(step, loss)| {
        let loss = loss.try_into_vec_as::<f32>()?[0];
        ensure!(loss.is_finite(), "the loss is {loss} at step {step}");
        Ok((f64::from(loss) * 1e6).round() / 1e6)
    });
    read.collect()
}

/// Runs the kernels that will be timed, on batches that the loss curve has had.
fn warm_up(version: &Version, device: &Device) -> Result<()> {
    let mut trainer = version.start(RECIPE.dropout, 0)?;
    for _ in 0..RECIPE.curve_steps / RECIPE.least_steps {
        step_time(&mut *trainer, RECIPE.least_steps, device)?;
    }
    trainer.check()
}

fn rounds(version: &Version, millis: usize, device: &Device) -> Result<Vec<f64>> {
    // The first steps upload the weights and record, and the next say how long a round must be.
    let mut trainer = version.start(RECIPE.dropout, RECIPE.curve_steps - 2 * RECIPE.least_steps)?;
    let mut step_us = |steps| Ok(step_time(&mut *trainer, steps, device)?.as_secs_f64() * 1e6);
    step_us(RECIPE.least_steps)?;
    let steps = (millis as f64 * 1e3 / step_us(RECIPE.least_steps)?) as usize;
    let rounds = (0..RECIPE.rounds).map(|_| step_us(steps.max(RECIPE.least_steps)));
    let rounds = rounds.collect::<Result<_>>()?;
    trainer.check().map(|()| rounds)
}

/// Weights, optimizer state, activations and gradients. The batches are there already.
fn peak_bytes(version: &Version, device: &Device) -> Result<u64> {
    let mut outcome = Ok(());
    let peak = launches::peak_bytes(device, || {
        outcome = version.start(RECIPE.dropout, 0).map(|mut trainer| {
            trainer.run(RECIPE.least_steps);
            // Fusion skips work whose results are dropped first.
            device.flush().expect("the device runs the benchmark");
        });
    })?;
    outcome.map(|()| peak)
}
