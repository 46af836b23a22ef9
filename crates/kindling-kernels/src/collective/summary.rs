use cubecl::prelude::*;

use super::operator::{Combiner, State};

/// The states of one stretch in each of several independent lanes.
#[derive(CubeType)]
pub(crate) struct Summary<O: Combiner> {
    pub states: Array<State<O::Parts>>,
    /// Bit 0 is set if the stretch holds a restart, which hides everything before it. The other
    /// bits are a number that the caller may use, and combine by maximum.
    pub flags: u32,
    #[cube(comptime)]
    pub lanes: usize,
}

#[cube]
impl<O: Combiner> Summary<O> {
    pub fn identity(#[comptime] lanes: usize) -> Summary<O> {
        let mut states = Array::new(lanes);
        #[unroll]
        for lane in 0..lanes {
            states[lane] = O::identity();
        }
        Summary::<O> {
            states,
            flags: 0u32,
            lanes,
        }
    }

    pub fn restarts(&self) -> bool {
        self.flags & 1 == 1
    }

    pub fn set(&mut self, other: &Summary<O>) {
        #[unroll]
        for lane in 0..comptime!(self.lanes) {
            self.states[lane] = other.states[lane];
        }
        self.flags = other.flags;
    }

    /// Becomes a copy of `other`, if `wanted`.
    pub fn set_if(&mut self, wanted: bool, other: &Summary<O>) {
        #[unroll]
        for lane in 0..comptime!(self.lanes) {
            self.states[lane] = select(wanted, other.states[lane], self.states[lane]);
        }
        self.flags = select(wanted, other.flags, self.flags);
    }

    /// This stretch, followed by `later`.
    pub fn then(&self, later: &Summary<O>) -> Summary<O> {
        let mut joined = Summary::<O>::identity(comptime!(self.lanes));
        #[unroll]
        for lane in 0..comptime!(self.lanes) {
            let combined = O::combine(self.states[lane], later.states[lane]);
            joined.states[lane] = select(later.restarts(), later.states[lane], combined);
        }
        joined.flags = self.flags.max(later.flags) | ((self.flags | later.flags) & 1);
        joined
    }
}

/// Summaries in shared memory.
#[derive(CubeType)]
pub(super) struct Slots<O: Combiner> {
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
impl<O: Combiner> Slots<O> {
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

    pub fn get(&self, slot: usize) -> Summary<O> {
        let mut summary = Summary::<O>::identity(comptime!(self.lanes));
        #[unroll]
        for lane in 0..comptime!(self.lanes) {
            summary.states[lane] = self.states[comptime!(lane * self.count) + slot];
        }
        if comptime!(self.keeps_flags) {
            summary.flags = self.flags[slot];
        }
        summary
    }

    pub fn set(&mut self, slot: usize, summary: &Summary<O>) {
        #[unroll]
        for lane in 0..comptime!(self.lanes) {
            self.states[comptime!(lane * self.count) + slot] = summary.states[lane];
        }
        if comptime!(self.keeps_flags) {
            self.flags[slot] = summary.flags;
        }
    }
}
