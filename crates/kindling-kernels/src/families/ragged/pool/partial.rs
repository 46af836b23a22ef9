//! Partial results of a pooling, and how a group brings its units' together.

use cubecl::prelude::*;

use crate::primitives::math::{infinity, is_nan, unless_nan};
use crate::primitives::pooling::Pooling;
use crate::primitives::reduce::{Mergeable, MergeableExpand};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Reduction {
    pub pooling: Pooling,
    /// Whether to track where each winner came from.
    pub indexed: bool,
}

/// The result so far for one column.
#[derive(CubeType)]
pub(super) struct Partial<A: Float> {
    pub value: A,
    /// Where a winner came from, in any measure that grows with the row.
    pub origin: usize,
}

/// The value that changes no result.
#[cube]
pub(super) fn neutral<A: Float>(#[comptime] reduction: Reduction) -> A {
    match comptime!(reduction.pooling) {
        Pooling::Max => -infinity::<A>(),
        Pooling::Min => infinity::<A>(),
        _ => A::new(0.0f32),
    }
}

/// Whether `holder` stays the winner: a NaN beats any number, and the holder keeps a tie.
/// Put this way round it takes two comparisons, not three.
#[cube]
fn holds<A: Float>(holder: A, challenger: A, #[comptime] reduction: Reduction) -> bool {
    let unbeaten = match comptime!(reduction.pooling) {
        Pooling::Min => holder <= challenger,
        _ => holder >= challenger,
    };
    unless_nan::<A>(unbeaten, challenger) | is_nan::<A>(holder)
}

#[cube]
impl<A: Float> Partial<A> {
    pub fn new(#[comptime] reduction: Reduction) -> Partial<A> {
        Partial::<A> {
            value: neutral::<A>(reduction),
            origin: 0usize,
        }
    }

    /// Takes in a value from a later row than any seen so far.
    pub fn push(&mut self, value: A, origin: usize, #[comptime] reduction: Reduction) {
        if comptime!(reduction.pooling.has_winner()) {
            self.replace_unless(holds::<A>(self.value, value, reduction), value, origin);
        } else {
            self.value += value;
        }
    }

    /// Takes in a partial result over any other rows.
    pub fn merge(&mut self, other: Partial<A>, #[comptime] reduction: Reduction) {
        if comptime!(reduction.indexed) {
            let yields =
                (other.origin < self.origin) & holds::<A>(other.value, self.value, reduction);
            let stays = holds::<A>(self.value, other.value, reduction) & !yields;
            self.replace_unless(stays, other.value, other.origin);
        } else {
            self.push(other.value, other.origin, reduction);
        }
    }

    fn replace_unless(&mut self, stays: bool, value: A, origin: usize) {
        self.value = select(stays, self.value, value);
        self.origin = select(stays, self.origin, origin);
    }
}

/// Shared memory with room for every lane of every unit.
#[derive(CubeType)]
pub(super) struct SharedPartials<A: Float> {
    values: Shared<[A]>,
    origins: Shared<[usize]>,
    #[cube(comptime)]
    pitch: usize,
    #[cube(comptime)]
    width: usize,
    #[cube(comptime)]
    reduction: Reduction,
}

#[cube]
impl<A: Float> SharedPartials<A> {
    pub fn new(
        #[comptime] units: usize,
        #[comptime] width: usize,
        #[comptime] reduction: Reduction,
    ) -> SharedPartials<A> {
        // The padding spreads one unit's lanes over the 32 banks.
        let pitch = comptime!(units + 32 / width);
        let len = comptime!(pitch * width);
        SharedPartials::<A> {
            values: Shared::new_slice(len),
            origins: Shared::new_slice(comptime!(if reduction.indexed { len } else { 1 })),
            pitch,
            width,
            reduction,
        }
    }

    pub fn get(&self, unit: usize, lane: usize) -> Partial<A> {
        let place = lane * comptime!(self.pitch) + unit;
        let mut origin = 0usize;
        if comptime!(self.reduction.indexed) {
            origin = self.origins[place];
        }
        Partial::<A> {
            value: self.values[place],
            origin,
        }
    }

    /// Stores one lane of this unit.
    pub fn set(&mut self, lane: usize, partial: &Partial<A>) {
        let place = lane * comptime!(self.pitch) + UNIT_POS as usize;
        self.values[place] = partial.value;
        if comptime!(self.reduction.indexed) {
            self.origins[place] = partial.origin;
        }
    }
}

#[cube]
impl<A: Float> Mergeable for SharedPartials<A> {
    fn merge_from(&mut self, other: usize) {
        #[unroll]
        for lane in 0..comptime!(self.width) {
            let mut partial = self.get(UNIT_POS as usize, lane);
            partial.merge(self.get(other, lane), comptime!(self.reduction));
            self.set(lane, &partial);
        }
    }
}
