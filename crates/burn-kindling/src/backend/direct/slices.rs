//! Sums of slices, element by element.

use super::Real;

/// Adds `terms`, unless they are absent and so empty.
pub(crate) fn add<R: Real>(values: &mut [R], terms: &[R]) {
    for (value, &term) in values.iter_mut().zip(terms) {
        *value += term;
    }
}

/// Adds `terms` to sums that are wide enough for any number of them.
pub(crate) fn accumulate<R: Real>(sums: &mut [f64], terms: &[R]) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum += term.wide();
    }
}

pub(crate) fn round_into<R: Real>(values: &mut [R], sums: &[f64]) {
    for (value, &sum) in values.iter_mut().zip(sums) {
        *value = R::of(sum);
    }
}
