//! The functions that these ops take of every element.
//!
//! The library's forms of them would take longer than the memory does. So where a device has fast
//! exponentials and reciprocals, each is built on those in a few instructions.

use std::f32::consts::{LN_2, LOG2_E};

use cubecl::prelude::*;

use crate::launch::ptx_architecture;
use crate::primitives::activation::curves;
use crate::primitives::types::Acc;
use crate::primitives::{fast_math, math};

/// A least-squares fit of `(ln(1 + x) / x - 1) / x` from 0 to 1, highest power first. The logarithm
/// is then right to 8e-8 of itself.
const LN_1P_SERIES: [f32; 8] = [
    0.005_218_83,
    -0.029_477_455,
    0.078_241_01,
    -0.136_716_5,
    0.191_149_12,
    -0.248_472_97,
    0.333_201_1,
    -0.499_995_98,
];

/// The fast forms are right to a few millionths and turn a subnormal result into 0, so f64 does
/// without them.
#[cube]
fn is_fast() -> comptime_type!(bool) {
    let (device, double) = (comptime::device_properties(), math::is_double::<Acc>());
    comptime!(ptx_architecture(&device).is_some() && !double)
}

/// A natural logarithm, in the base that [`power`] takes.
#[cube]
pub(super) fn rebased(log: Acc) -> Acc {
    if is_fast() {
        log * Acc::cast_from(LOG2_E)
    } else {
        log
    }
}

/// The inverse of [`rebased`].
#[cube]
pub(super) fn natural(log: Acc) -> Acc {
    if is_fast() {
        log * Acc::cast_from(LN_2)
    } else {
        log
    }
}

/// The number that has this [`rebased`] logarithm.
#[cube]
pub(super) fn power(log: Acc) -> Acc {
    if is_fast() {
        fast_math::exp2::<Acc>(log)
    } else {
        math::exp::<Acc>(log)
    }
}

#[cube]
pub(super) fn sigmoid(x: Acc) -> Acc {
    if is_fast() {
        fast_math::reciprocal::<Acc>(Acc::from_int(1) + power(rebased(-x)), true)
    } else {
        let (value, _) = math::sigmoids::<Acc>(x);
        value
    }
}

/// SiLU, and its slope.
#[cube]
pub(super) fn silu(x: Acc) -> (Acc, Acc) {
    if is_fast() {
        // The bounds keep an infinity from meeting a zero. A NaN survives them in the gate.
        let gate = sigmoid(x);
        let value = max(x, Acc::min_value()) * gate;
        (
            value,
            gate + min(value, Acc::max_value()) * (Acc::from_int(1) - gate),
        )
    } else {
        curves::swish::<Acc>(x, false)
    }
}

#[cube]
pub(super) fn softplus(x: Acc) -> Acc {
    if is_fast() {
        let odds = power(rebased(-x.abs()));
        let mut series = Acc::cast_from(comptime!(LN_1P_SERIES[0]).runtime());
        #[unroll]
        for term in 1..8usize {
            series = fma(
                series,
                odds,
                Acc::cast_from(comptime!(LN_1P_SERIES[term]).runtime()),
            );
        }
        fma(
            fma(series, odds, Acc::from_int(1)),
            odds,
            max(x, Acc::from_int(0)),
        )
    } else {
        math::softplus::<Acc>(x)
    }
}
