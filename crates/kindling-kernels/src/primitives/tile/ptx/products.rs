//! The instructions that work on many registers at once, which they take from local arrays.

use std::ops::Range;

use cubecl::ir::dialect::memory::{IndexOp, LoadOp, StoreOp};
use cubecl::ir::prelude::Value;
use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::*;

use super::{op, unset};
use crate::primitives::types::Acc;

/// The form of one `wgmma`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wgmma {
    pub dtype: ElemType,
    /// Where its sums lie in their array.
    pub slots: Vec<usize>,
    /// Whether it adds to them.
    pub keeps: bool,
    /// For each factor, whether its depth is not contiguous.
    pub transposes: [bool; 2],
}

impl Wgmma {
    /// `left` is one descriptor, or a fragment.
    fn emit(&self, scope: &Scope, sums: Value, left: &[Value], right: Value) {
        let (count, name) = (self.slots.len(), type_name(self.dtype));
        let of_left = match left.len() {
            1 => format!("${count}"),
            words => operands(count..count + words),
        };
        let [left_flag, right_flag] = self.transposes.map(u8::from);
        let transposes = match (self.dtype.size(), left.len()) {
            (4, _) => String::new(),
            (_, 1) => format!(", {left_flag}, {right_flag}"),
            _ => format!(", {right_flag}"),
        };
        let text = format!(
            "wgmma.mma_async.sync.aligned.m64n{}k{}.f32.{name}.{name} {}, {of_left}, ${}, {}, 1, 1{transposes};",
            2 * count,
            32 / self.dtype.size(),
            operands(0..count),
            count + left.len(),
            u8::from(self.keeps),
        );
        update(scope, &text, sums, &self.slots, &[left, &[right]].concat());
    }
}

#[cube]
pub fn wgmma<A: Float>(sums: &mut Array<A>, left: u64, right: u64, #[comptime] form: Wgmma) {
    intrinsic!(|scope| {
        let [left, right] = [left, right].map(|descriptor| descriptor.read_value(scope));
        form.emit(scope, sums.__extract_list(scope), &[left], right);
    })
}

/// As [`wgmma`], with the fragment that starts at word `first` of `left`.
#[cube]
pub fn wgmma_of_fragment<A: Float>(
    sums: &mut Array<A>,
    left: &Array<u32>,
    #[comptime] first: usize,
    right: u64,
    #[comptime] form: Wgmma,
) {
    intrinsic!(|scope| {
        let left = load(scope, left.__extract_list(scope), first..first + 4);
        form.emit(
            scope,
            sums.__extract_list(scope),
            &left,
            right.read_value(scope),
        );
    })
}

/// Orders all earlier writes to `sums` before the `wgmma` that follow.
#[cube]
pub fn wgmma_fence<A: Float>(sums: &mut Array<A>) {
    intrinsic!(|scope| update_all(scope, "wgmma.fence.sync.aligned;", sums))
}

/// Waits for all groups but the last `pending`. It takes `sums`, so that no read moves above it.
#[cube]
pub fn wgmma_wait<A: Float>(sums: &mut Array<A>, #[comptime] pending: usize) {
    intrinsic!(|scope| {
        update_all(
            scope,
            &format!("wgmma.wait_group.sync.aligned {pending};"),
            sums,
        )
    })
}

/// Keeps the compiler from putting off the work that makes `registers`.
#[cube]
pub fn settle<T: Numeric>(registers: &mut Array<T>) {
    intrinsic!(|scope| update_all(scope, "", registers))
}

/// Adds to four `slots` the fragment that starts at word `first` of `left`, times eight columns.
#[cube]
pub fn mma<A: Float, E: Float>(
    sums: &mut Array<A>,
    #[comptime] slots: Vec<usize>,
    left: &Array<u32>,
    #[comptime] first: usize,
    right_low: u32,
    right_high: u32,
) {
    intrinsic!(|scope| {
        let dtype = E::elem_type(scope);
        let (name, depth) = (type_name(dtype), 32 / dtype.size());
        let [sum, a, b] = [0..4, 4..8, 8..10].map(operands);
        let text = format!(
            "mma.sync.aligned.m16n8k{depth}.row.col.f32.{name}.{name}.f32 {sum}, {a}, {b}, {sum};"
        );
        let mut inputs = load(scope, left.__extract_list(scope), first..first + 4);
        inputs.extend([right_low, right_high].map(|word| word.read_value(scope)));
        update(scope, &text, sums.__extract_list(scope), &slots, &inputs);
    })
}

/// `ldmatrix`, into four words from `first` on. Each lane gives the address of one chunk.
#[cube]
pub fn load_matrices(
    words: &mut Array<u32>,
    #[comptime] first: usize,
    address: u32,
    #[comptime] transposes: bool,
) {
    intrinsic!(|scope| {
        let form = if transposes { ".trans" } else { "" };
        let text =
            format!("ldmatrix.sync.aligned.m8n8.x4{form}.shared.b16 {{$0, $1, $2, $3}}, [$4];");
        let loaded = op::emit(
            scope,
            &text,
            &[unset(scope); 4],
            &[address.read_value(scope)],
        );
        store(scope, words.__extract_list(scope), first..first + 4, loaded);
    })
}

/// Stores `count` words from `first` on, at `offset` bytes past a shared `address`. Four are stored
/// by `stmatrix`, for which each lane gives the address of one chunk. An offset that is part of the
/// instruction takes no register, whereas the compiler would keep each sum in one.
#[cube]
pub fn store_words(
    words: &Array<u32>,
    #[comptime] first: usize,
    #[comptime] count: usize,
    address: u32,
    #[comptime] offset: usize,
) {
    intrinsic!(|scope| {
        let store = match count {
            1 => "st.shared.b32",
            2 => "st.shared.v2.b32",
            _ => "stmatrix.sync.aligned.m8n8.x4.shared.b16",
        };
        let text = format!("{store} [${count}+{offset}], {};", operands(0..count));
        let mut inputs = load(scope, words.__extract_list(scope), first..first + count);
        inputs.push(address.read_value(scope));
        op::emit(scope, &text, &[], &inputs);
    })
}

/// Rounds two sums to the half type `E`, and packs them into a word.
#[cube]
pub fn pack<E: Numeric>(low: Acc, high: Acc) -> u32 {
    intrinsic!(|scope| {
        let text = format!(
            "cvt.rn.{}x2.f32 $0, $2, $1;",
            type_name(E::elem_type(scope))
        );
        let inputs = [low, high].map(|input| input.read_value(scope));
        op::emit_pure(scope, &text, unset(scope), &inputs).into()
    })
}

fn type_name(dtype: ElemType) -> &'static str {
    match dtype {
        ElemType::Float(FloatKind::F16) => "f16",
        ElemType::Float(FloatKind::BF16) => "bf16",
        _ => "tf32",
    }
}

fn operands(numbers: Range<usize>) -> String {
    let names: Vec<_> = numbers.map(|number| format!("${number}")).collect();
    format!("{{{}}}", names.join(", "))
}

fn update_all<T: CubePrimitive>(scope: &Scope, text: &str, array: &NativeExpand<Array<T>>) {
    let slots: Vec<_> = (0..Array::<T>::__expand_len(scope, array)).collect();
    update(scope, text, array.__extract_list(scope), &slots, &[]);
}

/// Emits an instruction that reads and overwrites some `slots` of `array`, as its first operands.
fn update(scope: &Scope, text: &str, array: Value, slots: &[usize], inputs: &[Value]) {
    let old = load(scope, array, slots.iter().copied());
    let new = op::emit(scope, text, &old, inputs);
    store(scope, array, slots.iter().copied(), new);
}

fn load(scope: &Scope, array: Value, slots: impl Iterator<Item = usize>) -> Vec<Value> {
    let read = |slot| {
        let pointer = pointer(scope, array, slot);
        scope.register_with_result(&LoadOp::new(scope.ctx_mut(), pointer))
    };
    slots.map(read).collect()
}

fn store(scope: &Scope, array: Value, slots: impl Iterator<Item = usize>, values: Vec<Value>) {
    for (slot, value) in slots.zip(values) {
        let pointer = pointer(scope, array, slot);
        scope.register(&StoreOp::new(scope.ctx_mut(), pointer, value));
    }
}

fn pointer(scope: &Scope, array: Value, slot: usize) -> Value {
    let index = scope.const_usize(slot);
    scope.register_with_result(&IndexOp::new(scope.ctx_mut(), array, index, None))
}
