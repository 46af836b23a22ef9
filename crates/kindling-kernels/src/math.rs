//! Scalar maths that means the same on every runtime.

use cubecl::prelude::*;

/// Whether `challenger` displaces `holder` as the maximum: NaN wins, and the holder keeps a tie.
#[cube]
pub(crate) fn exceeds<A: Float>(challenger: A, holder: A) -> bool {
    (challenger > holder) | (is_nan::<A>(challenger) & !is_nan::<A>(holder))
}

/// As [`exceeds`], for the minimum.
#[cube]
pub(crate) fn undercuts<A: Float>(challenger: A, holder: A) -> bool {
    (challenger < holder) | (is_nan::<A>(challenger) & !is_nan::<A>(holder))
}

#[cube]
pub(crate) fn is_nan<A: Float>(value: A) -> bool {
    if is_float::<A>() {
        bool::cast_from(value.is_nan())
    } else {
        false.runtime()
    }
}

/// A type that is chosen at launch passes for `Float` even when it is an integer.
#[cube]
pub(crate) fn is_float<A: Numeric>() -> comptime_type!(bool) {
    let dtype = elem_type_of::<A>();
    comptime!(dtype.is_float())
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

/// The natural logarithm of a positive number within the range of an f32. As for [`exp`], Vulkan
/// has none in f64, so that refines the f32's.
#[cube]
pub(crate) fn ln<A: Float>(x: A) -> A {
    let mut log = A::cast_from(f32::cast_from(x).ln());
    if is_double::<A>() {
        let excess = x * exp::<A>(-log) - A::new(1.0f32);
        log += excess - excess * excess * A::new(0.5f32);
    }
    log
}

/// `x` as a fraction, whose magnitude is in `0.5..1`, and a power of two. Zero, infinities and NaN
/// are their own fractions, with exponent 0.
#[cube]
pub(crate) fn split<A: Float>(x: A) -> (A, i32) {
    let mut fraction = x;
    let mut exponent = 0i32;
    // Scaling first makes a subnormal number normal.
    let small = x.abs() < A::new(1e-30f32);
    let normal = select(small, x * A::new(TWO_TO_THE_64), x);
    let bias = select(small, 64i32, 0i32);
    if is_double::<A>() {
        let bits = u64::reinterpret(normal);
        let field = u32::cast_from(bits >> 52) & 0x7ff;
        let ordinary = field - 1 < 0x7fe;
        let cleared = bits ^ (u64::cast_from(field ^ 1022) << 52);
        fraction = select(ordinary, A::reinterpret(cleared), fraction);
        exponent = select(ordinary, field as i32 - 1022 - bias, exponent);
    } else {
        let bits = u32::reinterpret(normal);
        let field = (bits >> 23) & 0xff;
        let ordinary = field - 1 < 0xfe;
        let cleared = (bits & 0x807f_ffff) | 0x3f00_0000;
        fraction = select(ordinary, A::reinterpret(cleared), fraction);
        exponent = select(ordinary, field as i32 - 126 - bias, exponent);
    }
    (fraction, exponent)
}

const TWO_TO_THE_64: f32 = (1u128 << 64) as f32;

/// `1 / x` to within an ulp, for `x` from 1 to 1e37. A true division branches on its special
/// cases, which makes a kernel on halves bound by arithmetic.
#[cube]
pub(crate) fn reciprocal<A: Float>(x: A) -> A {
    if is_double::<A>() {
        x.recip()
    } else {
        // Negating the bits negates the logarithm, to within 5%. One cubic step and one of
        // Newton's make that exact.
        let one = A::new(1.0f32);
        let guess = A::reinterpret(0x7ef3_11c7u32 - u32::reinterpret(x));
        let error = fma(-x, guess, one);
        let better = fma(guess, fma(error, error, error), guess);
        fma(better, fma(-x, better, one), better)
    }
}

/// `a * b`, except that a zero wins over an infinity or a NaN.
#[cube]
pub(crate) fn times<A: Float>(a: A, b: A) -> A {
    let zero = A::new(0.0f32);
    select((a == zero) | (b == zero), zero, a * b)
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
