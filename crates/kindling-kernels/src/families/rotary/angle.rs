//! Angles as fractions of a turn, in 64-bit fixed point.
//!
//! A float angle loses a bit for each doubling of the position, and a driver's `sin` is coarse or
//! slow away from 0. In fixed point, whole turns fall off the top of a product by themselves, so
//! every position is as exact as the first, on every device.

use std::f64::consts::TAU;

use cubecl::prelude::*;

use crate::primitives::math::{constant, is_double};

/// `2^32`, the weight of one word against the next.
const WORD: f64 = (1u64 << 32) as f64;

/// One radian as a fraction of a turn, to the last bit.
const RADIAN: [u32; 2] = [0x28be_60db, 0x9391_054a];

/// A number from 0 up to 1, whose whole part is dropped.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Fraction {
    pub high: u32,
    pub low: u32,
}

impl Fraction {
    /// `value` is from 0 to 1, and 1 becomes the largest fraction.
    pub fn arg(value: f64) -> FractionLaunch {
        let bits = (value * WORD * WORD) as u64;
        FractionLaunch::new((bits >> 32) as u32, bits as u32)
    }
}

#[cube]
impl Fraction {
    pub fn radian() -> Fraction {
        Fraction {
            high: comptime!(RADIAN[0]).runtime(),
            low: comptime!(RADIAN[1]).runtime(),
        }
    }

    /// An angle of `radians`, which is from 0 up to `2^32`.
    pub fn of_radians<F: Float>(radians: F) -> Fraction {
        let (whole, word) = (radians.floor(), constant::<F>(WORD));
        let upper = (radians - whole) * word;
        let rest = Fraction {
            high: u32::cast_from(upper),
            low: u32::cast_from((upper - upper.floor()) * word),
        };
        let radian = Fraction::radian();
        radian
            .multiple(u32::cast_from(whole))
            .plus(&radian.times(&rest))
    }

    pub fn plus(&self, other: &Fraction) -> Fraction {
        let low = self.low + other.low;
        let high = self.high + other.high + u32::cast_from(low < other.low);
        Fraction { high, low }
    }

    pub fn multiple(&self, count: u32) -> Fraction {
        Fraction {
            high: self.high * count + self.low.mul_hi(count),
            low: self.low * count,
        }
    }

    /// The product, which may be short by 3 in its last place.
    pub fn times(&self, other: &Fraction) -> Fraction {
        let main = Fraction {
            high: self.high.mul_hi(other.high),
            low: self.high * other.high,
        };
        main.plus(&Fraction::small(self.high.mul_hi(other.low)))
            .plus(&Fraction::small(self.low.mul_hi(other.high)))
    }

    /// The sine and the cosine of this much of a turn.
    pub fn sin_cos<A: Float>(&self) -> (A, A) {
        // The nearest quarter turn leaves at most an eighth, either way.
        let quarters = (self.high + 0x2000_0000) >> 30;
        let rest = i32::reinterpret(self.high - (quarters << 30));
        let step = constant::<A>(comptime!(TAU / WORD));
        let finer = constant::<A>(comptime!(TAU / WORD / WORD));
        let angle = A::cast_from(rest) * step + A::cast_from(self.low) * finer;
        let sin = angle * taylor::<A>(angle * angle, 1u32);
        let cos = taylor::<A>(angle * angle, 0u32);

        let swapped = quarters & 1 == 1;
        let (across, along) = (select(swapped, cos, sin), select(swapped, sin, cos));
        (
            select(quarters >= 2, -across, across),
            select((quarters == 1) | (quarters == 2), -along, along),
        )
    }

    fn small(low: u32) -> Fraction {
        Fraction {
            high: 0u32.runtime(),
            low,
        }
    }
}

/// The Taylor terms that an f32 and an f64 need within an eighth of a turn.
const TERMS: [u32; 2] = [5, 9];

/// The sum of `(-square)^k / (2k + first)!`: the cosine if `first` is 0, and `sin(x) / x` if it is 1.
#[cube]
fn taylor<A: Float>(square: A, #[comptime] first: u32) -> A {
    let double = is_double::<A>();
    let terms = comptime!(TERMS[usize::from(double)]);
    let mut sum = constant::<A>(comptime!(inverse_factorial(2 * (terms - 1) + first)));
    #[unroll]
    for done in 1..terms {
        let order = comptime!(2 * (terms - 1 - done) + first);
        sum = fma(
            sum,
            -square,
            constant::<A>(comptime!(inverse_factorial(order))),
        );
    }
    sum
}

fn inverse_factorial(order: u32) -> f64 {
    (1..=order).map(f64::from).product::<f64>().recip()
}
