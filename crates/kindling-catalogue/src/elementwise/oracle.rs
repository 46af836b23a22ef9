//! The binary ops, with broadcasting. Slopes come from dual numbers, not from a second table.

use std::f64::consts::TAU;
use std::ops::{Add, Div, Mul, Sub};

use kindling_kernels::elementwise::{BinaryOp, Condition};

use crate::Array;

/// A number, and its slope with respect to one input.
#[derive(Clone, Copy)]
struct Dual(f64, f64);

/// Chains slopes. What does not move has no effect, even through an infinite slope.
fn chain(outer: f64, inner: f64) -> f64 {
    if outer == 0.0 || inner == 0.0 {
        0.0
    } else {
        outer * inner
    }
}

fn constant(value: impl Into<f64>) -> Dual {
    Dual(value.into(), 0.0)
}

impl Add for Dual {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl Sub for Dual {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1)
    }
}

impl Mul for Dual {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        self.with(other, self.0 * other.0, [other.0, self.0])
    }
}

impl Div for Dual {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        self.with(
            other,
            self.0 / other.0,
            [1.0 / other.0, -self.0 / (other.0 * other.0)],
        )
    }
}

impl Dual {
    fn with(self, other: Self, value: f64, slopes: [f64; 2]) -> Self {
        Self(value, chain(slopes[0], self.1) + chain(slopes[1], other.1))
    }

    fn abs(self) -> Self {
        Self(
            self.0.abs(),
            if self.0 == 0.0 {
                0.0
            } else {
                self.0.signum() * self.1
            },
        )
    }

    fn exp(self) -> Self {
        Self(self.0.exp(), chain(self.0.exp(), self.1))
    }

    fn ln(self) -> Self {
        Self(self.0.ln(), chain(1.0 / self.0, self.1))
    }

    fn pow(self, other: Self) -> Self {
        let (a, b) = (self.0, other.0);
        let by_b = if a == 0.0 && b >= 0.0 {
            0.0
        } else {
            a.powf(b) * a.ln()
        };
        self.with(other, a.powf(b), [chain(b, a.powf(b - 1.0)), by_b])
    }

    /// The remainder `rest` of `self` by `other`.
    fn leaving(self, other: Self, rest: f64) -> Self {
        self.with(other, rest, [1.0, -((self.0 - rest) / other.0).round()])
    }
}

fn meets(x: f64, condition: Condition) -> bool {
    match condition {
        Condition::Eq(c) => x == c,
        Condition::Ne(c) => x != c,
        Condition::Lt(c) => x < c,
        Condition::Le(c) => x <= c,
        Condition::Gt(c) => x > c,
        Condition::Ge(c) => x >= c,
        Condition::AbsEq(c) => x.abs() == c,
        Condition::AbsNe(c) => x.abs() != c,
        Condition::AbsLt(c) => x.abs() < c,
        Condition::AbsLe(c) => x.abs() <= c,
        Condition::AbsGt(c) => x.abs() > c,
        Condition::AbsGe(c) => x.abs() >= c,
        Condition::Within { value, epsilon } => (x - value).abs() <= epsilon,
        Condition::Outside { value, epsilon } => (x - value).abs() > epsilon,
        Condition::Nan => x.is_nan(),
        Condition::Infinite => x.is_infinite(),
        other => panic!("the oracle lacks {other:?}"),
    }
}

fn evaluate(op: BinaryOp, a: Dual, b: Dual) -> Dual {
    let (u, v, one) = (a.0, b.0, constant(1));
    let choose = |takes_b: bool| if takes_b { b } else { a };
    let extremum = |beats: bool| choose(!u.is_nan() && (v.is_nan() || beats));
    match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a / b,
        BinaryOp::Pow => a.pow(b),
        BinaryOp::Atan2 if u == 0.0 && v == 0.0 => constant(u.atan2(v)),
        BinaryOp::Atan2 => a.with(b, u.atan2(v), [v, -u].map(|side| side / (u * u + v * v))),
        BinaryOp::ReverseSub => b - a,
        BinaryOp::ReverseDiv => b / a,
        BinaryOp::ReversePow => b.pow(a),
        BinaryOp::ReverseMod => evaluate(BinaryOp::FloorMod, b, a),
        BinaryOp::Max => extremum(v > u),
        BinaryOp::Min => extremum(v < u),
        BinaryOp::AbsMax => extremum(v.abs() > u.abs()),
        BinaryOp::AbsMin => extremum(v.abs() < u.abs()),
        BinaryOp::Copy => b,
        BinaryOp::SquaredDiff => (a - b) * (a - b),
        BinaryOp::SafeDiv if v == 0.0 => constant(0),
        BinaryOp::SafeDiv => a / b,
        BinaryOp::FloorDiv => constant((u / v).floor()),
        BinaryOp::TruncDiv => constant((u / v).trunc()),
        BinaryOp::FloorMod => a.leaving(b, if u % v * v < 0.0 { u % v + v } else { u % v }),
        BinaryOp::FMod => a.leaving(b, u % v),
        BinaryOp::Remainder => a.leaving(b, u - (u / v).round_ties_even() * v),
        BinaryOp::Eq => constant(u == v),
        BinaryOp::Ne => constant(u != v),
        BinaryOp::Lt => constant(u < v),
        BinaryOp::Le => constant(u <= v),
        BinaryOp::Gt => constant(u > v),
        BinaryOp::Ge => constant(u >= v),
        BinaryOp::And => constant(u != 0.0 && v != 0.0),
        BinaryOp::Or => constant(u != 0.0 || v != 0.0),
        BinaryOp::Xor => constant((u != 0.0) != (v != 0.0)),
        BinaryOp::Axpy { alpha } => constant(alpha) * a + b,
        BinaryOp::Close { epsilon } => constant((u - v).abs() <= epsilon),
        BinaryOp::RelativeError if u == 0.0 && v == 0.0 => constant(0),
        BinaryOp::RelativeError => (a - b).abs() / (a.abs() + b.abs()),
        BinaryOp::RelativeErrorAbove { threshold, min_abs } => constant(
            evaluate(BinaryOp::RelativeError, a, b).0 > threshold && (u - v).abs() >= min_abs,
        ),
        BinaryOp::PowDerivative => b * a.pow(b - one),
        BinaryOp::LogPoisson { full: true } if u > 1.0 => {
            b.exp() - a * b + a * a.ln() - a + (constant(TAU) * a).ln() / constant(2)
        }
        BinaryOp::LogPoisson { .. } => b.exp() - a * b,
        BinaryOp::SetIf(condition) => choose(meets(v, condition)),
        BinaryOp::ReplaceIf(condition) => choose(meets(u, condition)),
        BinaryOp::LeakyRelu if u < 0.0 => b * a,
        BinaryOp::Elu if u < 0.0 => b * (a.exp() - one),
        BinaryOp::LeakyRelu | BinaryOp::Elu => a,
        BinaryOp::Clip if u.max(-v) > v => b,
        BinaryOp::Clip if u < -v => constant(0) - b,
        BinaryOp::Clip => a,
        other => panic!("the oracle lacks {other:?}"),
    }
}

/// `then(op(x, y), scalar) + z` and the gradients of all three, which have one rank and broadcast
/// to the shape of `grad`.
pub fn formula(
    operands: [&Array; 3],
    op: BinaryOp,
    then: Option<(BinaryOp, f64)>,
    grad: &Array,
) -> (Array, [Array; 3]) {
    let mut grads = operands.map(|operand| operand.map(|_| 0.0));
    let value = Array::from_fn(&grad.shape, |i| {
        let coordinates = grad.coordinates(i);
        let places = operands.map(|operand| {
            let own: Vec<_> = coordinates
                .iter()
                .zip(&operand.shape)
                .map(|(at, size)| at % size)
                .collect();
            operand.position(&own)
        });
        let mut value = 0.0;
        for moving in 0..3 {
            let [x, y, z] =
                [0, 1, 2].map(|n| Dual(operands[n].data[places[n]], f64::from(n == moving)));
            let first = evaluate(op, x, y);
            let result = then.map_or(first, |(then, scalar)| {
                evaluate(then, first, constant(scalar))
            }) + z;
            grads[moving].data[places[moving]] += chain(grad.data[i], result.1);
            value = result.0;
        }
        value
    });
    (value, grads)
}
