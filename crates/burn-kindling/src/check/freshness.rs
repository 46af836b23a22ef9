//! Clones that a refill has left behind.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Held by a value that can be refilled in place. Its earlier clones would see the new contents on
/// some backends and the old on others, so they are refused on all.
#[derive(Clone, Default)]
pub(crate) struct Freshness {
    outdated: Arc<AtomicBool>,
}

impl Freshness {
    /// Outdates every clone but this one.
    pub fn renew(&mut self) {
        std::mem::take(self).outdated.store(true, Ordering::Relaxed);
    }

    pub fn is_outdated(&self) -> bool {
        self.outdated.load(Ordering::Relaxed)
    }

    /// `owner` is the name of the value's type.
    pub fn check(&self, owner: &str) {
        assert!(
            !self.is_outdated(),
            "{owner}: this clone is outdated, because another has been refilled since it was made"
        );
    }
}
