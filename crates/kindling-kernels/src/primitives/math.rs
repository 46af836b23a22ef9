//! Scalar maths that means the same on every runtime.

use cubecl::prelude::*;

use crate::launch::may_assume_no_nan;

/// The multipliers of MurmurHash3's finaliser.
pub const HASH_MULTIPLIERS: [u32; 2] = [0x85eb_ca6b, 0xc2b2_ae35];

/// Whether `challenger` displaces `holder` as the maximum: NaN wins, and the holder keeps a tie.
#[cube]
pub(crate) fn exceeds<A: Float>(challenger: A, holder: A) -> bool {
    unless_nan::<A>(challenger > holder, holder) | (is_nan::<A>(challenger) & !is_nan::<A>(holder))
}

/// As [`exceeds`], for the minimum.
#[cube]
pub(crate) fn undercuts<A: Float>(challenger: A, holder: A) -> bool {
    unless_nan::<A>(challenger < holder, holder) | (is_nan::<A>(challenger) & !is_nan::<A>(holder))
}

/// `a == b`, which CubeCL's C++ compilers lack for booleans.
#[cube]
pub(crate) fn agree(a: bool, b: bool) -> bool {
    (a & b) | !(a | b)
}

/// Fast math folds a comparison that looks for NaN, but not a test of the bits. Metal has no f64.
#[cube]
pub(crate) fn is_nan<A: Float>(value: A) -> bool {
    let (float, double, fast) = (is_float::<A>(), is_double::<A>(), has_fast_math());
    if comptime!(!float) {
        false.runtime()
    } else if comptime!(fast && !double) {
        (u32::reinterpret(f32::cast_from(value)) & 0x7fff_ffff) > 0x7f80_0000
    } else {
        bool::cast_from(value.is_nan())
    }
}

/// An ordered `comparison` of `operand`, made false if that is NaN. It is so already, except under
/// fast math, which may turn `a < b` into `!(a >= b)`.
#[cube]
pub(crate) fn unless_nan<A: Float>(comparison: bool, operand: A) -> bool {
    if has_fast_math() {
        comparison & !is_nan::<A>(operand)
    } else {
        comparison
    }
}

#[cube]
fn has_fast_math() -> comptime_type!(bool) {
    let device = comptime::device_properties();
    comptime!(may_assume_no_nan(&device))
}

/// A type that is chosen at launch passes for `Float` even when it is an integer.
#[cube]
pub(crate) fn is_float<A: Numeric>() -> comptime_type!(bool) {
    let dtype = elem_type_of::<A>();
    comptime!(dtype.is_float())
}

/// Positive infinity, for use inside a kernel.
///
/// WGSL rejects infinity as a constant, so this builds it from a zero that only the driver's
/// compiler can see through. Here it is the identity of a running minimum:
///
/// ```
/// # use cubecl::prelude::*;
/// # use kindling_kernels::scan::{Acc, Operator, ScanSpec, State, infinity, scan_with};
/// # kindling_kernels::doctest::run(|launcher, device| {
/// struct Minimum;
///
/// #[cube]
/// impl Operator for Minimum {
///     type Parts = Const<1>;
///
///     fn identity() -> State<Const<1>> {
///         Vector::new(infinity::<Acc>())
///     }
///
///     fn lift(x: Acc) -> State<Const<1>> {
///         Vector::new(x)
///     }
///
///     fn combine(earlier: State<Const<1>>, later: State<Const<1>>) -> State<Const<1>> {
///         select(Self::value(later) < Self::value(earlier), later, earlier)
///     }
///
///     fn value(state: State<Const<1>>) -> Acc {
///         state.extract(0usize)
///     }
/// }
///
/// // An exclusive scan starts with the identity.
/// let mut spec = ScanSpec::new(&[0]);
/// spec.exclusive = true;
/// let minima = scan_with::<Minimum>(launcher, device.floats(&[3], &[3.0, 1.0, 2.0]), &spec)?;
/// assert_eq!(device.read(&minima), [f32::INFINITY, 3.0, 1.0]);
/// # Ok(()) });
/// ```
#[cube]
pub fn infinity<A: Float>() -> A {
    A::cast_from(f32::reinterpret(0x7f80_0000u32 | (UNIT_POS >> 31)))
}

#[cube]
pub(crate) fn is_double<A: Numeric>() -> comptime_type!(bool) {
    let dtype = elem_type_of::<A>();
    comptime!(dtype.size() == 8)
}

/// `value` to the precision of `A`, without naming f64 on a device that may lack it.
#[cube]
pub(crate) fn constant<A: Float>(#[comptime] value: f64) -> A {
    if is_double::<A>() {
        A::cast_from(value.runtime())
    } else {
        A::cast_from(comptime!(value as f32).runtime())
    }
}

/// A NaN, built as [`infinity`] is.
#[cube]
pub(crate) fn nan<A: Float>() -> A {
    A::cast_from(f32::reinterpret(0x7fc0_0000u32 | (UNIT_POS >> 31)))
}

/// An integer of any type as an i32, or the nearest i32 if it is not one.
#[cube]
pub(crate) fn saturated<I: Int>(value: I) -> i32 {
    let (narrow, negative) = (i32::cast_from(value), value < I::from_int(0));
    let fits = (I::cast_from(narrow) == value) & agree(narrow < 0, negative);
    select(
        fits,
        narrow,
        select(negative, -0x7fff_ffffi32, 0x7fff_ffffi32),
    )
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
fn exp_f64(any: f64) -> f64 {
    // Past these the result is 0 or infinite anyway.
    let x = select(any < -800.0, -800.0, select(any > 800.0, 800.0, any));
    let doublings = (f32::cast_from(x) * std::f32::consts::LOG2_E).round();
    let rest =
        x - f64::cast_from(doublings) * LN_2_PARTS.0 - f64::cast_from(doublings) * LN_2_PARTS.1;
    // Horner's rule on `(e^rest - 1) / rest`, times its last factorial. The loop stays rolled:
    // kernels call this dozens of times, and CubeCL's compile time is quadratic in their size.
    let mut series = 1.0f64;
    let mut coefficient = 1.0f64;
    for term in 0..EXP_TERMS - 1 {
        coefficient *= f64::cast_from(EXP_TERMS - term);
        series = series * rest + coefficient;
    }
    // The 1 comes last, so that `e^0` is exact even where a driver divides by a rounded reciprocal.
    let near_one = 1.0 + rest * series / coefficient;
    let power = scaled::<f64>(near_one, i32::cast_from(doublings));
    // A driver may have made the clamp a minimum and a maximum, which drop a NaN.
    select(is_nan::<f64>(any), any, power)
}

/// A least-squares fit of `(ln(1 + f) - f) / f^2`, highest power first, for `1 + f` within a factor
/// of `sqrt(2)` of 1. The logarithm is then right to 4e-8.
const LN_SERIES: [f32; 8] = [
    0.088_128_78,
    -0.143_374_03,
    0.149_023_31,
    -0.165_651_59,
    0.199_631_38,
    -0.250_020_35,
    0.333_339_27,
    -0.499_999_88,
];

/// The natural logarithm of a number from 1e-37 to 1e37, or of NaN. A library's spends a third of
/// its time on other arguments. Vulkan has none in f64, so that refines the f32's.
#[cube]
pub(crate) fn ln<A: Float>(x: A) -> A {
    let single = f32::cast_from(x);
    let half_root = comptime!(std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32);
    let doublings = (i32::reinterpret(single) - half_root) & comptime!(-1i32 << 23);
    let rest = fma(
        single,
        f32::reinterpret(0x3f80_0000i32 - doublings),
        -1.0f32,
    );
    let mut series = comptime!(LN_SERIES[0]).runtime();
    #[unroll]
    for term in 1..8usize {
        series = fma(series, rest, comptime!(LN_SERIES[term]).runtime());
    }
    let per_doubling = comptime!(std::f32::consts::LN_2 / (1 << 23) as f32);
    let near_one = fma(series * rest, rest, rest);
    let mut log = A::cast_from(f32::cast_from(doublings) * per_doubling + near_one);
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

/// `1 / x` to within an ulp, for `x` from 1e-37 to 1e37. A true division branches on its special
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

/// `sigmoid(x)` and `1 - sigmoid(x)`, each to full relative precision.
#[cube]
pub(crate) fn sigmoids<A: Float>(x: A) -> (A, A) {
    let odds = exp::<A>(-x.abs());
    sigmoids_of_odds::<A>(x, odds, reciprocal::<A>(A::new(1.0f32) + odds))
}

/// [`sigmoids`], given `e^-|x|` and the larger of the two.
#[cube]
pub(super) fn sigmoids_of_odds<A: Float>(x: A, odds: A, larger: A) -> (A, A) {
    let (smaller, negative) = (odds * larger, x < A::new(0.0f32));
    (
        select(negative, smaller, larger),
        select(negative, larger, smaller),
    )
}

/// `tanh(x)`, to full relative precision. A driver's loses that near 0, and can be NaN far from it.
#[cube]
pub(crate) fn tanh<A: Float>(x: A) -> A {
    let (one, square) = (A::new(1.0f32), x * x);
    // Lambert's continued fraction, cut where it is exact in f64 for `x` within a half of 0.
    let odd = ((square + A::new(378.0f32)) * square + A::new(17325.0f32)) * square;
    let even =
        ((square * A::new(28.0f32) + A::new(3150.0f32)) * square + A::new(62370.0f32)) * square;
    let (last, decay) = (A::new(135135.0f32), exp::<A>(x.abs() * A::new(-2.0f32)));
    let is_near = square < A::new(0.25f32);
    let far = select(x < A::new(0.0f32), decay - one, one - decay);
    select(is_near, x * (odd + last), far)
        * reciprocal::<A>(select(is_near, even + last, one + decay))
}

/// `ln(1 + e^x)`, to full relative precision. CubeCL's `log1p` is `ln(1 + x)`, which loses it.
#[cube]
pub(crate) fn softplus<A: Float>(x: A) -> A {
    let odds = exp::<A>(-x.abs());
    // `ln(1 + odds)` is `2 atanh(ratio)`, and each term of that series is under a ninth of the last.
    let ratio = odds * reciprocal::<A>(A::new(2.0f32) + odds);
    let mut series = A::new(0.0f32);
    if is_double::<A>() {
        for term in 0..17u32 {
            series = series * ratio * ratio + A::new(2.0f32) / A::cast_from(33 - 2 * term);
        }
    } else {
        #[unroll]
        for term in 0..7u32 {
            series = series * ratio * ratio + A::new(comptime!(2.0 / (13 - 2 * term) as f32));
        }
    }
    select(x > A::new(0.0f32), x, A::new(0.0f32)) + ratio * series
}

/// `a * b`, except that a zero wins over an infinity or a NaN.
#[cube]
pub(crate) fn times<A: Float>(a: A, b: A) -> A {
    let zero = A::new(0.0f32);
    let vanishes = unless_nan::<A>(a == zero, a) | unless_nan::<A>(b == zero, b);
    select(vanishes, zero, a * b)
}

/// `value * 2^exponent`, for a `value` near 1. Any exponent may be given.
#[cube]
pub(crate) fn scaled<A: Float>(value: A, exponent: i32) -> A {
    // Each factor is a normal number, and together they span the type's range.
    let double = is_double::<A>();
    let bias = comptime!(if double { 1023i32 } else { 127 });
    let mut left = exponent;
    let mut result = value;
    #[unroll]
    for _ in 0..2usize {
        let part = clamp(left, comptime!(1 - bias), bias);
        result *= if double {
            A::reinterpret(u64::cast_from((part + bias) as u32) << 52)
        } else {
            A::reinterpret((part + bias) << 23)
        };
        left -= part;
    }
    result
}
