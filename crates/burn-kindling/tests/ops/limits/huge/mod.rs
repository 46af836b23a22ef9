//! Tensors of more than 2^31 elements.

mod dense;
mod public;
mod ragged;
mod scan;
mod tiling;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Held by whichever test has huge tensors, as a device has room for one at a time.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}
