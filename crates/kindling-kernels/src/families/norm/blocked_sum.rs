//! A unit's sum over its share of a row.
//!
//! Rounding errors grow with the length of a chain of additions, and on the CPU runtime one unit may
//! hold a whole row. So a long share is summed in blocks.

use cubecl::prelude::*;

use super::policy::SUMMED_BLOCK;

#[derive(CubeType)]
pub(super) struct BlockedSum<A: Float, N: Size> {
    block: Vector<A, N>,
    earlier_blocks: Vector<A, N>,
    #[cube(comptime)]
    has_many_blocks: bool,
}

#[cube]
impl<A: Float, N: Size> BlockedSum<A, N> {
    /// For `items` terms. A negative `zero` saves the first addition.
    pub fn new(zero: A, #[comptime] items: usize) -> BlockedSum<A, N> {
        BlockedSum::<A, N> {
            block: Vector::new(zero),
            earlier_blocks: Vector::new(zero),
            has_many_blocks: comptime!(items > SUMMED_BLOCK),
        }
    }

    pub fn add(&mut self, item: usize, term: Vector<A, N>) {
        self.block += term;
        if comptime!(self.has_many_blocks) {
            if item % SUMMED_BLOCK == SUMMED_BLOCK - 1 {
                self.earlier_blocks += self.block;
                self.block = Vector::new(A::new(0.0f32));
            }
        }
    }

    /// The sum of every lane of every term.
    pub fn total(&self) -> A {
        let mut lanes = self.block;
        if comptime!(self.has_many_blocks) {
            lanes += self.earlier_blocks;
        }
        let mut total = lanes.extract(0usize);
        #[unroll]
        for lane in 1..N::value() {
            total += lanes.extract(lane);
        }
        total
    }
}
