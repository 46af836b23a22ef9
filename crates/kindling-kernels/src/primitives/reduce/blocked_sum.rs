//! A unit's sum over its share of the terms.
//!
//! Rounding errors grow with the length of a chain of additions, and on the CPU runtime one unit may
//! hold all the terms. So a long share is summed in blocks.

use cubecl::prelude::*;

use crate::primitives::policy::reduce::SUMMED_BLOCK;

/// All that a kernel must know of a unit's number of terms when it is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Blocks {
    One,
    Many,
}

impl Blocks {
    pub fn of(terms: usize) -> Self {
        if terms > SUMMED_BLOCK {
            Self::Many
        } else {
            Self::One
        }
    }
}

#[derive(CubeType)]
pub(crate) struct BlockedSum<A: Float, N: Size> {
    block: Vector<A, N>,
    earlier_blocks: Vector<A, N>,
    #[cube(comptime)]
    blocks: Blocks,
}

#[cube]
impl<A: Float, N: Size> BlockedSum<A, N> {
    /// A negative `zero` saves the first addition.
    pub fn new(zero: A, #[comptime] blocks: Blocks) -> BlockedSum<A, N> {
        BlockedSum::<A, N> {
            block: Vector::new(zero),
            earlier_blocks: Vector::new(zero),
            blocks,
        }
    }

    /// `item` counts the terms that came before.
    pub fn add(&mut self, item: usize, term: Vector<A, N>) {
        self.block += term;
        if comptime!(self.blocks == Blocks::Many) {
            if item % SUMMED_BLOCK == SUMMED_BLOCK - 1 {
                self.earlier_blocks += self.block;
                self.block = Vector::new(A::new(0.0f32));
            }
        }
    }

    /// The sum of every lane of every term.
    pub fn total(&self) -> A {
        let mut lanes = self.block;
        if comptime!(self.blocks == Blocks::Many) {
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
