//! Sizes that reach each regime of the kernels, and shrink towards the smallest.

use proptest::collection::vec;
use proptest::prelude::*;

/// Now and then 0, and often a multiple of a vector's width.
pub fn width() -> impl Strategy<Value = usize> {
    prop_oneof![
        10 => 1..=9usize,
        8 => (1..=10usize).prop_map(|vectors| 4 * vectors),
        2 => 10..=70usize,
        1 => Just(0),
    ]
}

/// Mostly short segments, with empty and long ones among them.
pub fn lengths() -> impl Strategy<Value = Vec<usize>> {
    let length = prop_oneof![2 => Just(0), 7 => 1..=12usize, 1 => 13..=300usize];
    vec(length, 0..=9)
}

/// Three dims, the last of them a [`width`].
pub fn shape() -> impl Strategy<Value = [usize; 3]> {
    (1..=5usize, 1..=20usize, width()).prop_map(Into::into)
}
