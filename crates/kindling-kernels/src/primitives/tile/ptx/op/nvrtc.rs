//! Lowering to the `asm` statements of CUDA C++.

use cubecl::ir::prelude::*;
use cubecl_cpp::shared::{CppValue, OpToCPP, ty::TypeExtCPP};
use cubecl_cpp::target::Cuda;
use pliron::opts::dce::SideEffects;

use super::{KernelAttributeOp, MapAddressOp, PtxOp};

#[op_interface_impl]
impl OpToCPP<Cuda> for PtxOp {
    fn to_cpp(&self, ctx: &Context) -> String {
        let mut results = self.op.results(ctx).into_iter();
        let (mut copies, mut outputs, mut inputs) = (String::new(), Vec::new(), Vec::new());
        for (operand, letter) in self.op.operands(ctx).iter().zip(self.letters(ctx)) {
            let old = operand.name(ctx);
            if let Some(result) = results.next() {
                let (ty, new) = (result.get_type(ctx).to_cpp(ctx), result.name(ctx));
                copies += &format!("{ty} {new} = {old};\n");
                outputs.push(format!("\"+{letter}\"({new})"));
            } else {
                inputs.push(format!("\"{letter}\"({old})"));
            }
        }
        let text = self.text(ctx).replace('%', "%%").replace('$', "%");
        let (volatile, clobber) = match self.has_side_effects(ctx) {
            true => ("volatile", ": \"memory\""),
            false => ("", ""),
        };
        let (outputs, inputs) = (outputs.join(", "), inputs.join(", "));
        format!("{copies}asm {volatile}({text:?} : {outputs} : {inputs} {clobber});\n")
    }
}

#[op_interface_impl]
impl OpToCPP<Cuda> for MapAddressOp {
    fn to_cpp(&self, ctx: &Context) -> String {
        let (address, map) = (self.get_result(ctx).fmt_left(ctx), self.map(ctx).name(ctx));
        format!("{address} = reinterpret_cast<unsigned long long>(&{map});\n")
    }
}

#[op_interface_impl]
impl OpToCPP<Cuda> for KernelAttributeOp {
    fn to_cpp(&self, _: &Context) -> String {
        String::new()
    }
}
