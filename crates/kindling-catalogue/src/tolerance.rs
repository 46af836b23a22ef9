//! The error allowed beside the oracle.

use burn::tensor::DType;

use crate::Array;

/// Gives the relative and the absolute error allowed in a result of some type.
pub type Tolerance = fn(DType, &Array) -> (f64, f64);

/// One rounding to `dtype` of each value, and the noise of accumulating in f32 or f64, which scales
/// with the largest value. Integers must be exact.
pub fn usual(dtype: DType, expected: &Array) -> (f64, f64) {
    let (relative, noise) = match dtype {
        DType::F16 => (2f64.powi(-10), 2e-6),
        DType::BF16 => (2f64.powi(-8), 2e-6),
        DType::F32 => (2e-6, 2e-6),
        DType::F64 => (1e-13, 1e-13),
        _ => (0.0, 0.0),
    };
    (relative, noise * expected.largest_magnitude())
}

/// For a product with a value that was itself rounded to `dtype`, such as a gate's gradient.
pub fn rounded_twice(dtype: DType, expected: &Array) -> (f64, f64) {
    let (relative, absolute) = usual(dtype, expected);
    (2.0 * relative, absolute)
}

/// For a difference with a value that was rounded to `dtype`, such as a logit's gradient. That
/// value's rounding is an absolute error.
pub fn cancelling(dtype: DType, expected: &Array) -> (f64, f64) {
    let (relative, noise) = usual(dtype, expected);
    (relative, noise.max(relative * expected.largest_magnitude()))
}

/// For a sum of many terms that were each rounded to `dtype`, or to TF32 if that is f32, on their way
/// from one op to the next. Such errors are absolute, and a norm can magnify them a few times.
pub fn rounded_terms(dtype: DType, expected: &Array) -> (f64, f64) {
    let (relative, _) = usual(as_factor(dtype), expected);
    (0.0, 2.0 * relative * expected.largest_magnitude())
}

/// The type with as many bits as a factor of `dtype` keeps in a matrix product. f32 may be rounded to
/// TF32, which has those of f16.
pub(crate) fn as_factor(dtype: DType) -> DType {
    match dtype {
        DType::F32 => DType::F16,
        other => other,
    }
}

/// For a sum whose terms had factors rounded to `dtype`, and may cancel to nothing. Its error follows
/// the size of those terms, which is at least `term`.
pub(crate) fn of_terms(term: f64, dtype: DType, expected: &Array) -> (f64, f64) {
    let (relative, _) = usual(dtype, expected);
    let terms = expected.largest_magnitude().max(term);
    (relative, 2.0 * relative * terms)
}
