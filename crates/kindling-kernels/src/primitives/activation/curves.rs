//! The activations beside mish. Each function gives the value and the slope at `x`.
//!
//! Most are `x` times a gate that rises from 0 to 1. Each gate is computed from its own small side,
//! so results keep their relative precision far below zero, and none calls a driver's `tanh` or
//! `erf`, which can be coarse or NaN far from 0.

use cubecl::prelude::*;

use crate::primitives::fast_math::{exp, inverse_sqrt, reciprocal, sigmoids};
use crate::primitives::math::{constant, is_double, is_nan, times};

/// The scale and the cubic term of the gate of [`gelu_tanh`].
pub(super) const GELU_TANH: [f64; 2] = [0.797_884_560_802_865_4, 0.044_715];

/// `x * gate`. A gate that has closed, or has stopped rising, wins over an infinite `x`.
#[cube]
fn gated<A: Float>(x: A, gate: A, gate_slope: A) -> (A, A) {
    (times::<A>(x, gate), gate + times::<A>(x, gate_slope))
}

#[cube]
pub(crate) fn swish<A: Float>(x: A, #[comptime] fast: bool) -> (A, A) {
    let (gate, rest) = sigmoids::<A>(x, fast);
    gated::<A>(x, gate, gate * rest)
}

/// The gate `(1 + tanh(u)) / 2` is `sigmoid(2u)`.
#[cube]
pub(super) fn gelu_tanh<A: Float>(x: A, #[comptime] fast: bool) -> (A, A) {
    let linear = comptime!(2.0 * GELU_TANH[0]);
    let cubic = comptime!(linear * GELU_TANH[1]);
    let (gate, rest) = sigmoids::<A>(
        x * (constant::<A>(linear) + constant::<A>(cubic) * x * x),
        fast,
    );
    let rise = constant::<A>(linear) + constant::<A>(comptime!(3.0 * cubic)) * x * x;
    gated::<A>(x, gate, times::<A>(gate * rest, rise))
}

#[cube]
pub(super) fn dish<A: Float>(x: A, #[comptime] fast: bool) -> (A, A) {
    let one = A::new(1.0f32);
    let inverse = inverse_sqrt::<A>(one + x * x, fast);
    let half_square = A::new(0.5f32) * inverse * inverse;
    // This is `(1 - |x| * inverse) / 2`, without the cancellation.
    let tail = half_square * reciprocal::<A>(one + times::<A>(x.abs(), inverse), fast);
    let gate = select(x < A::new(0.0f32), tail, one - tail);
    gated::<A>(x, gate, half_square * inverse)
}

#[cube]
pub(super) fn gelu<A: Float>(x: A, #[comptime] fast: bool) -> (A, A) {
    let bell = exp::<A>(A::new(-0.5f32) * x * x, fast);
    let tail = if is_double::<A>() {
        A::cast_from(normal_tail_f64(
            f64::cast_from(x.abs()),
            f64::cast_from(bell),
        ))
    } else {
        normal_tail::<A>(x.abs(), bell, fast)
    };
    let gate = select(x < A::new(0.0f32), tail, A::new(1.0f32) - tail);
    gated::<A>(x, gate, bell * constant::<A>(PEAK_DENSITY))
}

/// The normal density at 0, `1 / sqrt(2 pi)`.
const PEAK_DENSITY: f64 = 0.398_942_280_401_432_7;
/// Past this distance the normal density is 0, even in an f64.
const FARTHEST: f32 = 40.0;

/// A minimax fit of `tail / (bell * t)` in `t = 1 / (1 + TAIL_SCALE * distance)`, highest power
/// first. It is right to 3e-7 of itself wherever an f32 can hold the tail.
const TAIL_SERIES: [f32; 8] = [
    0.035_325_28,
    -0.135_791_1,
    0.140_338_14,
    -0.004_505_513,
    0.105_392_86,
    0.109_675_154,
    0.124_902_91,
    0.124_662_38,
];
const TAIL_SCALE: f32 = 0.3125;

/// The normal distribution's mass beyond `distance`, given `bell = exp(-distance^2 / 2)`.
#[cube]
fn normal_tail<A: Float>(distance: A, bell: A, #[comptime] fast: bool) -> A {
    let near = distance.min(A::new(FARTHEST));
    let t = reciprocal::<A>(fma(near, A::new(TAIL_SCALE), A::new(1.0f32)), fast);
    let mut series = A::new(comptime!(TAIL_SERIES[0]));
    #[unroll]
    for term in 1..8usize {
        series = fma(series, t, A::new(comptime!(TAIL_SERIES[term])));
    }
    series * t * bell
}

/// Up to this distance an f64 takes the Taylor series, and past it Laplace's continued fraction.
const SERIES_REACH: f64 = 2.5;
/// Enough terms of either for an f64.
const TAIL_TERMS: u32 = 64;

#[cube]
fn normal_tail_f64(distance: f64, bell: f64) -> f64 {
    let near = distance.min(SERIES_REACH);
    let far = clamp(distance, SERIES_REACH, comptime!(FARTHEST as f64));
    let mut series = 1.0f64;
    let mut fraction = far;
    // Both are summed from their last terms. The loop stays rolled, to keep kernels small.
    for step in 0..TAIL_TERMS {
        let term = f64::cast_from(TAIL_TERMS - step);
        series = 1.0 + series * near * near / (2.0 * term + 1.0);
        fraction = far + term / fraction;
    }
    let density = bell * PEAK_DENSITY;
    select(
        distance < SERIES_REACH,
        0.5 - density * near * series,
        density / fraction,
    )
}

/// The gate rises by `rise` for each unit of `x`, from `-reach` to `reach`. At those two corners
/// the slope is that between them.
#[cube]
pub(super) fn hard_swish<A: Float>(x: A, reach: A, rise: A) -> (A, A) {
    let (zero, one) = (A::new(0.0f32), A::new(1.0f32));
    let ramp = fma(x, rise, A::new(0.5f32));
    let gate = select(x <= -reach, zero, select(x >= reach, one, ramp));
    let (value, slope) = gated::<A>(x, gate, select(x.abs() <= reach, rise, zero));
    keeping_nan::<A>(x, value, slope)
}

#[cube]
pub(super) fn clipped_linear<A: Float>(x: A, slope: A, offset: A, low: A, high: A) -> (A, A) {
    let line = slope * x + offset;
    let inside = (low < line) & (line < high);
    keeping_nan::<A>(
        line,
        clamp(line, low, high),
        select(inside, slope, A::new(0.0f32)),
    )
}

/// A minimum or a maximum drops a NaN, and a driver may make one of any selection.
#[cube]
fn keeping_nan<A: Float>(x: A, value: A, slope: A) -> (A, A) {
    let lost = is_nan::<A>(x);
    (select(lost, x, value), select(lost, x, slope))
}
