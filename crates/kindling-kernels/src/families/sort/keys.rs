//! Elements as unsigned keys that rise in the order of the sort.
//!
//! A float's key is the middle of the range, plus or minus the bits of its magnitude. So both zeros
//! have one key, and every NaN is given the largest. No float is compared, so fast math changes
//! nothing.

use cubecl::ir::FloatKind;
use cubecl::prelude::*;

use super::lines::Lines;
use super::spec::SortSpec;
use crate::launch::{KernelError, TensorHandle, buffer, check};
use crate::primitives::math::{is_double, is_float};

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = f32::INFINITY.to_bits();
const WIDE_SIGN: u64 = 1 << 63;
const WIDE_INFINITY: u64 = f64::INFINITY.to_bits();

pub(super) fn check_type(dtype: ElemType) -> Result<(), KernelError> {
    if (dtype.is_float() && dtype.size() > 1) || (dtype.is_int() && !dtype.is_bool()) {
        Ok(())
    } else {
        Err(check::wrong_type("x", dtype, "a float or an integer"))
    }
}

/// The type that holds a key of `dtype`.
pub(super) fn key_type(dtype: ElemType) -> ElemType {
    match dtype.size() {
        8 => u64::elem_type_native(),
        _ => u32::elem_type_native(),
    }
}

/// The largest value in one word of a key of `dtype`.
pub(super) fn largest_word(dtype: ElemType) -> u32 {
    u32::MAX >> spare_bits(dtype)
}

/// The bits of a word that the keys of `dtype` leave unused.
fn spare_bits(dtype: ElemType) -> u32 {
    match dtype {
        // Its key is made from an f32, whose exponent has three bits more.
        ElemType::Float(FloatKind::F16) => 13,
        _ => 32u32.saturating_sub(8 * dtype.size() as u32),
    }
}

/// What makes the least integer of `dtype` zero, in a word that wraps.
fn bias(dtype: ElemType) -> u32 {
    u32::from(dtype.is_signed_int()) << (31 - spare_bits(dtype))
}

/// The input of a sort.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Keys<E: Numeric> {
    values: Box<[E]>,
    lines: Lines,
    /// The bits to invert in each word: all that are used if the sort descends, and else none.
    flip: u32,
}

impl<E: Numeric> Keys<E> {
    pub fn arg(x: &TensorHandle, spec: &SortSpec) -> KeysLaunch<E> {
        let flip = largest_word(x.dtype) * u32::from(spec.descending);
        KeysLaunch::new(buffer(x), Lines::arg(x, spec.dim), flip)
    }
}

#[cube]
impl<E: Numeric> Keys<E> {
    pub fn offset(&self, line: usize, position: usize) -> usize {
        self.lines.offset(line, position)
    }

    pub fn value(&self, offset: usize) -> E {
        self.values[offset]
    }

    /// `K` must be the [`key_type`].
    pub fn key<K: Int>(&self, offset: usize) -> K {
        let value = self.values[offset];
        if is_double::<E>() {
            let flip = u64::cast_from(self.flip);
            K::cast_from(wide_key::<E>(value) ^ ((flip << 32) | flip))
        } else {
            K::cast_from(narrow_key::<E>(value) ^ self.flip)
        }
    }

    /// The value whose key of one word is `key`. Reading it would be a random access, so it is read
    /// from `offset` only where values share a key: at zero and at NaN.
    pub fn value_of(&self, key: u32, offset: usize) -> E {
        let dtype = elem_type_of::<E>();
        let rising = key ^ self.flip;
        if is_float::<E>() {
            let whole = rising << comptime!(spare_bits(dtype));
            let bits = select(whole > SIGN, whole - SIGN, (SIGN - whole) | SIGN);
            let mut value = E::cast_from(f32::reinterpret(bits));
            if (whole == SIGN) | (whole > comptime!(SIGN + INFINITY)) {
                value = self.values[offset];
            }
            value
        } else if comptime!(dtype.is_signed_int()) {
            E::cast_from(i32::reinterpret(rising - comptime!(bias(dtype))))
        } else {
            E::cast_from(rising)
        }
    }
}

#[cube]
fn narrow_key<E: Numeric>(value: E) -> u32 {
    let dtype = elem_type_of::<E>();
    if is_float::<E>() {
        let bits = u32::reinterpret(f32::cast_from(value));
        let magnitude = bits & comptime!(!SIGN);
        let ordinary = select(bits >= SIGN, SIGN - magnitude, SIGN + magnitude);
        select(magnitude > INFINITY, u32::MAX, ordinary) >> comptime!(spare_bits(dtype))
    } else if comptime!(dtype.is_signed_int()) {
        u32::reinterpret(i32::cast_from(value)) + comptime!(bias(dtype))
    } else {
        u32::cast_from(value)
    }
}

#[cube]
fn wide_key<E: Numeric>(value: E) -> u64 {
    let dtype = elem_type_of::<E>();
    if is_float::<E>() {
        let bits = u64::reinterpret(f64::cast_from(value));
        let magnitude = bits & comptime!(!WIDE_SIGN);
        let ordinary = select(
            bits >= WIDE_SIGN,
            WIDE_SIGN - magnitude,
            WIDE_SIGN + magnitude,
        );
        select(magnitude > WIDE_INFINITY, u64::MAX, ordinary)
    } else if comptime!(dtype.is_signed_int()) {
        u64::reinterpret(i64::cast_from(value)) ^ WIDE_SIGN
    } else {
        u64::cast_from(value)
    }
}
