//! Time and memory of a call that only queues work.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use burn::tensor::Device;
use criterion::{Criterion, SamplingMode};

const SAMPLES: usize = 10;

pub struct Timer {
    criterion: Criterion,
    device: Device,
}

impl Timer {
    pub fn new(device: Device, millis: u64) -> Self {
        let criterion = Criterion::default()
            .sample_size(SAMPLES)
            .warm_up_time(Duration::from_millis(millis.div_ceil(4)))
            .measurement_time(Duration::from_millis(millis))
            .nresamples(1001)
            .without_plots();
        Self { criterion, device }
    }

    /// The median over criterion's samples, each a batch of back-to-back calls by the wall clock.
    pub fn microseconds(&mut self, group: &str, name: &str, mut call: impl FnMut()) -> f64 {
        // Compiling and tuning happen here, outside criterion's own warm-up.
        self.batch(2, &mut call);
        let mut samples = Vec::new();
        let device = self.device.clone();
        let mut group = self.criterion.benchmark_group(group);
        group
            .sampling_mode(SamplingMode::Flat)
            .bench_function(name, |bencher| {
                bencher.iter_custom(|calls| {
                    let elapsed = timed_batch(&device, calls, &mut call);
                    samples.push(elapsed.as_secs_f64() * 1e6 / calls as f64);
                    elapsed
                });
            });
        group.finish();
        let mut measured = samples.split_off(samples.len() - SAMPLES);
        measured.sort_by(f64::total_cmp);
        measured[SAMPLES / 2]
    }

    /// The most memory that `call` adds to what is in use. The allocator keeps no peak in bytes,
    /// so a second thread samples it over several calls.
    pub fn peak_bytes(&self, mut call: impl FnMut()) -> u64 {
        let in_use = || {
            self.device
                .memory_pool_usage()
                .map_or(0, |usage| usage.bytes_in_use)
        };
        self.batch(1, &mut call);
        let (before, done) = (in_use(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            let sampler = scope.spawn(|| {
                let mut peak = before;
                while !done.load(Ordering::Relaxed) {
                    peak = peak.max(in_use());
                }
                peak - before
            });
            for _ in 0..SAMPLES {
                self.batch(1, &mut call);
            }
            done.store(true, Ordering::Relaxed);
            sampler.join().expect("the sampler does not panic")
        })
    }

    fn batch(&self, calls: u64, call: &mut impl FnMut()) {
        timed_batch(&self.device, calls, call);
    }
}

fn timed_batch(device: &Device, calls: u64, call: &mut impl FnMut()) -> Duration {
    let start = Instant::now();
    for _ in 0..calls {
        call();
    }
    device.sync().expect("the device runs the benchmark");
    start.elapsed()
}
