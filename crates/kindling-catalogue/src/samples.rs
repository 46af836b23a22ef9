//! Seeded test data.

use std::ops::RangeInclusive;

use crate::Array;

/// Multiples of 1/32 in -4..4. Every float type holds them exactly, and they often tie.
pub fn random(shape: &[usize], seed: u64) -> Array {
    let mut rng = fastrand::Rng::with_seed(seed);
    Array::from_fn(shape, |_| f64::from(rng.i32(-128..128)) / 32.0)
}

/// As [`random`], with about one element in `rarity` a NaN or an infinity.
pub fn with_specials(shape: &[usize], rarity: usize, seed: u64) -> Array {
    let specials = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    let mut rng = fastrand::Rng::with_seed(!seed);
    let mut array = random(shape, seed);
    for value in &mut array.data {
        if let Some(&special) = specials.get(rng.usize(..3 * rarity)) {
            *value = special;
        }
    }
    array
}

/// Evenly spaced values, shuffled. Where f32 can tell them apart, every maximum has one right
/// gradient. They fill an f32's mantissa, so any change in the order of a sum shows.
pub fn distinct(shape: &[usize], [low, high]: [f64; 2], seed: u64) -> Array {
    let count: usize = shape.iter().product();
    let value = |step| low + (high - low) * (step as f64 + 1.0 / 3.0) / count as f64;
    let mut values = Vec::from_iter((0..count).map(|step| f64::from(value(step) as f32)));
    fastrand::Rng::with_seed(seed).shuffle(&mut values);
    Array::new(shape, values)
}

/// The lengths of `count` segments.
pub fn random_lengths(count: usize, range: RangeInclusive<usize>) -> Vec<usize> {
    let mut rng = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| rng.usize(range.clone())).collect()
}
