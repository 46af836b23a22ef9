//! Loading memory into the cache ahead of its use.
//!
//! CubeCL has no prefetch, and compilers drop a load whose value is unused. So a kernel loads one
//! element of each block that it wants, and at its end adds to an index a zero that seems to depend
//! on them.

use cubecl::prelude::*;

#[derive(CubeType)]
pub(crate) struct Prefetch {
    /// Left uncombined until the end, so that nothing waits for them before then.
    touched: Sequence<bool>,
}

#[cube]
impl Prefetch {
    pub fn new() -> Prefetch {
        Prefetch {
            touched: Sequence::new(),
        }
    }

    pub fn touch<E: Numeric, N: Size>(&mut self, loaded: Vector<E, N>) {
        self.touched.push(loaded.extract(0usize) == E::from_int(0));
    }

    /// Zero. `zero` must be a run-time argument, which no compiler can see through.
    pub fn nothing(&self, zero: usize) -> usize {
        let mut nothing = 0usize;
        #[unroll]
        for index in 0..self.touched.len() {
            nothing |= usize::cast_from(self.touched[index]) & zero;
        }
        nothing
    }
}
