//! Mish, `x * tanh(softplus(x))`.
//!
//! With `e = exp(x)` and `n = e * (e + 2)`, `tanh(softplus(x))` is `n / (n + 2)`. That needs no
//! logarithm, and keeps its relative precision far below zero.

use cubecl::prelude::*;

use crate::primitives::fast_math::{exp, reciprocal};
use crate::primitives::math::unless_nan;

/// From here up mish equals `x` to the last bit of an f64; not far above, `n` overflows an f32.
pub const SATURATION: f64 = 20.0;
/// Below this `exp` is 0 even in an f64. Stopping here keeps -inf from making `inf * 0`.
pub const FLOOR: f32 = -800.0;

/// Mish and its slope at `x`.
#[cube]
pub(crate) fn mish<A: Float>(x: A, threshold: A, #[comptime] fast: bool) -> (A, A) {
    let floor = A::new(FLOOR);
    let finite = select(x < floor, floor, x);
    // Not of `finite`: a driver may make that selection a maximum, which drops a NaN.
    let e = exp::<A>(x, fast);
    let n = e * (e + A::new(2.0f32));
    let inverse = reciprocal::<A>(n + A::new(2.0f32), fast);
    let gate = n * inverse;
    let gate_slope = A::new(4.0f32) * (n - e) * inverse * inverse;
    let linear = unless_nan::<A>(x >= threshold, x);
    (
        select(linear, x, finite * gate),
        select(linear, A::new(1.0f32), gate + finite * gate_slope),
    )
}
