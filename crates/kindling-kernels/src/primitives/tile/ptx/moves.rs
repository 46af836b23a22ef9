//! What kernels need that work on packed halves in registers, and have few registers to spare.

use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::*;

use super::op;

/// `stmatrix`. Each lane gives the address of one chunk, and a word of each of four matrices.
#[cube]
pub fn scatter_matrices(
    address: u32,
    a: u32,
    b: u32,
    c: u32,
    d: u32,
    #[comptime] transposes: bool,
) {
    intrinsic!(|scope| {
        let form = if transposes { ".trans" } else { "" };
        let text =
            format!("stmatrix.sync.aligned.m8n8.x4{form}.shared.b16 [$0], {{$1, $2, $3, $4}};");
        let inputs = [address, a, b, c, d].map(|input| input.read_value(scope));
        op::emit(scope, &text, &[], &inputs);
    })
}

/// One of the two halves of type `E` in a word.
#[cube]
pub fn unpack<E: Float>(word: u32, #[comptime] high: bool) -> f32 {
    intrinsic!(|scope| {
        let is_f16 = E::elem_type(scope) == ElemType::Float(FloatKind::F16);
        let text = match (is_f16, high) {
            (true, false) => "{ .reg .b16 l, h; mov.b32 {l, h}, $1; cvt.f32.f16 $0, l; }",
            (true, true) => "{ .reg .b16 l, h; mov.b32 {l, h}, $1; cvt.f32.f16 $0, h; }",
            (false, false) => "{ .reg .b32 w; shl.b32 w, $1, 16; mov.b32 $0, w; }",
            (false, true) => "{ .reg .b32 w; and.b32 w, $1, 0xffff0000; mov.b32 $0, w; }",
        };
        let unset = 0f32.into_expand(scope).read_value(scope);
        op::emit_pure(scope, text, unset, &[word.read_value(scope)]).into()
    })
}

/// Keeps the kernel to so few registers that a multiprocessor holds `cubes` cubes.
#[cube]
pub fn limit_registers(#[comptime] cubes: usize) {
    intrinsic!(|scope| op::set_kernel_attribute(scope, "nvvm.minctasm", &cubes.to_string()))
}
