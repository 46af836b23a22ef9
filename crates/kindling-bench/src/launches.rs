//! Measurements taken at each kernel launch. They slow the host, so time nothing else meanwhile.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use burn::backend::DispatchDevice;
use burn::tensor::Device;
use cubecl::MemoryScope;
use cubecl::future::block_on;
use cubecl::logging::{LaunchObservation, LaunchObserver, ProfileDuration, TimingRequest};
use cubecl::prelude::Client;

const ALL: &str = "all";
const UNPOISONED: &str = "nothing panics under this lock";

/// The CubeCL client behind `device`.
pub fn client_of(device: &Device) -> Result<Client> {
    match device.clone().without_autodiff().as_dispatch() {
        DispatchDevice::Cube(cube) => Ok(cube.client()),
        _ => bail!("the benchmark needs a CubeCL device, not {device:?}"),
    }
}

/// The most memory that `work` adds to what is in use.
///
/// The allocator keeps no peak in bytes. It is read at every launch, when that kernel's inputs
/// and outputs all exist.
pub fn peak_bytes(device: &Device, work: impl FnOnce()) -> Result<u64> {
    struct Gauge {
        client: Client,
        peak: AtomicU64,
    }

    impl Gauge {
        fn read(&self) -> u64 {
            let usage = self.client.memory_report(MemoryScope::Device).usage();
            self.peak.fetch_max(usage.bytes_in_use, Ordering::Relaxed);
            usage.bytes_in_use
        }
    }

    impl LaunchObserver for Gauge {
        fn launched(&self, _kernel: &'static str) {
            self.read();
        }
    }

    let gauge = Arc::new(Gauge {
        client: client_of(device)?,
        peak: AtomicU64::new(0),
    });
    device.sync()?;
    let before = gauge.read();
    observe(device, gauge.clone(), work)?;
    // Leftovers of earlier work that were freed on the way must not hide what this work took.
    let resident = before.min(gauge.read());
    Ok(gauge.peak.load(Ordering::Relaxed) - resident)
}

/// All the launches of one kernel.
#[derive(Clone, Copy, Debug, Default)]
struct KernelTotal {
    launches: usize,
    /// Their time on the device.
    time: Duration,
}

/// Prints a table of the kernels that `work` launches, for one of its `steps` like steps.
pub fn print_kernels(device: &Device, steps: usize, work: impl FnOnce()) -> Result<()> {
    let mut kernels = Vec::from_iter(kernel_totals(device, work)?);
    kernels.sort_by_key(|(_, total)| Reverse(total.time));
    println!("| device us | launches | kernel |");
    for (name, KernelTotal { launches, time }) in kernels {
        let [time, launches] =
            [time.as_secs_f64() * 1e6, launches as f64].map(|all| all / steps as f64);
        println!("| {time:9.1} | {launches:8.1} | {name} |");
    }
    Ok(())
}

/// How many kernels `work` launches.
pub fn count(device: &Device, work: impl FnOnce()) -> Result<usize> {
    let totals = kernel_totals(device, work)?;
    Ok(totals.get(ALL).map_or(0, |total| total.launches))
}

/// By each kernel's type name, and for all together.
fn kernel_totals(
    device: &Device,
    work: impl FnOnce(),
) -> Result<BTreeMap<&'static str, KernelTotal>> {
    #[derive(Default)]
    struct Stopwatch(Mutex<Vec<(&'static str, ProfileDuration)>>);

    impl LaunchObserver for Stopwatch {
        fn launched(&self, _kernel: &'static str) {}

        fn timing(&self) -> TimingRequest {
            TimingRequest::Deferred
        }

        fn profiled(&self, kernel: &'static str, profile: ProfileDuration) {
            self.0.lock().expect(UNPOISONED).push((kernel, profile));
        }
    }

    let stopwatch = Arc::new(Stopwatch::default());
    device.sync()?;
    observe(device, stopwatch.clone(), work)?;
    let mut totals = BTreeMap::<_, KernelTotal>::new();
    for (kernel, profile) in mem::take(&mut *stopwatch.0.lock().expect(UNPOISONED)) {
        let ticks = block_on(profile.resolve()).with_context(|| format!("cannot time {kernel}"))?;
        // Without the generic arguments, which run to pages.
        for name in [kernel.split('<').next().unwrap_or(kernel), ALL] {
            let total = totals.entry(name).or_default();
            total.launches += 1;
            total.time += ticks.duration();
        }
    }
    Ok(totals)
}

fn observe(device: &Device, observer: Arc<dyn LaunchObserver>, work: impl FnOnce()) -> Result<()> {
    let _observation = LaunchObservation::new(observer);
    work();
    Ok(device.sync()?)
}
