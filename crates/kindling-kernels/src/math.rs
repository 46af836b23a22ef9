//! Scalar maths that means the same on every runtime.

use cubecl::prelude::*;

/// Whether `challenger` displaces `holder` as the maximum: NaN wins, and the holder keeps a tie.
#[cube]
pub(crate) fn exceeds<A: Float>(challenger: A, holder: A) -> bool {
    (challenger > holder) | (is_nan::<A>(challenger) & !is_nan::<A>(holder))
}

#[cube]
pub(crate) fn is_nan<A: Float>(value: A) -> bool {
    bool::cast_from(value.is_nan())
}

/// Positive infinity. WGSL rejects it as a constant, so it is built from a zero that only the
/// driver's compiler can see through.
#[cube]
pub fn infinity<A: Float>() -> A {
    A::cast_from(f32::reinterpret(0x7f80_0000u32 | (UNIT_POS >> 31)))
}

#[cube]
pub(crate) fn is_double<A: Numeric>() -> comptime_type!(bool) {
    let dtype = elem_type_of::<A>();
    comptime!(dtype.size() == 8)
}

/// `e^x`. Vulkan has no f64 exponential, and silently returns noise for one.
#[cube]
pub(crate) fn exp<A: Float>(x: A) -> A {
    if is_double::<A>() {
        A::cast_from(exp_f64(f64::cast_from(x)))
    } else {
        x.exp()
    }
}

/// `ln 2`, split so that its product with a small integer is exact in the first part.
const LN_2_PARTS: (f64, f64) = (0.693_145_751_953_125, 1.428_606_820_309_417_3e-6);
/// Enough Taylor terms for an f64 within `ln(2) / 2` of zero.
const EXP_TERMS: u32 = 13;

#[cube]
fn exp_f64(x: f64) -> f64 {
    // Past these the result is 0 or infinite anyway. A NaN passes through.
    let x = select(x < -800.0, -800.0, select(x > 800.0, 800.0, x));
    let doublings = (f32::cast_from(x) * std::f32::consts::LOG2_E).round();
    let rest =
        x - f64::cast_from(doublings) * LN_2_PARTS.0 - f64::cast_from(doublings) * LN_2_PARTS.1;
    let mut series = 1.0f64;
    #[unroll]
    for term in 0..EXP_TERMS {
        series = 1.0 + series * rest * comptime!(1.0 / f64::from(EXP_TERMS - term));
    }
    scaled::<f64>(series, i32::cast_from(doublings))
}

/// `value * 2^exponent`, for a `value` near 1. Any exponent may be given.
#[cube]
pub(crate) fn scaled<A: Float>(value: A, exponent: i32) -> A {
    // Each factor is a normal f32, and together they span the type's range.
    let double = is_double::<A>();
    let factors = comptime!(if double { 10usize } else { 2 });
    let mut left = exponent;
    let mut result = value;
    #[unroll]
    for _ in 0..factors {
        let part = clamp(left, -126, 127);
        result *= A::cast_from(f32::reinterpret((part + 127) << 23));
        left -= part;
    }
    result
}
