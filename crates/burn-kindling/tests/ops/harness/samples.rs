//! Test data.

use super::Array;

pub const INF: f64 = f64::INFINITY;
pub const NAN: f64 = f64::NAN;

/// Multiples of 1/32 in -4..4. Every float type holds them exactly, and they often tie.
pub fn random(shape: &[usize], seed: u64) -> Array {
    let mut rng = fastrand::Rng::with_seed(seed);
    Array::from_fn(shape, |_| f64::from(rng.i32(-128..128)) / 32.0)
}

/// As [`random`], with about one element in `rarity` a NaN or an infinity.
pub fn with_specials(shape: &[usize], rarity: usize, seed: u64) -> Array {
    let mut rng = fastrand::Rng::with_seed(!seed);
    let mut array = random(shape, seed);
    for value in &mut array.data {
        if let Some(&special) = [NAN, INF, -INF].get(rng.usize(..3 * rarity)) {
            *value = special;
        }
    }
    array
}

pub fn random_lengths(count: usize, range: std::ops::RangeInclusive<usize>) -> Vec<usize> {
    let mut rng = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| rng.usize(range.clone())).collect()
}

pub fn vector(values: &[f64]) -> Array {
    Array::new(&[values.len()], values)
}

pub fn column(values: &[f64]) -> Array {
    Array::new(&[values.len(), 1], values)
}

/// Each rotation of `[4, NaN, 6]`, with the place of its NaN.
pub fn nan_rotations() -> [([f64; 3], usize); 3] {
    [
        ([NAN, 6.0, 4.0], 0),
        ([4.0, NAN, 6.0], 1),
        ([6.0, 4.0, NAN], 2),
    ]
}
