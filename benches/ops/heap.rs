//! The peak of the host's heap, for ops on Flex.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};

#[global_allocator]
static HEAP: Heap = Heap {
    counts: AtomicBool::new(false),
    added: AtomicIsize::new(0),
    peak: AtomicIsize::new(0),
};

/// The system's allocator, which counts only when asked, so that it slows nothing that is timed.
struct Heap {
    counts: AtomicBool,
    added: AtomicIsize,
    peak: AtomicIsize,
}

/// The most memory that `work` adds to what is in use, on all threads.
pub fn peak_bytes(work: impl FnOnce()) -> u64 {
    HEAP.added.store(0, Relaxed);
    HEAP.peak.store(0, Relaxed);
    HEAP.counts.store(true, Relaxed);
    work();
    HEAP.counts.store(false, Relaxed);
    HEAP.peak.load(Relaxed) as u64
}

impl Heap {
    fn resize(&self, from: usize, to: usize) {
        if self.counts.load(Relaxed) {
            let change = to as isize - from as isize;
            let added = self.added.fetch_add(change, Relaxed) + change;
            self.peak.fetch_max(added, Relaxed);
        }
    }
}

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.resize(0, layout.size());
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        self.resize(0, layout.size());
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        self.resize(layout.size(), size);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.resize(layout.size(), 0);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}
