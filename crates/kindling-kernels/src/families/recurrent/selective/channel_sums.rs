//! Many sums over the units of a cube at once.
//!
//! The gradients of `b` and `c` are sums over channels, of which a tile has two for each row and
//! state. Reducing them one at a time would cost more than all else. So every unit puts a state's
//! terms in shared memory, and then each adds up its neighbours' terms of one sum. These *shares*
//! are added up once several states have theirs.

use cubecl::prelude::*;

use super::chunks::Form;
use crate::primitives::types::Acc;

/// The spare numbers after each sum's terms, which keep whole vectors of them in different banks.
const PADDING: usize = 4;

impl Form {
    /// The sums of one state.
    fn sums(self) -> usize {
        2 * self.tile
    }

    /// The neighbours whose terms make a share.
    pub fn span(self) -> usize {
        self.units.min(self.sums())
    }

    /// The room for one state's shares. It is odd, so that the states lie in different banks.
    fn shares(self) -> usize {
        self.sums().max(self.units) + 1
    }

    /// The numbers that [`ChannelSums`] keeps in shared memory.
    pub fn channel_sums_len(self) -> usize {
        self.sums() * (self.units + PADDING) + self.staged_states() * self.shares()
    }
}

#[derive(CubeType)]
pub(super) struct ChannelSums {
    terms: Shared<[Acc]>,
    shares: Shared<[Acc]>,
    #[cube(comptime)]
    form: Form,
}

#[cube]
impl ChannelSums {
    pub fn new(#[comptime] form: Form) -> ChannelSums {
        let terms = comptime!(form.sums() * (form.units + PADDING));
        ChannelSums {
            terms: Shared::new_aligned_slice(terms, 16usize),
            shares: Shared::new_slice(comptime!(form.staged_states() * form.shares())),
            form,
        }
    }

    /// Gives `sum` this unit's term.
    pub fn put(&mut self, sum: usize, term: Acc) {
        self.terms[sum * comptime!(self.form.units + PADDING) + UNIT_POS as usize] = term;
    }

    /// Makes the shares of the `staged`th state. Every unit must call it, and may then put the next
    /// terms.
    pub fn reduce(&mut self, staged: usize) {
        let form = comptime!(self.form);
        let (sums, span) = (comptime!(form.sums()), comptime!(form.span()));
        self.meet_neighbours();
        #[unroll]
        for turn in 0..comptime!(sums / span) {
            let share = UNIT_POS as usize + comptime!(turn * form.units);
            let first = share % sums * comptime!(form.units + PADDING) + share / sums * span;
            // Two running sums halve the chain of additions.
            let mut totals = Array::<Acc>::new(2usize);
            totals[1] = Acc::from_int(0);
            #[unroll]
            for term in 0..span {
                if comptime!(term < 2) {
                    totals[term] = self.terms[first + term];
                } else {
                    totals[comptime!(term % 2)] += self.terms[first + term];
                }
            }
            self.shares[staged * comptime!(form.shares()) + share] = totals[0] + totals[1];
        }
        self.meet_neighbours();
    }

    /// A `sum` of the `staged`th state. A barrier must lie between this and [`Self::reduce`], before
    /// it or after it.
    pub fn total(&self, staged: usize, sum: usize) -> Acc {
        let form = comptime!(self.form);
        let first = staged * comptime!(form.shares()) + sum;
        let mut total = self.shares[first];
        #[unroll]
        for share in 1..comptime!(form.units / form.span()) {
            total += self.shares[first + comptime!(share * form.sums())];
        }
        total
    }

    fn meet_neighbours(&self) {
        if comptime!(self.form.shares_within_planes) {
            sync_plane();
        } else {
            sync_cube();
        }
    }
}
