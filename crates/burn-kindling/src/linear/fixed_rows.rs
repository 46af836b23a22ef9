//! The scope in which products may be tiled for their row count.
//!
//! Elsewhere a new row count must compile nothing, and a product of few rows waits on the host anyway.

use std::cell::RefCell;

use crate::scoped::scoped;

thread_local! {
    static IS_OPEN: RefCell<bool> = const { RefCell::new(false) };
}

/// Runs `work`, whose shapes are the same each time that it runs.
pub(crate) fn with_fixed_rows<T>(work: impl FnOnce() -> T) -> T {
    scoped(&IS_OPEN, true, work).0
}

pub(super) fn has_fixed_rows() -> bool {
    IS_OPEN.with_borrow(|is_open| *is_open)
}
