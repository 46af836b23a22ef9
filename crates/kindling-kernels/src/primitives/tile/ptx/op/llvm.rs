//! Lowering to LLVM's inline assembly.

use cubecl::ir::prelude::*;
use cubecl_llvm::shared::to_llvm::{ToLLVMDialect, insert::insert, ty::cube_type_to_llvm};
use pliron::builtin::ops::FuncOp;
use pliron::builtin::types::{FunctionType, IntegerType, Signedness};
use pliron::opts::dce::SideEffects;
use pliron_llvm::llvm_attrs::{LlvmAttrValue, LlvmAttributesAttr};
use pliron_llvm::ops::{ExtractValueOp, InlineAsmOp};
use pliron_llvm::types::{StructLayout, StructType, VectorType, VectorTypeKind, VoidType};

use super::{KernelAttributeOp, MapAddressOp, PtxOp};

/// A tensor map is 128 bytes.
const MAP_WORDS: u32 = 16;

#[op_interface_impl]
impl ToLLVMDialect for PtxOp {
    fn rewrite(
        &self,
        ctx: &mut Context,
        rewriter: &mut DialectConversionRewriter,
        _: &OperandsInfo,
    ) -> Result<()> {
        let results = self.op.results(ctx).into_iter();
        let types: Vec<_> = results
            .map(|result| cube_type_to_llvm(ctx, result.get_type(ctx)))
            .collect();
        let (count, volatile) = (types.len(), self.has_side_effects(ctx));

        // Outputs, inputs, and then the old values, each tied to its output by number.
        let letters = self.letters(ctx);
        let outputs = letters[..count].iter().map(|letter| format!("={letter}"));
        let constraints: Vec<String> = outputs
            .chain(letters[count..].iter().map(char::to_string))
            .chain((0..count).map(|output| output.to_string()))
            .chain(volatile.then(|| "~{memory}".into()))
            .collect();
        let mut operands = self.op.operands(ctx);
        operands.rotate_left(count);

        let returned = match count {
            0 => VoidType::get(ctx).into(),
            1 => types[0],
            _ => StructType::get_unnamed(ctx, (types, StructLayout::Unpacked)).into(),
        };
        let (text, constraints) = (self.text(ctx), constraints.join(","));
        let asm = InlineAsmOp::new(ctx, returned, operands, &text, &constraints, volatile);
        if volatile {
            // Or LLVM may copy a warp-wide instruction into both arms of a branch.
            let mut attributes = LlvmAttributesAttr::new();
            attributes.set("convergent", LlvmAttrValue::Unit);
            asm.set_attr_llvm_inline_asm_attrs(ctx, attributes);
        }
        let all = insert(ctx, rewriter, &asm);

        let mut values = vec![all; count];
        if count > 1 {
            for (index, value) in (0..).zip(&mut values) {
                let field = ExtractValueOp::new(ctx, all, vec![index])?;
                *value = insert(ctx, rewriter, &field);
            }
        }
        rewriter.replace_operation_with_values(ctx, self.op, values);
        Ok(())
    }
}

/// A launch passes a tensor map by value, but this compiler declares a pointer. So this declares
/// the parameter again, and takes its address by the name that LLVM will give it.
#[op_interface_impl]
impl ToLLVMDialect for MapAddressOp {
    fn rewrite(
        &self,
        ctx: &mut Context,
        rewriter: &mut DialectConversionRewriter,
        _: &OperandsInfo,
    ) -> Result<()> {
        let map = self.map(ctx);
        let entry = map.defining_block().expect("a tensor map is an argument");
        let parent = entry.deref(ctx).get_parent_op(ctx);
        let kernel = parent.and_then(|parent| parent.as_op::<FuncOp>(ctx));
        let kernel = kernel.expect("arguments belong to the kernel");
        let word = IntegerType::get(ctx, 64, Signedness::Signless).into();
        let words = VectorType::get(ctx, word, MAP_WORDS, VectorTypeKind::Fixed);
        map.set_type(ctx, words.into());

        let arguments: Vec<_> = entry.deref(ctx).arguments().collect();
        let parameters = arguments.iter().map(|value| value.get_type(ctx)).collect();
        let old = kernel.get_type(ctx);
        let results = (old.deref(ctx).downcast_ref::<FunctionType>())
            .expect("a kernel is a function")
            .res_types();
        let signature = FunctionType::get(ctx, parameters, results);
        kernel.set_attr_builtin_func_type(ctx, TypeAttr::new(signature.into()));

        let (name, index) = (kernel.get_symbol_name(ctx), map.find_index(ctx));
        let text = format!("mov.b64 $0, {name}_param_{index}; cvta.param.u64 $0, $0;");
        let asm = InlineAsmOp::new(ctx, word, vec![], &text, "=l", false);
        let address = insert(ctx, rewriter, &asm);
        rewriter.replace_operation_with_values(ctx, self.op, vec![address]);
        Ok(())
    }
}

/// pliron-llvm's trait of the same name runs later, once the kernel is an LLVM function.
#[op_interface_impl]
impl pliron_llvm::ToLLVMDialect for KernelAttributeOp {
    fn rewrite(
        &self,
        ctx: &mut Context,
        rewriter: &mut DialectConversionRewriter,
        _: &OperandsInfo,
    ) -> Result<()> {
        let parent = self.op.deref(ctx).get_parent_op(ctx);
        let kernel = parent.and_then(|parent| parent.as_op::<pliron_llvm::ops::FuncOp>(ctx));
        let kernel = kernel.expect("branches are blocks of the kernel by now");
        let old = kernel.get_attr_llvm_func_attrs(ctx).map(|old| old.clone());
        let mut attributes = old.unwrap_or_default();
        let value = LlvmAttrValue::Str(self.kindling_value(ctx).as_str().into());
        attributes.set(self.kindling_key(ctx).as_str(), value);
        kernel.set_attr_llvm_func_attrs(ctx, attributes);
        rewriter.erase_operation(ctx, self.op);
        Ok(())
    }
}
