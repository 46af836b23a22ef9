//! Sizes: drawn ones that reach each regime of the kernels, and the benchmarks' own.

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

/// Lengths from `wanted` that add up to `rows`. The last is cut to fit.
pub fn covering(rows: usize, wanted: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let cut_to_fit = wanted.into_iter().scan(rows, |left, len| {
        let (len, done) = (len.min(*left), *left == 0);
        *left -= len;
        (!done).then_some(len)
    });
    cut_to_fit.collect()
}

/// Scatters the numbers from 0 up. Published figures rest on the lengths and ids that it gives.
pub fn scattered(index: u32) -> u32 {
    let hash = index.wrapping_mul(0x9e37_79b1);
    (hash ^ (hash >> 15)).wrapping_mul(0x85eb_ca6b)
}

/// Lengths from 1 to `longest` that add up to `rows`.
pub fn up_to(longest: usize, rows: usize) -> Vec<usize> {
    let length = |index| 1 + (scattered(index) >> 8) as usize % longest;
    covering(rows, (0..).map(length))
}

/// Lengths of at most 20, some of them 0, with `long` ones among them. They add up to `rows`.
pub fn short_and(long: &[usize], rows: usize) -> Vec<usize> {
    let mut rng = fastrand::Rng::with_seed(1);
    let short = std::iter::repeat_with(|| rng.usize(..=20));
    let mut lengths = covering(rows, long.iter().copied().chain(short));
    rng.shuffle(&mut lengths);
    lengths
}

/// As [`short_and`], with half the rows in one segment.
pub fn skewed(rows: usize) -> Vec<usize> {
    short_and(&[rows / 2, rows / 8, 257], rows)
}

/// The benchmarks' 16,384 rows in documents of mixed lengths.
pub fn mixed(scale: Scale) -> Vec<usize> {
    scale.pick([2048, 37, 512, 1100, 200, 199].repeat(4), vec![20, 3, 9])
}

/// The size at which the benchmarks' cases are built.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// The size that their names give.
    Full,
    /// Small enough for any device, to show that every version runs and is right.
    Tiny,
}

impl Scale {
    pub(crate) fn pick<T>(self, full: T, tiny: T) -> T {
        if self == Self::Full { full } else { tiny }
    }

    /// A number of packed rows, which stays enough for several segments.
    pub(crate) fn rows(self, full: usize) -> usize {
        self.pick(full, 256)
    }

    pub(crate) fn size(self, full: usize) -> usize {
        self.pick(full, full.min(32))
    }

    pub(crate) fn shape<const D: usize>(self, full: [usize; D]) -> [usize; D] {
        full.map(|size| self.size(size))
    }
}
