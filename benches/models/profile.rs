//! Where the time of a step goes.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use burn::tensor::Device;
use kindling_bench::launches::print_kernels;

use super::recipe::RECIPE;
use super::trainer::{Phases, step_time};
use super::version::Version;

const PHASES: [&str; 3] = ["forward", "backward", "optimizer"];
const STEPS: usize = RECIPE.least_steps;

pub fn print(title: &str, version: &Version, device: &Device) -> Result<()> {
    let mut trainer = version.start(RECIPE.dropout, 0)?;
    let trainer = &mut *trainer;
    let parts = trainer.phases().context("a replay has no phases")?;
    // A sync between phases splits fused kernels, so the first such pass may compile.
    phase_times(parts, device)?;
    let phases = phase_times(parts, device)?;
    let whole = step_time(trainer, STEPS, device)?.as_secs_f64() * 1e6;
    println!("\n{title}: a step takes {whole:.0} us back to back");
    println!("| queued us | synced us | phase |");
    for (phase, times) in PHASES.iter().zip(phases) {
        let [queued, synced] = times.map(microseconds_a_step);
        println!("| {queued:9.0} | {synced:9.0} | {phase} |");
    }
    print_kernels(device, STEPS, || trainer.run(STEPS))
}

fn microseconds_a_step(total: Duration) -> f64 {
    total.as_secs_f64() * 1e6 / STEPS as f64
}

/// For each phase, started on an idle device: the time to queue it, and to finish it.
fn phase_times(trainer: &mut dyn Phases, device: &Device) -> Result<[[Duration; 2]; 3]> {
    let mut times = [[Duration::ZERO; 2]; 3];
    device.sync()?;
    for _ in 0..STEPS {
        let loss = timed(&mut times[0], device, || trainer.forward())?;
        let gradients = timed(&mut times[1], device, || trainer.backward(loss))?;
        timed(&mut times[2], device, || trainer.update(gradients))?;
    }
    Ok(times)
}

fn timed<T>(
    [queued, synced]: &mut [Duration; 2],
    device: &Device,
    work: impl FnOnce() -> T,
) -> Result<T> {
    let started = Instant::now();
    let output = work();
    *queued += started.elapsed();
    device.sync()?;
    *synced += started.elapsed();
    Ok(output)
}
