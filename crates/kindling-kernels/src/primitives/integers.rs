//! Integers that the host has not checked, of any width and sign.

use cubecl::prelude::*;

use crate::launch::Strided;

/// `value`, held within `0..=limit`.
#[cube]
pub(crate) fn clamped<K: Int>(value: K, limit: u32) -> u32 {
    let narrow = u32::cast_from(value);
    let held = select(K::cast_from(narrow) == value, narrow.min(limit), limit);
    select(value < K::from_int(0), 0u32, held)
}

/// How many of the first `count` of `keys` are below `key`, by bisection. Even if they are not
/// sorted, a larger `key` never gives less.
#[cube]
pub(crate) fn count_below<K: Int>(keys: &Strided<K, Const<1>>, count: usize, key: u32) -> usize {
    let mut low = 0usize;
    let mut high = count;
    while low < high {
        let middle = low + (high - low) / 2;
        let below = clamped::<K>(keys.element(middle), key) < key;
        low = select(below, middle + 1, low);
        high = select(below, high, middle);
    }
    low
}
