//! Remembering the buffers that a step refills.
//!
//! Asking Fusion for one means waiting for its thread, and a small step has time for few such waits.

use std::cell::RefCell;
use std::mem;

use burn::backend::DispatchTensor;
use burn::tensor::{Tensor, kind::Basic};
use burn_cubecl::tensor::CubeTensor;

use crate::backend::variadic::are_clones;
use crate::scoped::scoped;

#[derive(Default)]
pub(super) struct Buffers(Vec<(DispatchTensor, CubeTensor)>);

struct Refill {
    last: Buffers,
    present: Buffers,
}

thread_local! {
    static REFILL: RefCell<Option<Refill>> = const { RefCell::new(None) };
}

impl Buffers {
    /// Lets `work` use these buffers, and then holds those that it has resolved.
    pub fn remembering<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (last, present) = (mem::take(self), Self::default());
        let (result, refill) = scoped(&REFILL, Some(Refill { last, present }), work);
        *self = refill.map(|refill| refill.present).unwrap_or_default();
        result
    }

    fn find(&self, tensor: &DispatchTensor) -> Option<CubeTensor> {
        let mut known = self.0.iter();
        let (_, stored) = known.find(|(other, _)| are_clones(other.clone(), tensor.clone()))?;
        Some(stored.clone())
    }
}

/// The tensor as CubeCL holds it. Fusion is always asked for the first of a refill, since that also
/// makes it launch the ops that it has queued.
pub(super) fn resolve<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> CubeTensor {
    REFILL.with_borrow_mut(|refill| {
        let Some(Refill { last, present }) = refill else {
            return super::resolve::resolve(tensor);
        };
        let key = tensor.clone().into_dispatch();
        let known = last.find(&key).filter(|_| !present.0.is_empty());
        let stored = known.unwrap_or_else(|| super::resolve::resolve(tensor));
        present.0.push((key, stored.clone()));
        stored
    })
}
