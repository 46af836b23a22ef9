//! Many sums over the units of a cube at once.
//!
//! The gradients of `b` and `c` are sums over channels, of which a tile has two for each row and
//! state. Reducing them one at a time would cost more than all else. So every unit puts its terms
//! in shared memory, and then each adds up a share of one sum.

use cubecl::prelude::*;

use crate::primitives::types::Acc;

#[derive(CubeType)]
pub(super) struct ChannelSums {
    /// Each sum's terms, and a spare slot that keeps the sums in different banks.
    terms: Shared<[Acc]>,
    shares: Shared<[Acc]>,
    #[cube(comptime)]
    sums: usize,
    #[cube(comptime)]
    units: usize,
}

#[cube]
impl ChannelSums {
    /// Both numbers are powers of two.
    pub fn new(#[comptime] sums: usize, #[comptime] units: usize) -> ChannelSums {
        ChannelSums {
            terms: Shared::new_slice(comptime!(sums * (units + 1))),
            shares: Shared::new_slice(comptime!(sums.max(units))),
            sums,
            units,
        }
    }

    /// Gives `sum` this unit's term.
    pub fn put(&mut self, sum: usize, term: Acc) {
        self.terms[sum * comptime!(self.units + 1) + UNIT_POS as usize] = term;
    }

    /// Adds up the terms. Every unit must call it, and may then read totals and put the next terms.
    pub fn reduce(&mut self) {
        let (sums, units) = (comptime!(self.sums), comptime!(self.units));
        let span = comptime!(units.min(sums));
        sync_cube();
        let mut share = UNIT_POS as usize;
        while share < comptime!(sums.max(units)) {
            let first = share % sums * comptime!(units + 1) + share / sums * span;
            let mut total = self.terms[first];
            #[unroll]
            for term in 1..span {
                total += self.terms[first + term];
            }
            self.shares[share] = total;
            share += units;
        }
        sync_cube();
    }

    pub fn total(&self, sum: usize) -> Acc {
        let sums = comptime!(self.sums);
        let mut total = self.shares[sum];
        #[unroll]
        for share in 1..comptime!(self.units.div_ceil(sums)) {
            total += self.shares[share * sums + sum];
        }
        total
    }
}
