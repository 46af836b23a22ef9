//! The process that runs one case in Burn. Its contestants share their tuned matmuls.

use std::env;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use burn::tensor::Device;
use kindling_bench::launches;
use kindling_bench::results::Machine;
use kindling_support::device;

use super::case::Case;
use super::record::{BurnSetting, Run};
use super::trainer::{Contestant, RECIPE, step_time};
use super::turns::Seat;
use super::{Args, host_cost, profile};

/// No version starts to warm up after this share of the limit. Were it to overrun, the versions
/// before it would be stopped too.
const LAST_START: f64 = 0.75;

/// While this is on, Burn's tuner settles for the first matmul that seems fast enough.
const SHORT_CIRCUIT: &str = "CUBECL_AUTOTUNE_SHORT_CIRCUIT";

pub fn run(args: &Args, job: &str, record: &Path) -> Result<()> {
    let mut seat = Seat::take(record)?;
    if !args.full_tuning {
        device::tune_briefly()?;
        if env::var_os(SHORT_CIRCUIT).is_none() {
            // SAFETY: no thread has started yet.
            unsafe { env::set_var(SHORT_CIRCUIT, "off") };
        }
    }
    let device = device::select(args.device)?;
    let level = env::var(device::TUNING_VARIABLE).unwrap_or("balanced".to_owned());
    let short_circuit = env::var(SHORT_CIRCUIT).unwrap_or("on".to_owned());
    let matmuls = if args.full_tuning { "fused" } else { "unfused" };
    seat.record.burn = Some(BurnSetting {
        machine: Machine::of(&launches::client_of(&device)?),
        tuning: format!("{level}, short circuit {short_circuit}, matmuls {matmuls}"),
    });

    if job == host_cost::LABEL {
        host_cost::run(&mut seat, args, &device)?;
    } else {
        let mut cases = Case::all(args.tiny).into_iter();
        let case = cases.find(|case| case.label() == job);
        run_case(&mut seat, args, case.context("no such case")?, &device)?;
    }
    seat.leave()
}

fn run_case(seat: &mut Seat, args: &Args, case: Case, device: &Device) -> Result<()> {
    let (started, label) = (Instant::now(), case.label());
    let mut contestants = case.contestants(args, seat.folder(), device)?;
    contestants.retain(|contestant| !args.no_peers || contestant.name == "kindling");
    let runs = contestants.iter().map(|c| Run::new(c.name, c.version));
    seat.record.runs = runs.collect();

    for (index, contestant) in contestants.iter().enumerate() {
        attempt(&mut seat.record.runs[index], |run| {
            let in_time = started.elapsed().as_secs_f64() < LAST_START * args.warm_up_limit as f64;
            ensure!(in_time, "too little of --warm-up-limit was left for it");
            run.losses = loss_curve(contestant)?;
            warm_up(contestant, device)?;
            let (name, version) = (contestant.name, contestant.version);
            eprintln!(
                "{label}: {name} ({version}) is warm after {:.0?}",
                started.elapsed()
            );
            Ok(())
        });
        seat.save()?;
    }

    seat.wait_for_turn()?;
    for (index, contestant) in contestants.iter().enumerate() {
        attempt(&mut seat.record.runs[index], |run| {
            run.rounds_us = rounds(contestant, args.millis, device)?;
            run.peak_bytes = Some(peak_bytes(contestant, device)?);
            Ok(())
        });
        seat.save()?;
    }
    if args.profile && seat.record.runs[0].error.is_none() {
        profile::print(&label, &contestants[0], device)?;
    }
    Ok(())
}

/// Goes on with a run that has not failed. Its failure is recorded, and stops no other.
fn attempt(run: &mut Run, work: impl FnOnce(&mut Run) -> Result<()>) {
    if run.error.is_none() {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(run)));
        let outcome = outcome.unwrap_or_else(|_| bail!("it panicked"));
        run.error = outcome.err().map(|error| format!("{error:#}"));
    }
}

fn loss_curve(contestant: &Contestant) -> Result<Vec<f64>> {
    let mut trainer = (contestant.start)(0.0)?;
    let losses = Vec::from_iter((0..RECIPE.curve_steps).map(|_| trainer.step()));
    let read = losses.into_iter().enumerate().map(|(step, loss)| {
        let loss = loss.try_into_vec_as::<f32>()?[0];
        ensure!(loss.is_finite(), "the loss is {loss} at step {step}");
        Ok((f64::from(loss) * 1e6).round() / 1e6)
    });
    read.collect()
}

/// Runs the very steps that will be timed, so that nothing is left to compile or tune.
fn warm_up(contestant: &Contestant, device: &Device) -> Result<()> {
    let mut trainer = (contestant.start)(RECIPE.dropout)?;
    for passes in [1, 1, RECIPE.passes] {
        step_time(&mut *trainer, passes, device)?;
    }
    Ok(())
}

fn rounds(contestant: &Contestant, millis: usize, device: &Device) -> Result<Vec<f64>> {
    let mut trainer = (contestant.start)(RECIPE.dropout)?;
    let mut step_us = |passes| Ok(step_time(&mut *trainer, passes, device)?.as_secs_f64() * 1e6);
    // The first pass uploads the weights and makes the optimizer's state.
    step_us(1)?;
    let pass_us = step_us(1)? * RECIPE.batches as f64;
    let passes = RECIPE.passes.max((millis as f64 * 1e3 / pass_us) as usize);
    (0..RECIPE.rounds).map(|_| step_us(passes)).collect()
}

/// Weights, optimizer state, activations and gradients. The batches are there already.
fn peak_bytes(contestant: &Contestant, device: &Device) -> Result<u64> {
    let mut outcome = Ok(());
    let peak = launches::peak_bytes(device, || {
        outcome = (contestant.start)(RECIPE.dropout).map(|mut trainer| {
            trainer.run(1);
            // Fusion skips work whose results are dropped first.
            device.flush().expect("the device runs the benchmark");
        });
    })?;
    outcome.map(|()| peak)
}
