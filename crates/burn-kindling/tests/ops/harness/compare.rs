//! Comparing results with the oracle's.

use std::panic::{AssertUnwindSafe, catch_unwind};

use burn::tensor::DType;
use kindling_catalogue::Operand;

use super::{Array, device, tolerances};

#[track_caller]
pub fn assert_close(actual: &Array, expected: &Array, dtype: DType, context: &str) {
    let (relative, absolute) = tolerances(dtype, expected);
    assert_within(actual, expected, relative, absolute, context);
}

/// As [`assert_close`], with the tolerance that the catalogue gives `operand`.
#[track_caller]
pub fn assert_agrees(
    operand: &Operand,
    actual: &Array,
    expected: &Array,
    dtype: DType,
    context: &str,
) {
    let (relative, absolute) = (operand.tolerance)(dtype, expected);
    assert_within(
        actual,
        expected,
        relative,
        absolute,
        &format!("`{}` in {context}", operand.name),
    );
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
