//! Each binary op's value and both its slopes, defined once for either stage and both passes.
//! What a kernel does not use of them is never computed.

use cubecl::prelude::*;

use super::ops::{BinaryOp, Condition, OpKind};
use crate::primitives::math::{
    agree, exceeds, exp, infinity, is_nan, nan, times, undercuts, unless_nan,
};

/// An op's value at one point, and its slopes by `a` and by `b`.
#[derive(CubeType)]
pub(super) struct Point<A: Float> {
    pub value: A,
    pub by_a: A,
    pub by_b: A,
}

#[cube]
fn point<A: Float>(value: A, by_a: A, by_b: A) -> Point<A> {
    Point::<A> { value, by_a, by_b }
}

/// `first` and `second` are the op's own numbers.
#[cube]
pub(super) fn evaluate<A: Float>(
    a: A,
    b: A,
    first: A,
    second: A,
    #[comptime] kind: OpKind,
) -> Point<A> {
    let (zero, one) = (A::new(0.0f32), A::new(1.0f32));
    match comptime!(kind.0) {
        BinaryOp::Add => point::<A>(a + b, one, one),
        BinaryOp::Sub => point::<A>(a - b, one, -one),
        BinaryOp::Mul => point::<A>(a * b, b, a),
        BinaryOp::Div => divide::<A>(a, b),
        BinaryOp::Pow => power::<A>(a, b),
        BinaryOp::Atan2 => {
            let squared = a * a + b * b;
            let inverse = select(squared == zero, zero, one / squared);
            // Shader languages leave the origin undefined.
            let angle = select(
                ordered::<A>((a == zero) & (b == zero), a, b),
                zero,
                a.atan2(b),
            );
            point::<A>(angle, b * inverse, -a * inverse)
        }
        BinaryOp::ReverseSub => point::<A>(b - a, -one, one),
        BinaryOp::ReverseDiv => swapped::<A>(divide::<A>(b, a)),
        BinaryOp::ReversePow => swapped::<A>(power::<A>(b, a)),
        BinaryOp::ReverseMod => swapped::<A>(floor_mod::<A>(b, a)),
        BinaryOp::Max => choose::<A>(exceeds::<A>(b, a), a, b),
        BinaryOp::Min => choose::<A>(undercuts::<A>(b, a), a, b),
        BinaryOp::AbsMax => choose::<A>(exceeds::<A>(b.abs(), a.abs()), a, b),
        BinaryOp::AbsMin => choose::<A>(undercuts::<A>(b.abs(), a.abs()), a, b),
        BinaryOp::Copy => point::<A>(b, zero, one),
        BinaryOp::SquaredDiff => {
            point::<A>((a - b) * (a - b), (a - b) + (a - b), (b - a) + (b - a))
        }
        BinaryOp::SafeDiv => either::<A>(
            unless_nan::<A>(b == zero, b),
            flat::<A>(zero),
            divide::<A>(a, b),
        ),
        BinaryOp::FloorDiv => flat::<A>((a / b).floor()),
        BinaryOp::TruncDiv => flat::<A>((a / b).trunc()),
        BinaryOp::FloorMod => floor_mod::<A>(a, b),
        BinaryOp::FMod => truncated_mod::<A>(a, b),
        BinaryOp::Remainder => nearest_mod::<A>(a, b),
        BinaryOp::Eq => truth::<A>(ordered::<A>(a == b, a, b)),
        BinaryOp::Ne => truth::<A>(differs::<A>(a, b)),
        BinaryOp::Lt => truth::<A>(ordered::<A>(a < b, a, b)),
        BinaryOp::Le => truth::<A>(ordered::<A>(a <= b, a, b)),
        BinaryOp::Gt => truth::<A>(ordered::<A>(a > b, a, b)),
        BinaryOp::Ge => truth::<A>(ordered::<A>(a >= b, a, b)),
        BinaryOp::And => truth::<A>(differs::<A>(a, zero) & differs::<A>(b, zero)),
        BinaryOp::Or => truth::<A>(differs::<A>(a, zero) | differs::<A>(b, zero)),
        BinaryOp::Xor => truth::<A>(!agree(differs::<A>(a, zero), differs::<A>(b, zero))),
        BinaryOp::Axpy { .. } => point::<A>(first * a + b, first, one),
        BinaryOp::Close { .. } => truth::<A>(unless_nan::<A>((a - b).abs() <= first, a - b)),
        BinaryOp::RelativeError => relative_error::<A>(a, b),
        BinaryOp::RelativeErrorAbove { .. } => {
            let error = relative_error::<A>(a, b).value;
            let above = (error > first) & ((a - b).abs() >= second);
            truth::<A>(unless_nan::<A>(above, error))
        }
        BinaryOp::PowDerivative => {
            let lower = power::<A>(a, b - one);
            point::<A>(
                times::<A>(b, lower.value),
                times::<A>(b, lower.by_a),
                lower.value + times::<A>(b, lower.by_b),
            )
        }
        BinaryOp::LogPoisson { full } => log_poisson::<A>(a, b, full),
        BinaryOp::SetIf(condition) => choose::<A>(meets::<A>(b, first, second, condition), a, b),
        BinaryOp::ReplaceIf(condition) => {
            choose::<A>(meets::<A>(a, first, second, condition), a, b)
        }
        BinaryOp::LeakyRelu => either::<A>(
            unless_nan::<A>(a < zero, a),
            point::<A>(b * a, b, a),
            point::<A>(a, one, zero),
        ),
        BinaryOp::Elu => {
            let e = exp::<A>(a);
            either::<A>(
                unless_nan::<A>(a < zero, a),
                point::<A>(b * (e - one), b * e, e - one),
                point::<A>(a, one, zero),
            )
        }
        BinaryOp::Clip => {
            let raised = either::<A>(
                ordered::<A>(a < -b, a, b),
                point::<A>(-b, zero, -one),
                point::<A>(a, one, zero),
            );
            either::<A>(
                ordered::<A>(raised.value > b, a, b),
                point::<A>(b, zero, one),
                raised,
            )
        }
    }
}

#[cube]
fn meets<A: Float>(x: A, value: A, epsilon: A, #[comptime] condition: Condition) -> bool {
    match condition {
        Condition::Eq(_) => ordered::<A>(x == value, x, value),
        Condition::Ne(_) => differs::<A>(x, value),
        Condition::Lt(_) => ordered::<A>(x < value, x, value),
        Condition::Le(_) => ordered::<A>(x <= value, x, value),
        Condition::Gt(_) => ordered::<A>(x > value, x, value),
        Condition::Ge(_) => ordered::<A>(x >= value, x, value),
        Condition::AbsEq(_) => ordered::<A>(x.abs() == value, x, value),
        Condition::AbsNe(_) => differs::<A>(x.abs(), value),
        Condition::AbsLt(_) => ordered::<A>(x.abs() < value, x, value),
        Condition::AbsLe(_) => ordered::<A>(x.abs() <= value, x, value),
        Condition::AbsGt(_) => ordered::<A>(x.abs() > value, x, value),
        Condition::AbsGe(_) => ordered::<A>(x.abs() >= value, x, value),
        Condition::Within { .. } => unless_nan::<A>((x - value).abs() <= epsilon, x - value),
        Condition::Outside { .. } => unless_nan::<A>((x - value).abs() > epsilon, x - value),
        Condition::Nan => is_nan::<A>(x),
        Condition::Infinite => unless_nan::<A>(x.abs() == infinity::<A>(), x),
    }
}

/// A `comparison` of `a` and `b`, made false if either is NaN.
#[cube]
fn ordered<A: Float>(comparison: bool, a: A, b: A) -> bool {
    unless_nan::<A>(unless_nan::<A>(comparison, a), b)
}

/// `a != b`, which some kernel compilers take to be false for NaN.
#[cube]
fn differs<A: Float>(a: A, b: A) -> bool {
    (a != b) | is_nan::<A>(a) | is_nan::<A>(b)
}

#[cube]
fn flat<A: Float>(value: A) -> Point<A> {
    point::<A>(value, A::new(0.0f32), A::new(0.0f32))
}

#[cube]
fn truth<A: Float>(holds: bool) -> Point<A> {
    flat::<A>(A::cast_from(holds))
}

#[cube]
fn choose<A: Float>(takes_b: bool, a: A, b: A) -> Point<A> {
    point::<A>(
        select(takes_b, b, a),
        A::cast_from(!takes_b),
        A::cast_from(takes_b),
    )
}

#[cube]
fn either<A: Float>(condition: bool, then: Point<A>, otherwise: Point<A>) -> Point<A> {
    point::<A>(
        select(condition, then.value, otherwise.value),
        select(condition, then.by_a, otherwise.by_a),
        select(condition, then.by_b, otherwise.by_b),
    )
}

#[cube]
fn swapped<A: Float>(at: Point<A>) -> Point<A> {
    point::<A>(at.value, at.by_b, at.by_a)
}

#[cube]
fn sign<A: Float>(x: A) -> A {
    A::cast_from(x > A::new(0.0f32)) - A::cast_from(x < A::new(0.0f32))
}

#[cube]
fn divide<A: Float>(a: A, b: A) -> Point<A> {
    point::<A>(a / b, b.recip(), -(a / b) / b)
}

/// `a^b`. Shader languages leave it undefined unless `a` is positive, so the other cases are ours.
#[cube]
fn raise<A: Float>(a: A, b: A) -> A {
    let (zero, one) = (A::new(0.0f32), A::new(1.0f32));
    let of_zero = select(b > zero, zero, infinity::<A>());
    let magnitude = select(a == zero, of_zero, a.abs().powf(b));
    let odd = (b * A::new(0.5f32)).floor() * A::new(2.0f32) != b;
    let nan = nan::<A>();
    let of_negative = select(b.floor() == b, select(odd, -magnitude, magnitude), nan);
    let signed = select(
        is_nan::<A>(a) | is_nan::<A>(b),
        nan,
        select(a < zero, of_negative, magnitude),
    );
    let is_one = unless_nan::<A>(b == zero, b) | unless_nan::<A>(a == one, a);
    select(is_one, one, signed)
}

#[cube]
fn power<A: Float>(a: A, b: A) -> Point<A> {
    let (zero, value) = (A::new(0.0f32), raise::<A>(a, b));
    let by_b = select((a == zero) & (b >= zero), zero, value * a.ln());
    point::<A>(
        value,
        times::<A>(b, raise::<A>(a, b - A::new(1.0f32))),
        by_b,
    )
}

/// A remainder with one more `b` taken from it, or given back if `count` is -1.
#[cube]
fn take<A: Float>(rest: Point<A>, b: A, count: A) -> Point<A> {
    point::<A>(
        rest.value - times::<A>(count, b),
        rest.by_a,
        rest.by_b - count,
    )
}

/// Exact while the type can count to the quotient, on a device that fuses `fma`.
#[cube]
fn truncated_mod<A: Float>(a: A, b: A) -> Point<A> {
    let (zero, quotient) = (A::new(0.0f32), (a / b).trunc());
    let rest = point::<A>(
        select(quotient == zero, a, fma(-quotient, b, a)),
        A::new(1.0f32),
        -quotient,
    );
    // The division may have rounded to the next whole number, or fallen short of one.
    let direction = sign::<A>(a) * sign::<A>(b);
    let over = A::cast_from(sign::<A>(rest.value) * sign::<A>(a) < zero);
    let under = A::cast_from(rest.value.abs() >= b.abs());
    take::<A>(rest, b, (under - over) * direction)
}

#[cube]
fn floor_mod<A: Float>(a: A, b: A) -> Point<A> {
    let rest = truncated_mod::<A>(a, b);
    let opposed = sign::<A>(rest.value) * sign::<A>(b) < A::new(0.0f32);
    take::<A>(rest, b, -A::cast_from(opposed))
}

#[cube]
fn nearest_mod<A: Float>(a: A, b: A) -> Point<A> {
    let rest = truncated_mod::<A>(a, b);
    let (twice, size) = (rest.value.abs() * A::new(2.0f32), b.abs());
    let odd = (rest.by_b * A::new(0.5f32)).floor() * A::new(2.0f32) != rest.by_b;
    let nearer = A::cast_from((twice > size) | ((twice == size) & odd));
    take::<A>(rest, b, nearer * sign::<A>(a) * sign::<A>(b))
}

#[cube]
fn relative_error<A: Float>(a: A, b: A) -> Point<A> {
    let (size, side) = (a.abs() + b.abs(), sign::<A>(a - b));
    let error = (a - b).abs() / size;
    let at = point::<A>(
        error,
        (side - error * sign::<A>(a)) / size,
        (-side - error * sign::<A>(b)) / size,
    );
    either::<A>(
        unless_nan::<A>(size == A::new(0.0f32), size),
        flat::<A>(size),
        at,
    )
}

#[cube]
fn log_poisson<A: Float>(a: A, b: A, #[comptime] full: bool) -> Point<A> {
    let rate = exp::<A>(b);
    let mut value = rate - a * b;
    let mut by_a = -b;
    if full {
        let (half, counts) = (A::new(0.5f32), a > A::new(1.0f32));
        let stirling = a * a.ln() - a + half * (A::cast_from(std::f64::consts::TAU) * a).ln();
        value += select(counts, stirling, A::new(0.0f32));
        by_a += select(counts, a.ln() + half / a, A::new(0.0f32));
    }
    point::<A>(value, by_a, rate - a)
}
