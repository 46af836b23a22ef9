//! Arrays that a unit keeps in its registers.

use cubecl::prelude::*;

use crate::primitives::types::Acc;

#[cube]
pub(super) fn zeros(#[comptime] len: usize) -> Array<Acc> {
    let mut numbers = Array::<Acc>::new(len);
    #[unroll]
    for index in 0..len {
        numbers[index] = Acc::from_int(0);
    }
    numbers
}
