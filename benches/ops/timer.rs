//! Time and memory of a call that only queues work.

use std::time::{Duration, Instant};

use burn::tensor::Device;
use criterion::{Criterion, SamplingMode};
use cubecl::future::block_on;
use cubecl::prelude::Client;
use cubecl::server::ProfileError;
use kindling_bench::launches;

use super::report::Figures;

const SAMPLES: usize = 10;
/// A median this far above the fastest batch shows that the host stalled, so it is measured again.
const STALLED: f64 = 1.04;
const ATTEMPTS: usize = 4;
/// The most untimed calls before a batch. CubeCL passes work on 32 tasks at a time, so an idle
/// device would otherwise start each batch a few hundred microseconds late.
const LEAD_IN: u64 = 16;
/// A call slower than this, or than a sample's part of the budget, is timed alone and then in one
/// batch, without criterion.
const SLOW: Duration = Duration::from_millis(2);
const SLOW_BATCH: Duration = Duration::from_millis(10);
/// A call slower than this is timed only twice.
const VERY_SLOW: Duration = Duration::from_millis(500);
/// Enough calls in a row for Fusion to skip or merge some, if it is going to.
const COUNTED_CALLS: usize = 16;
const MOST_BUSY_CALLS: u64 = 256;
const HEALTHY: &str = "the device runs the benchmark";

pub struct Timer {
    criterion: Criterion,
    clock: Clock,
    /// The time to spend on each figure.
    budget: Duration,
}

struct Clock {
    device: Device,
    client: Client,
}

impl Timer {
    pub fn new(device: Device, client: Client, millis: u64) -> Self {
        let budget = Duration::from_millis(millis);
        let criterion = Criterion::default()
            .sample_size(SAMPLES)
            .warm_up_time(Duration::from_millis(millis.div_ceil(4)))
            .measurement_time(budget)
            .nresamples(1001)
            .without_plots();
        Self {
            criterion,
            clock: Clock { device, client },
            budget,
        }
    }

    /// The median over criterion's samples, each a batch of back-to-back calls. If the host
    /// stalled, it is the lowest median of several attempts.
    pub fn microseconds(&mut self, group: &str, name: &str, mut call: impl FnMut()) -> f64 {
        // Compiling and tuning happen here, outside criterion's own warm-up.
        let first = self.clock.batch(0, 1, &mut call);
        let second = self.clock.batch(0, 1, &mut call);
        if second > VERY_SLOW {
            return first.min(second).as_secs_f64() * 1e6;
        }
        let once = self.clock.batch(0, 1, &mut call);
        if once > SLOW.min(self.budget / SAMPLES as u32) {
            let calls = (SLOW_BATCH.min(self.budget).div_duration_f64(once) as u32).max(1);
            let batch = self
                .clock
                .batch(u64::from(calls) - 1, calls.into(), &mut call);
            return once.min(batch / calls).as_secs_f64() * 1e6;
        }
        let mut lowest = f64::INFINITY;
        for _ in 0..ATTEMPTS {
            let samples = self.sorted_samples(group, name, &mut call);
            let median = samples[SAMPLES / 2];
            lowest = lowest.min(median);
            if median < STALLED * samples[0] {
                break;
            }
        }
        lowest
    }

    /// The figures of one call whose work is the host's, beside which compiling is nothing.
    pub fn on_host(&self, call: impl FnMut()) -> Figures {
        let start = Instant::now();
        let peak_bytes = self.peak_bytes(call);
        Figures {
            microseconds: start.elapsed().as_secs_f64() * 1e6,
            peak_bytes,
            clock_mhz: None,
        }
    }

    /// The time of one call, compiling included.
    pub fn once(&self, mut call: impl FnMut()) -> f64 {
        self.clock.batch(0, 1, &mut call).as_secs_f64() * 1e6
    }

    fn sorted_samples(&mut self, group: &str, name: &str, call: &mut impl FnMut()) -> Vec<f64> {
        let mut samples = Vec::new();
        let mut group = self.criterion.benchmark_group(group);
        group
            .sampling_mode(SamplingMode::Flat)
            .bench_function(name, |bencher| {
                bencher.iter_custom(|calls| {
                    let elapsed = self.clock.batch(calls.min(LEAD_IN), calls, call);
                    samples.push(elapsed.as_secs_f64() * 1e6 / calls as f64);
                    elapsed
                });
            });
        group.finish();
        let mut measured = samples.split_off(samples.len() - SAMPLES);
        measured.sort_by(f64::total_cmp);
        measured
    }

    /// Loads the device with `call` for a short while, as timing it does.
    pub fn keep_busy(&self, call: &mut impl FnMut()) {
        let once = self.clock.batch(0, 1, call);
        let calls = SLOW_BATCH.div_duration_f64(once) as u64;
        self.clock.batch(0, calls.clamp(1, MOST_BUSY_CALLS), call);
    }

    /// Prints where the device spends one `call`.
    pub fn print_kernels(&self, mut call: impl FnMut()) {
        let work = || (0..SAMPLES).for_each(|_| call());
        launches::print_kernels(&self.clock.device, SAMPLES, work).expect(HEALTHY);
    }

    /// Makes one `call` within an NVTX range. Its name has `_` for all but letters and digits, since
    /// Nsight's filters give a meaning to many other characters.
    pub fn mark(&self, name: &str, mut call: impl FnMut()) {
        self.clock.device.sync().expect(HEALTHY);
        let name = name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
        // Not a pushed range, which holds for one thread. Another one launches the kernels.
        let _range = nvtx::range!("{name}");
        call();
        self.clock.device.sync().expect(HEALTHY);
    }

    /// How many kernels a fixed number of back-to-back calls launch.
    pub fn launches(&self, mut call: impl FnMut()) -> usize {
        let work = || (0..COUNTED_CALLS).for_each(|_| call());
        launches::count(&self.clock.device, work).expect(HEALTHY)
    }

    /// The most memory that `call` adds to what is in use.
    pub fn peak_bytes(&self, call: impl FnMut()) -> u64 {
        launches::peak_bytes(&self.clock.device, call).expect(HEALTHY)
    }
}

impl Clock {
    /// The time that `calls` take by the device's own clock, gaps between them included. wgpu's
    /// clock sees nothing of calls that launch no kernel, such as a view, so the host times those.
    fn batch(&self, lead_in: u64, calls: u64, call: &mut impl FnMut()) -> Duration {
        let mut run = |calls| {
            (0..calls).for_each(|_| call());
            self.device.flush().expect(HEALTHY);
        };
        run(lead_in);
        let start = Instant::now();
        let window = self.client.profile_start().expect(HEALTHY);
        run(calls);
        let elapsed = self.client.profile_end(window);
        self.device.sync().expect(HEALTHY);
        if let Err(ProfileError::NotMeasured { .. }) = elapsed {
            return start.elapsed();
        }
        let ticks = block_on(elapsed.expect(HEALTHY).resolve());
        ticks.expect(HEALTHY).duration()
    }
}
