//! The functions of [`math`] in one or two instructions each, for results that are stored as halves.
//!
//! A kernel on halves has half the time for each element, and the exact functions would make it
//! bound by arithmetic. These are right to about a millionth, and take a subnormal for 0. Where the
//! device has no such instructions, they are the exact functions.

use std::f32::consts::{LN_2, LOG2_E};

use cubecl::ir::DeviceProperties;
use cubecl::prelude::*;

use super::math;
use super::tile::special;
use crate::launch::ptx_architecture;

/// Whether these functions serve for a result of type `stored`. That is the `fast` of each.
pub(crate) fn serves(device: &DeviceProperties, stored: ElemType) -> bool {
    stored.size() == 2 && ptx_architecture(device).is_some()
}

/// As [`serves`], within a kernel.
#[cube]
pub(crate) fn suits<E: Float>() -> comptime_type!(bool) {
    let stored = elem_type_of::<E>();
    suits_type(stored)
}

#[cube]
pub(crate) fn suits_type(#[comptime] stored: ElemType) -> comptime_type!(bool) {
    let device = comptime::device_properties();
    comptime!(serves(&device, stored))
}

#[cube]
pub(crate) fn exp<A: Float>(x: A, #[comptime] fast: bool) -> A {
    if fast {
        A::cast_from(special::exp2(f32::cast_from(x) * LOG2_E))
    } else {
        math::exp::<A>(x)
    }
}

/// `2^x`, to two ulps. The device must have the instruction.
#[cube]
pub(crate) fn exp2<A: Float>(x: A) -> A {
    A::cast_from(special::exp2(f32::cast_from(x)))
}

/// Near 1 its error is absolute, and not relative.
#[cube]
pub(crate) fn ln<A: Float>(x: A, #[comptime] fast: bool) -> A {
    if fast {
        A::cast_from(special::log2(f32::cast_from(x)) * LN_2)
    } else {
        math::ln::<A>(x)
    }
}

#[cube]
pub(crate) fn reciprocal<A: Float>(x: A, #[comptime] fast: bool) -> A {
    if fast {
        A::cast_from(special::reciprocal(f32::cast_from(x)))
    } else {
        math::reciprocal::<A>(x)
    }
}

#[cube]
pub(crate) fn inverse_sqrt<A: Float>(x: A, #[comptime] fast: bool) -> A {
    if fast {
        A::cast_from(special::inverse_sqrt(f32::cast_from(x)))
    } else {
        x.inverse_sqrt()
    }
}

#[cube]
pub(crate) fn sigmoids<A: Float>(x: A, #[comptime] fast: bool) -> (A, A) {
    let odds = exp::<A>(-x.abs(), fast);
    math::sigmoids_of_odds::<A>(x, odds, reciprocal::<A>(A::new(1.0f32) + odds, fast))
}
