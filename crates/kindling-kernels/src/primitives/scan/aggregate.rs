use cubecl::prelude::*;

use crate::primitives::operator::{ScanOperator, State};

/// The states of one range in each of several independent lanes.
#[derive(CubeType)]
pub(crate) struct Aggregate<O: ScanOperator> {
    pub states: Array<State<O::Parts>>,
    /// Bit 0 is set if the range holds a restart, which hides everything before it. The other
    /// bits are a number that the caller may use, and combine by maximum.
    pub flags: u32,
    #[cube(comptime)]
    pub lanes: usize,
}

#[cube]
impl<O: ScanOperator> Aggregate<O> {
    pub fn identity(#[comptime] lanes: usize) -> Aggregate<O> {
        let mut states = Array::new(lanes);
        #[unroll]
        for lane in 0..lanes {
            states[lane] = O::identity();
        }
        Aggregate::<O> {
            states,
            flags: 0u32,
            lanes,
        }
    }

    pub fn restarts(&self) -> bool {
        self.flags & 1 == 1
    }

    pub fn set(&mut self, other: &Aggregate<O>) {
        #[unroll]
        for lane in 0..comptime!(self.lanes) {
            self.states[lane] = other.states[lane];
        }
        self.flags = other.flags;
    }

    /// Becomes a copy of `other`, if `wanted`.
    pub fn set_if(&mut self, wanted: bool, other: &Aggregate<O>) {
        #[unroll]
        for lane in 0..comptime!(self.lanes) {
            self.states[lane] = select(wanted, other.states[lane], self.states[lane]);
        }
        self.flags = select(wanted, other.flags, self.flags);
    }

    /// This range, followed by `later`.
    pub fn then(&self, later: &Aggregate<O>) -> Aggregate<O> {
        let mut joined = Aggregate::<O>::identity(comptime!(self.lanes));
        #[unroll]
        for lane in 0..comptime!(self.lanes) {
            let combined = O::combine(self.states[lane], later.states[lane]);
            joined.states[lane] = select(later.restarts(), later.states[lane], combined);
        }
        joined.flags = self.flags.max(later.flags) | ((self.flags | later.flags) & 1);
        joined
    }
}

/// Aggregates in shared memory.
#[derive(CubeType)]
pub(super) struct Slots<O: ScanOperator> {
    states: Shared<[State<O::Parts>]>,
    flags: Shared<[u32]>,
    #[cube(comptime)]
    count: usize,
    #[cube(comptime)]
    lanes: usize,
    #[cube(comptime)]
    keeps_flags: bool,
}

#[cube]
impl<O: ScanOperator> Slots<O> {
    pub fn new(
        #[comptime] count: usize,
        #[comptime] lanes: usize,
        #[comptime] keeps_flags: bool,
    ) -> Slots<O> {
        Slots::<O> {
            states: Shared::new_slice(comptime!(count * lanes)),
            flags: Shared::new_slice(count),
            count,
            lanes,
            keeps_flags,
        }
    }

    pub fn get(&self, slot: usize) -> Aggregate<O> {
        let mut aggregate = Aggregate::<O>::identity(comptime!(self.lanes));
        #[unroll]
        for lane in 0..comptime!(self.lanes) {
            aggregate.states[lane] = self.states[comptime!(lane * self.count) + slot];
        }
        if comptime!(self.keeps_flags) {
            aggregate.flags = self.flags[slot];
        }
        aggregate
    }

    pub fn set(&mut self, slot: usize, aggregate: &Aggregate<O>) {
        #[unroll]
        for lane in 0..comptime!(self.lanes) {
            self.states[comptime!(lane * self.count) + slot] = aggregate.states[lane];
        }
        if comptime!(self.keeps_flags) {
            self.flags[slot] = aggregate.flags;
        }
    }
}
