//! The wait for kernels to be compiled: making it shorter, and saying what it is.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use burn::tensor::Device;
use burn_kindling::is_accelerated;
use cubecl::config::cache::CacheConfig;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};

/// A wait that is shorter than this needs no explaining.
const NOTICEABLE: Duration = Duration::from_secs(1);

/// Makes CubeCL keep compiled kernels on disk, in `folder` or else where it keeps what it has tuned.
/// It has no effect once a device has been used.
pub fn cache_kernels(folder: Option<&Path>) {
    let mut config = CubeClRuntimeConfig::from_current_dir().override_from_env();
    config.compilation.cache = true;
    if let Some(folder) = folder {
        config.environment.path = CacheConfig::Directory(folder.to_owned());
    }
    CubeClRuntimeConfig::try_set(config);
}

/// Runs `work`, which is to end by waiting for `device`. If that takes long, this says on standard
/// error that it waits for `what` and its kernels, and then how long it took.
pub fn waiting_for<T>(what: &str, device: &Device, work: impl FnOnce() -> T) -> T {
    if !is_accelerated(device) {
        return work();
    }
    let (started, (finished, end)) = (Instant::now(), mpsc::channel::<()>());
    thread::scope(|scope| {
        scope.spawn(move || {
            if end.recv_timeout(NOTICEABLE) == Err(RecvTimeoutError::Timeout) {
                let cache = cubecl::environment::path();
                eprintln!(
                    "waiting for {what}, while kernels are compiled or loaded from {}",
                    cache.display()
                );
                end.recv().ok();
                eprintln!("{what} took {:.1} s", started.elapsed().as_secs_f64());
            }
        });
        let _finished = finished;
        work()
    })
}
