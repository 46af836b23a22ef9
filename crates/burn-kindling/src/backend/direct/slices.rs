//! Sums and products of slices.

use std::iter::zip;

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

/// Several running sums, so that it vectorizes.
pub(crate) fn dot<R: Real>(a: &[R], b: &[R]) -> R {
    const LANES: usize = 8;
    let ((a, rest_of_a), (b, rest_of_b)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let rest: R = zip(rest_of_a, rest_of_b).map(|(&a, &b)| a * b).sum();
    let mut sums = [R::zero(); LANES];
    for (a, b) in zip(a, b) {
        for (sum, (&a, &b)) in zip(&mut sums, zip(a, b)) {
            *sum += a * b;
        }
    }
    sums.into_iter().sum::<R>() + rest
}
