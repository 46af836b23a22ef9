//! Inline PTX as an op of CubeCL's IR, which each CUDA compiler lowers in its own way.
//!
//! CubeCL's `gpu_asm!` will not do: LLVM rejects it, and under NVRTC it has one result and no
//! operand that is both read and written. This module uses internals of the crates that the
//! workspace pins exactly.

mod llvm;
mod nvrtc;

use cubecl::ir::interfaces::TypedExt;
use cubecl::ir::interfaces::side_effects::{MemoryEffect, MemoryEffectsOp};
use cubecl::ir::{Scope, prelude::*};
use cubecl::prelude::CubePrimitive;
use pliron::builtin::attributes::{StringAttr, UnitAttr};
use pliron::opts::dce::SideEffects;

/// Emits an instruction that stays in program order, and gives the new values of `in_out`. In
/// `text`, `$0`, `$1` and so on name `in_out` and then `inputs`. It may not write through a pointer.
pub fn emit(scope: &Scope, text: &str, in_out: &[Value], inputs: &[Value]) -> Vec<Value> {
    let ptx = PtxOp::new(scope, text, in_out, inputs);
    ptx.op.results(scope.ctx())
}

/// Emits an instruction that only computes `$0`, and so may be moved or dropped.
pub fn emit_pure(scope: &Scope, text: &str, in_out: Value, inputs: &[Value]) -> Value {
    let ptx = PtxOp::new(scope, text, &[in_out], inputs);
    ptx.set_attr_kindling_pure(scope.ctx(), UnitAttr::new());
    ptx.op.result(scope.ctx())
}

/// The address of a kernel's `TensorMap` argument.
pub fn map_address(scope: &Scope, map: Value) -> Value {
    let address = u64::__expand_as_type(scope);
    scope.register_with_result(&MapAddressOp::new(scope.ctx_mut(), address, map))
}

/// Sets an attribute of the kernel under LLVM. NVRTC has none.
pub fn set_kernel_attribute(scope: &Scope, key: &str, value: &str) {
    let [key, value] = [key, value].map(|text| StringAttr::new(text.into()));
    scope.register(&KernelAttributeOp::new(scope.ctx_mut(), key, value));
}

/// PTX text. The first operands, one for each result, are read and then overwritten. Each operand
/// has a constraint letter, which is found while its type is still CubeCL's.
#[pliron_op(
    name = "kindling.ptx",
    format,
    attributes = (kindling_text: StringAttr, kindling_letters: StringAttr, kindling_pure: UnitAttr),
    verifier = "succ"
)]
pub struct PtxOp;

#[cube_op(name = "kindling.tensor_map_address")]
#[result_ty(argument)]
pub struct MapAddressOp {
    pub map: Value,
}

#[cube_op(name = "kindling.kernel_attribute")]
#[result_ty(none)]
pub struct KernelAttributeOp {
    pub kindling_key: StringAttr,
    pub kindling_value: StringAttr,
}

impl PtxOp {
    fn new(scope: &Scope, text: &str, in_out: &[Value], inputs: &[Value]) -> Self {
        let ctx = scope.ctx_mut();
        let operands = [in_out, inputs].concat();
        let letters: String = operands.iter().map(|&value| letter(ctx, value)).collect();
        let results = in_out.iter().map(|value| value.get_type(ctx)).collect();
        let info = Self::get_concrete_op_info();
        let ptx = Self {
            op: Operation::new(ctx, info, results, operands, vec![], 0),
        };
        ptx.set_attr_kindling_text(ctx, text.to_owned().into());
        ptx.set_attr_kindling_letters(ctx, letters.into());
        scope.register(&ptx);
        ptx
    }

    fn text(&self, ctx: &Context) -> String {
        let text = self.get_attr_kindling_text(ctx);
        text.expect("`new` sets the text").as_str().into()
    }

    fn letters(&self, ctx: &Context) -> Vec<char> {
        let letters = self.get_attr_kindling_letters(ctx);
        letters.expect("`new` sets them").as_str().chars().collect()
    }
}

fn letter(ctx: &Context, value: Value) -> char {
    match value.get_type(ctx) {
        ty if ty.is_ptr(ctx) || ty.is_int_of_width(ctx, 64) => 'l',
        ty if ty.is_int_of_width(ctx, 32) => 'r',
        ty if ty.is_float32(ctx) => 'f',
        _ => panic!("a PTX operand is a pointer, an f32, or an integer of 32 or 64 bits"),
    }
}

#[op_interface_impl]
impl SideEffects for PtxOp {
    fn has_side_effects(&self, ctx: &Context) -> bool {
        self.get_attr_kindling_pure(ctx).is_none()
    }
}

#[op_interface_impl]
impl MemoryEffectsOp for PtxOp {
    /// A buffer that no effect names would count as unused.
    fn memory_effects(&self, ctx: &Context) -> Vec<MemoryEffect> {
        if !self.has_side_effects(ctx) {
            return Vec::new();
        }
        let operands = self.op.operands(ctx).into_iter();
        let reads = operands
            .filter(|value| value.is_ptr(ctx))
            .map(MemoryEffect::Read);
        reads.chain([MemoryEffect::Opaque]).collect()
    }
}
