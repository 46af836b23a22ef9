//! The scope in which products may be tiled for their row count.
//!
//! Elsewhere a new row count must compile nothing, and a product of few rows waits on the host anyway.

use std::cell::Cell;

thread_local! {
    static IS_OPEN: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, whose shapes are the same each time that it runs.
pub(crate) fn with_fixed_rows<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_OPEN.set(self.0);
        }
    }

    let _outer = Restore(IS_OPEN.replace(true));
    work()
}

pub(super) fn has_fixed_rows() -> bool {
    IS_OPEN.get()
}
