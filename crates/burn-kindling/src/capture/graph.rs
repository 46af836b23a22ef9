//! Recording a device's launches, and noticing those that a replay would get wrong.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn::backend::{Backend, BackendGraph, Dispatch, ExecutionError};
use burn::tensor::{Device, StreamId};
use cubecl::logging::{LaunchObservation, LaunchObserver};

/// Recorded launches. CubeCL keeps the memory that they use from any other tensor.
pub(super) struct Graph {
    launches: BackendGraph<Dispatch>,
    device: Device,
    stream: StreamId,
}

impl Graph {
    /// # Safety
    ///
    /// No other stream may be using a buffer that the launches write, and each that they read must
    /// hold what its kernels can take.
    #[track_caller]
    pub unsafe fn replay(&self) -> Result<(), String> {
        if StreamId::current() != self.stream {
            return Err("it was recorded on another stream".to_owned());
        }
        // SAFETY: the graph guards its own memory, this is its stream, and the caller answers for
        // the rest.
        unsafe { Dispatch::graph_replay(self.device.as_dispatch(), &self.launches) }.map_err(cause)
    }
}

/// The time from getting a device ready for a recording to the end of that recording. What is to be
/// recorded must first run in it, so that the memory which it needs is there.
pub(super) struct Window {
    device: Device,
    is_open: bool,
    _turn: MutexGuard<'static, ()>,
}

impl Window {
    pub fn open(device: &Device) -> Result<Self, String> {
        /// On CUDA another thread's sync spoils a recording, and a process has one launch observer.
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        Dispatch::graph_prepare(device.as_dispatch()).map_err(cause)?;
        Ok(Self {
            device: device.clone(),
            is_open: true,
            _turn: turn,
        })
    }

    /// Whether the device's runtime has graphs.
    pub fn can_record(device: &Device) -> bool {
        let start = |_window: Window| Dispatch::graph_start_capture(device.as_dispatch()).is_ok();
        Self::open(device).is_ok_and(start)
    }

    /// Runs `work` to its end. Its result is held until then, or Fusion would skip the work.
    pub fn rehearse<T>(&self, work: impl FnOnce() -> T) -> Result<T, String> {
        self.device.sync().map_err(cause)?;
        let result = work();
        self.device.sync().map_err(cause)?;
        Ok(result)
    }

    /// As [`Self::rehearse`], but fails if `work` draws from Burn's generator. Its seeds are
    /// arguments of its kernel, which a replay repeats.
    pub fn rehearse_without_burns_generator<T>(
        &self,
        work: impl FnOnce() -> T,
    ) -> Result<T, String> {
        self.device.sync().map_err(cause)?;
        let watch = Arc::new(GeneratorWatch {
            stream: StreamId::current(),
            has_drawn: AtomicBool::new(false),
        });
        let _observation = LaunchObservation::new(watch.clone());
        let result = self.rehearse(work)?;
        if watch.has_drawn.load(Ordering::Relaxed) {
            return Err(
                "it draws from Burn's generator, as `Dropout` does, and a replay would \
                        repeat the same numbers; use `FusedDropout`"
                    .to_owned(),
            );
        }
        Ok(result)
    }

    /// Records `work` without running it. If that fails, whatever it would have written is lost.
    pub fn record<T>(mut self, work: impl FnOnce() -> T) -> Result<(Graph, T), String> {
        self.device.sync().map_err(cause)?;
        Dispatch::graph_start_capture(self.device.as_dispatch()).map_err(cause)?;
        // It has just been rehearsed, so a panic comes of the recording.
        let result = catch_unwind(AssertUnwindSafe(work));
        self.is_open = false;
        let launches = Dispatch::graph_stop_capture(self.device.as_dispatch());
        let result = result.map_err(|_| {
            "it panicked while being recorded, as it does if it reads a tensor back".to_owned()
        })?;
        let graph = Graph {
            launches: launches.map_err(cause)?,
            device: self.device.clone(),
            stream: StreamId::current(),
        };
        Ok((graph, result))
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        if self.is_open {
            // This closes the window in any state, and fails if there is no recording to return.
            Dispatch::graph_stop_capture(self.device.as_dispatch()).ok();
        }
    }
}

struct GeneratorWatch {
    stream: StreamId,
    has_drawn: AtomicBool,
}

impl LaunchObserver for GeneratorWatch {
    fn launched(&self, kernel: &'static str) {
        if kernel.contains("cubek_random") && StreamId::current() == self.stream {
            self.has_drawn.store(true, Ordering::Relaxed);
        }
    }
}

fn cause(error: ExecutionError) -> String {
    let words = error.to_string();
    format!(
        "the runtime says: {}",
        Vec::from_iter(words.split_whitespace()).join(" ")
    )
}
