//! Test data.

use super::Array;

pub const INF: f64 = f64::INFINITY;
pub const NAN: f64 = f64::NAN;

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
