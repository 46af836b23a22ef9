//! Comparing results with the oracle's.

use std::panic::{AssertUnwindSafe, catch_unwind};

use burn::tensor::DType;

use super::{Array, device};

/// The error allowed: one rounding to `dtype` of each value, and the noise of accumulating in f32
/// or f64, which scales with the largest value.
pub fn tolerances(dtype: DType, expected: &Array) -> (f64, f64) {
    let (relative, noise) = match dtype {
        DType::F16 => (2f64.powi(-10), 2e-6),
        DType::BF16 => (2f64.powi(-8), 2e-6),
        DType::F32 => (2e-6, 2e-6),
        DType::F64 => (1e-13, 1e-13),
        _ => (0.0, 0.0),
    };
    (relative, noise * largest_magnitude(expected))
}

/// Among the finite elements.
pub fn largest_magnitude(array: &Array) -> f64 {
    let finite = array.data.iter().filter(|value| value.is_finite());
    finite.fold(0.0, |largest, value| value.abs().max(largest))
}

#[track_caller]
pub fn assert_close(actual: &Array, expected: &Array, dtype: DType, context: &str) {
    let (relative, absolute) = tolerances(dtype, expected);
    assert_within(actual, expected, relative, absolute, context);
}

/// Infinities and NaNs must match exactly.
#[track_caller]
pub fn assert_within(
    actual: &Array,
    expected: &Array,
    relative: f64,
    absolute: f64,
    context: &str,
) {
    assert_eq!(actual.shape, expected.shape, "{context}: shape");
    for (i, (&a, &e)) in actual.data.iter().zip(&expected.data).enumerate() {
        let near = e.is_finite() && (a - e).abs() <= relative * e.abs() + absolute;
        assert!(
            a == e || (a.is_nan() && e.is_nan()) || near,
            "{context}: element {:?} of {:?} is {a:e}, not {e:e}",
            expected.coordinates(i),
            expected.shape
        );
    }
}

#[track_caller]
pub fn assert_exact(actual: &Array, expected: &Array, context: &str) {
    assert_within(actual, expected, 0.0, 0.0, context);
}

/// Asserts that `call` itself panics, with all of `parts` in its message, and leaves the device sound.
#[track_caller]
pub fn assert_refused<T>(call: impl FnOnce() -> T, parts: &[&str]) {
    let panic = catch_unwind(AssertUnwindSafe(call))
        .err()
        .expect("the call should panic");
    let literal = panic.downcast_ref::<&str>().copied();
    let message = literal
        .or(panic.downcast_ref::<String>().map(String::as_str))
        .unwrap();
    for part in parts {
        assert!(message.contains(part), "{message:?} lacks {part:?}");
    }
    // Nothing reads the call's inputs, and a driver can crash if the process exits while they are queued.
    device().sync().unwrap();
}
