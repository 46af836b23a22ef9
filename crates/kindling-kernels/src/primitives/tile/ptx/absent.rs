//! Stands in for `op` without the `cuda` feature. No launcher then offers the tiles that need it.

use cubecl::ir::Scope;
use cubecl::ir::prelude::Value;

pub fn emit(_: &Scope, _: &str, _: &[Value], _: &[Value]) -> Vec<Value> {
    unreachable!("PTX needs the `cuda` feature")
}

pub fn emit_pure(scope: &Scope, text: &str, in_out: Value, inputs: &[Value]) -> Value {
    emit(scope, text, &[in_out], inputs)[0]
}

pub fn map_address(scope: &Scope, map: Value) -> Value {
    emit_pure(scope, "", map, &[])
}

pub fn set_kernel_attribute(scope: &Scope, _: &str, _: &str) {
    emit(scope, "", &[], &[]);
}
