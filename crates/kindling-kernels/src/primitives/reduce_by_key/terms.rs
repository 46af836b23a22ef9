//! The sequence that is reduced.

use cubecl::prelude::*;

use crate::primitives::types::{Acc, Width};

/// The key outside the sequence. It is above every row.
pub(super) const NO_KEY: u32 = u32::MAX;

/// Rows of vectors, in the order of their keys. They are computed as they are read, so a gather
/// before the reduction stores nothing.
#[cube]
pub(crate) trait Terms: LaunchArg + Sized + Send + Sync {
    fn count(&self) -> usize;

    /// The key of a term that exists.
    fn key(&self, index: usize) -> u32;

    /// One vector of a term that exists.
    fn term(&self, index: usize, vector: usize) -> Vector<Acc, Width>;

    /// Whether a term that exists is left out. A row whose terms all are gets zeros.
    fn is_skipped(&self, index: usize) -> bool;

    /// The number of terms whose key is below `key`.
    fn start(&self, key: usize) -> usize;

    /// The number of terms of `key` that are not skipped. Only means need it.
    fn size(&self, key: usize) -> usize;
}

/// The key at any `index`, even one that wrapped below zero.
#[cube]
pub(super) fn key_at<T: Terms>(terms: &T, index: usize) -> u32 {
    let held = index.min(terms.count() - 1);
    select(index == held, terms.key(held), NO_KEY)
}

/// The number of terms whose key is below `key`, by bisection.
#[cube]
pub(crate) fn lower_bound<T: Terms>(terms: &T, key: u32) -> usize {
    let mut low = 0usize;
    let mut high = terms.count();
    while low < high {
        let middle = (low + high) / 2;
        let below = terms.key(middle) < key;
        low = select(below, middle + 1, low);
        high = select(below, high, middle);
    }
    low
}
