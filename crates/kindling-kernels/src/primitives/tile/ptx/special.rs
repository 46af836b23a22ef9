//! The special function unit's exponential, logarithm and reciprocals. Each takes a subnormal for 0.

use cubecl::prelude::*;

use super::op;

#[cube]
pub fn exp2(x: f32) -> f32 {
    intrinsic!(|scope| {
        let text = "ex2.approx.ftz.f32 $0, $0;";
        op::emit_pure(scope, text, x.read_value(scope), &[]).into()
    })
}

#[cube]
pub fn log2(x: f32) -> f32 {
    intrinsic!(|scope| {
        let text = "lg2.approx.ftz.f32 $0, $0;";
        op::emit_pure(scope, text, x.read_value(scope), &[]).into()
    })
}

#[cube]
pub fn reciprocal(x: f32) -> f32 {
    intrinsic!(|scope| {
        let text = "rcp.approx.ftz.f32 $0, $0;";
        op::emit_pure(scope, text, x.read_value(scope), &[]).into()
    })
}

#[cube]
pub fn inverse_sqrt(x: f32) -> f32 {
    intrinsic!(|scope| {
        let text = "rsqrt.approx.ftz.f32 $0, $0;";
        op::emit_pure(scope, text, x.read_value(scope), &[]).into()
    })
}
