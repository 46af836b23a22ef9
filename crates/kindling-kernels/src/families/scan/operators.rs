//! The built-in operators, and the slopes that their gradients are made from.

use cubecl::prelude::*;

use crate::primitives::fast_math::{self, ln, reciprocal};
use crate::primitives::math::{
    exceeds, infinity, is_double, is_float, is_nan, scaled, split, times, undercuts, unless_nan,
};
use crate::primitives::operator::{FastPath, Operator, ScanOperator, State};
use crate::primitives::types::{Acc, Stored};

/// An operator whose scan has a gradient.
#[cube]
pub(super) trait Differentiable: ScanOperator {
    /// The slopes of the state after one step: with respect to the state before it, and to its element
    /// `x`. `before` is settled, and `first` says that it stands for no elements.
    fn slopes(before: State<Self::Parts>, x: Acc, first: bool) -> (Acc, Acc);

    /// The slope of a settled state's value with respect to that state.
    fn value_slope(state: State<Self::Parts>) -> Acc;
}

type One = State<Const<1>>;
type Two = State<Const<2>>;
type Four = State<Const<4>>;

#[cube]
fn number(#[comptime] value: i64) -> Acc {
    Acc::from_int(value)
}

#[cube]
fn pair<P: Size>(first: Acc, second: Acc) -> State<P> {
    let mut state = State::<P>::new(first);
    state.insert(1usize, second);
    state
}

/// The product of integers, which wraps and so needs none of [`Product`]'s care.
pub(super) struct WrappingProduct;

#[cube]
impl Operator for WrappingProduct {
    type Parts = Const<1>;

    fn identity() -> One {
        One::new(number(1i64))
    }

    fn lift(x: Acc) -> One {
        One::new(x)
    }

    fn combine(earlier: One, later: One) -> One {
        earlier * later
    }

    fn value(state: One) -> Acc {
        state.extract(0usize)
    }
}

pub(super) struct Extremum<const MAX: bool>;

#[cube]
fn displaces(challenger: Acc, holder: Acc, #[comptime] max: bool) -> bool {
    if max {
        exceeds::<Acc>(challenger, holder)
    } else {
        undercuts::<Acc>(challenger, holder)
    }
}

#[cube]
impl<const MAX: bool> Operator for Extremum<MAX> {
    type Parts = Const<1>;

    fn identity() -> One {
        if is_float::<Acc>() {
            One::new(if comptime!(MAX) {
                -infinity::<Acc>()
            } else {
                infinity::<Acc>()
            })
        } else {
            One::cast_from(if comptime!(MAX) {
                Stored::min_value()
            } else {
                Stored::max_value()
            })
        }
    }

    fn lift(x: Acc) -> One {
        One::new(x)
    }

    fn combine(earlier: One, later: One) -> One {
        let wins = displaces(later.extract(0usize), earlier.extract(0usize), MAX);
        select(wins, later, earlier)
    }

    fn value(state: One) -> Acc {
        state.extract(0usize)
    }
}

#[cube]
impl<const MAX: bool> Differentiable for Extremum<MAX> {
    fn slopes(before: One, x: Acc, first: bool) -> (Acc, Acc) {
        let wins = first | displaces(x, before.extract(0usize), MAX);
        (Acc::cast_from(!wins), Acc::cast_from(wins))
    }

    fn value_slope(_state: One) -> Acc {
        number(1i64)
    }
}

/// The product of floats. That of some elements may leave the type's range where no prefix does,
/// so a state is a fraction, its exponent, and the lowest exponent along the way. The last tells
/// where a serial product would have underflowed and stayed at zero.
pub(super) struct Product;

#[cube]
fn extend(state: Four, factor: Acc, exponent: Acc, lowest: Acc) -> Four {
    let (fraction, carried) = split::<Acc>(state.extract(0usize) * factor);
    let exponent = state.extract(1usize) + exponent + Acc::cast_from(carried);
    let mut extended = pair::<Const<4>>(fraction, exponent);
    extended.insert(2usize, min(min(state.extract(2usize), lowest), exponent));
    extended.insert(3usize, number(0i64));
    extended
}

/// A plain product, with the least and the greatest magnitude along the way.
#[cube]
impl FastPath<Const<4>> for Product {
    fn exists() -> comptime_type!(bool) {
        comptime!(true)
    }

    fn start() -> Four {
        Four::new(number(1i64))
    }

    fn push(partial: Four, x: Acc, _gate: Acc) -> Four {
        let product = partial.extract(0usize) * x;
        let mut next = pair::<Const<4>>(product, min(partial.extract(1usize), product.abs()));
        next.insert(2usize, max(partial.extract(2usize), product.abs()));
        next
    }

    fn finish(partial: Four) -> (Four, bool) {
        let (least, greatest) = (partial.extract(1usize), partial.extract(2usize));
        let (_, lowest) = split::<Acc>(least);
        let (none, lowest) = (<Self as ScanOperator>::identity(), Acc::cast_from(lowest));
        let state = extend(none, partial.extract(0usize), number(0i64), lowest);
        (
            state,
            (least > Acc::cast_from(1e-30f32)) & (greatest < Acc::cast_from(1e30f32)),
        )
    }
}

#[cube]
impl ScanOperator for Product {
    type Parts = Const<4>;
    type FastPath = Self;

    fn identity() -> Four {
        let mut state = Four::new(number(0i64));
        state.insert(0usize, number(1i64));
        state
    }

    fn combine(earlier: Four, later: Four) -> Four {
        let lowest = earlier.extract(1usize) + later.extract(2usize);
        extend(
            earlier,
            later.extract(0usize),
            later.extract(1usize),
            lowest,
        )
    }

    fn append(state: Four, x: Acc, _gate: Acc) -> Four {
        extend(state, x, -number(0i64), state.extract(2usize))
    }

    fn settle(prefix: Four) -> Four {
        let double = is_double::<Acc>();
        let underflow = number(comptime!(if double { -1075i64 } else { -150i64 }));
        let far = number(2000i64);
        let exponent = select(
            prefix.extract(2usize) <= underflow,
            -far,
            prefix.extract(1usize),
        );
        let exponent = i32::cast_from(clamp(exponent, -far, far));
        Four::new(scaled::<Acc>(prefix.extract(0usize), exponent))
    }

    fn advance(state: Four, x: Acc, _gate: Acc) -> Four {
        Four::new(state.extract(0usize) * x)
    }

    fn value(state: Four) -> Acc {
        state.extract(0usize)
    }
}

#[cube]
impl Differentiable for Product {
    fn slopes(before: Four, x: Acc, _first: bool) -> (Acc, Acc) {
        (x, before.extract(0usize))
    }

    fn value_slope(_state: Four) -> Acc {
        number(1i64)
    }
}

/// A state is the largest element, and the sum of `exp(x - largest)`.
pub(super) struct LogSumExp;

#[cube]
fn exp(x: Acc) -> Acc {
    fast_math::exp::<Acc>(x, fast_math::suits::<Stored>())
}

/// The factors that bring sums scaled by `exp(-a)` and by `exp(-b)` to the larger one's scale.
#[cube]
fn rescalings(a: Acc, b: Acc) -> (Acc, Acc) {
    // Equal infinities have no difference.
    let smaller = exp(select(a == b, number(0i64), -(a - b).abs()));
    (
        select(b > a, smaller, number(1i64)),
        select(b > a, number(1i64), smaller),
    )
}

/// The largest element, and the sum of `exp(x)` itself.
#[cube]
impl FastPath<Const<2>> for LogSumExp {
    fn exists() -> comptime_type!(bool) {
        let double = is_double::<Acc>();
        comptime!(!double)
    }

    fn start() -> Two {
        pair::<Const<2>>(-infinity::<Acc>(), number(0i64))
    }

    fn push(partial: Two, x: Acc, _gate: Acc) -> Two {
        let sum = partial.extract(1usize) + exp(x);
        pair::<Const<2>>(max(partial.extract(0usize), x), sum)
    }

    fn finish(partial: Two) -> (Two, bool) {
        let largest = partial.extract(0usize);
        let sum = partial.extract(1usize) * exp(-largest);
        (
            pair::<Const<2>>(largest, sum),
            largest.abs() < number(60i64),
        )
    }
}

#[cube]
impl ScanOperator for LogSumExp {
    type Parts = Const<2>;
    type FastPath = Self;

    fn identity() -> Two {
        pair::<Const<2>>(-infinity::<Acc>(), number(1i64))
    }

    fn combine(earlier: Two, later: Two) -> Two {
        let (a, b) = (earlier.extract(0usize), later.extract(0usize));
        let (for_a, for_b) = rescalings(a, b);
        let sum = earlier.extract(1usize) * for_a + later.extract(1usize) * for_b;
        pair::<Const<2>>(select(b > a, b, a), sum)
    }

    fn append(state: Two, x: Acc, _gate: Acc) -> Two {
        Self::combine(state, pair::<Const<2>>(x, number(1i64)))
    }

    fn settle(prefix: Two) -> Two {
        prefix
    }

    fn advance(state: Two, x: Acc, gate: Acc) -> Two {
        Self::append(state, x, gate)
    }

    fn value(state: Two) -> Acc {
        state.extract(0usize) + ln::<Acc>(state.extract(1usize), fast_math::suits::<Stored>())
    }
}

/// The gradient follows the sum, not its logarithm. Most gates are then exactly 1, so their
/// rounding errors do not pile up along a sequence.
#[cube]
impl Differentiable for LogSumExp {
    fn slopes(before: Two, x: Acc, _first: bool) -> (Acc, Acc) {
        let (for_before, for_x) = rescalings(before.extract(0usize), x);
        (
            for_before,
            select(x == -infinity::<Acc>(), number(0i64), for_x),
        )
    }

    fn value_slope(state: Two) -> Acc {
        reciprocal::<Acc>(state.extract(1usize), fast_math::suits::<Stored>())
    }
}

/// `h = gate * h + x`. A state is the map `h -> offset + factor * h`, offset first.
/// A zero gate forgets even an infinity, so that no grouping can turn one into NaN.
pub(super) struct Recurrence;

/// Plain products, which differ only where a zero meets an infinity or a NaN. That leaves a NaN.
#[cube]
impl FastPath<Const<2>> for Recurrence {
    fn exists() -> comptime_type!(bool) {
        comptime!(true)
    }

    fn start() -> Two {
        <Self as ScanOperator>::identity()
    }

    fn push(partial: Two, x: Acc, gate: Acc) -> Two {
        let offset = gate * partial.extract(0usize) + x;
        pair::<Const<2>>(offset, gate * partial.extract(1usize))
    }

    fn finish(partial: Two) -> (Two, bool) {
        let spoiled = is_nan::<Acc>(partial.extract(0usize) + partial.extract(1usize));
        (partial, !spoiled)
    }
}

#[cube]
impl ScanOperator for Recurrence {
    type Parts = Const<2>;
    type FastPath = Self;

    fn identity() -> Two {
        pair::<Const<2>>(number(0i64), number(1i64))
    }

    fn combine(earlier: Two, later: Two) -> Two {
        let factor = later.extract(1usize);
        let offset = later.extract(0usize) + times::<Acc>(factor, earlier.extract(0usize));
        pair::<Const<2>>(offset, times::<Acc>(factor, earlier.extract(1usize)))
    }

    fn append(state: Two, x: Acc, gate: Acc) -> Two {
        let forgets = unless_nan::<Acc>(gate == number(0i64), gate);
        let offset = select(forgets, x, gate * state.extract(0usize) + x);
        pair::<Const<2>>(offset, select(forgets, gate, gate * state.extract(1usize)))
    }

    fn settle(prefix: Two) -> Two {
        prefix
    }

    fn advance(state: Two, x: Acc, gate: Acc) -> Two {
        Self::append(state, x, gate)
    }

    fn value(state: Two) -> Acc {
        state.extract(0usize)
    }
}
