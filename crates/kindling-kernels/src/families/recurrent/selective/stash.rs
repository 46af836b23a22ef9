//! What a unit of the backward pass keeps outside its registers.

use cubecl::prelude::*;

use super::chunks::Form;
use crate::primitives::types::Acc;

/// Some numbers of a unit's own. An array that a rolled loop indexes, or that is spilled, lies in
/// device memory, where streaming rows push it out of the cache. So where there is room, they lie in
/// shared memory.
#[derive(CubeType)]
pub(super) struct Stash {
    own: Array<Acc>,
    shared: Shared<[Acc]>,
    #[cube(comptime)]
    form: Form,
}

#[cube]
impl Stash {
    pub fn new(#[comptime] len: usize, #[comptime] form: Form) -> Stash {
        Stash {
            own: Array::<Acc>::new(comptime!(if form.stashes { 1 } else { len })),
            shared: Shared::new_slice(comptime!(if form.stashes { len * form.units } else { 1 })),
            form,
        }
    }

    /// A zero for each state.
    pub fn of_states(#[comptime] form: Form) -> Stash {
        let (count, unrolls) = (comptime!(form.states), comptime!(form.unrolls));
        let mut stash = Stash::new(count, form);
        #[unroll(unrolls)]
        for state in 0..count {
            stash.set(state, Acc::from_int(0));
        }
        stash
    }

    pub fn get(&self, index: usize) -> Acc {
        if comptime!(self.form.stashes) {
            self.shared[index * comptime!(self.form.units) + UNIT_POS as usize]
        } else {
            self.own[index]
        }
    }

    pub fn set(&mut self, index: usize, number: Acc) {
        if comptime!(self.form.stashes) {
            self.shared[index * comptime!(self.form.units) + UNIT_POS as usize] = number;
        } else {
            self.own[index] = number;
        }
    }
}
