//! The built-in operators on floats, one step at a time.

use crate::backend::direct::Real;

pub(super) trait Operator<R: Real> {
    /// What is remembered of the elements so far.
    type State: Copy;

    fn identity() -> Self::State;

    fn append(state: Self::State, x: R) -> Self::State;

    fn value(state: Self::State) -> R;

    /// The slopes of the state after a step: with respect to the state before it, and to `x`.
    /// `first` says that no element came before.
    fn slopes(before: Self::State, x: R, first: bool) -> (R, R);

    /// The slope of a state's value with respect to that state.
    fn value_slope(_state: Self::State) -> R {
        R::one()
    }
}

pub(super) struct Sum;

impl<R: Real> Operator<R> for Sum {
    type State = f64;

    fn identity() -> f64 {
        0.0
    }

    fn append(state: f64, x: R) -> f64 {
        state + x.wide()
    }

    fn value(state: f64) -> R {
        R::of(state)
    }

    fn slopes(_before: f64, _x: R, _first: bool) -> (R, R) {
        (R::one(), R::one())
    }
}

/// It is kept in `R`, so that it underflows and stays at zero where the kernels' does.
pub(super) struct Product;

impl<R: Real> Operator<R> for Product {
    type State = R;

    fn identity() -> R {
        R::one()
    }

    fn append(state: R, x: R) -> R {
        state * x
    }

    fn value(state: R) -> R {
        state
    }

    fn slopes(before: R, x: R, _first: bool) -> (R, R) {
        (x, before)
    }
}

pub(super) struct Extremum<const MAX: bool>;

impl<const MAX: bool> Extremum<MAX> {
    fn beats<R: Real>(challenger: R, holder: R) -> bool {
        if MAX {
            challenger > holder
        } else {
            challenger < holder
        }
    }

    /// NaN wins, and the holder keeps a tie.
    fn displaces<R: Real>(challenger: R, holder: R) -> bool {
        Self::beats(challenger, holder) || (challenger.is_nan() && !holder.is_nan())
    }
}

impl<R: Real, const MAX: bool> Operator<R> for Extremum<MAX> {
    type State = R;

    fn identity() -> R {
        if MAX {
            R::neg_infinity()
        } else {
            R::infinity()
        }
    }

    fn append(state: R, x: R) -> R {
        // In two steps, the first is one instruction and the second a branch that is seldom taken.
        let extreme = if Self::beats(x, state) { x } else { state };
        if x.is_nan() { x } else { extreme }
    }

    fn value(state: R) -> R {
        state
    }

    fn slopes(before: R, x: R, first: bool) -> (R, R) {
        match first || Self::displaces(x, before) {
            true => (R::zero(), R::one()),
            false => (R::one(), R::zero()),
        }
    }
}

/// A state is the largest element, and the sum of `exp(x - largest)`. The gradient follows that
/// sum, so most slopes are exactly 1, and their rounding errors do not pile up.
pub(super) struct LogSumExp;

/// The factors that bring sums scaled by `exp(-a)` and by `exp(-b)` to the larger one's scale.
fn rescalings<R: Real>(a: R, b: R) -> (R, R) {
    // Equal infinities have no difference.
    let smaller = if a == b {
        R::one()
    } else {
        (-(a - b).abs()).exp()
    };
    if b > a {
        (smaller, R::one())
    } else {
        (R::one(), smaller)
    }
}

impl<R: Real> Operator<R> for LogSumExp {
    type State = (R, f64);

    fn identity() -> (R, f64) {
        (R::neg_infinity(), 1.0)
    }

    fn append((largest, sum): (R, f64), x: R) -> (R, f64) {
        let (for_sum, for_x) = rescalings(largest, x);
        let largest = if x > largest { x } else { largest };
        (largest, sum * for_sum.wide() + for_x.wide())
    }

    fn value((largest, sum): (R, f64)) -> R {
        largest + R::of(sum).ln()
    }

    fn slopes((largest, _): (R, f64), x: R, _first: bool) -> (R, R) {
        let (for_sum, for_x) = rescalings(largest, x);
        (
            for_sum,
            if x == R::neg_infinity() {
                R::zero()
            } else {
                for_x
            },
        )
    }

    fn value_slope((_, sum): (R, f64)) -> R {
        R::of(sum).recip()
    }
}
