//! Partial results of a pooling, and how a team brings its units' together.

use cubecl::prelude::*;

use super::Pooling;
use crate::math::{exceeds, infinity, undercuts};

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

#[cube]
fn beats<A: Float>(challenger: A, holder: A, #[comptime] reduction: Reduction) -> bool {
    match comptime!(reduction.pooling) {
        Pooling::Min => undercuts::<A>(challenger, holder),
        _ => exceeds::<A>(challenger, holder),
    }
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
            self.replace_if(beats::<A>(value, self.value, reduction), value, origin);
        } else {
            self.value += value;
        }
    }

    /// Takes in a partial result over any other rows.
    pub fn merge(&mut self, other: Partial<A>, #[comptime] reduction: Reduction) {
        if comptime!(reduction.indexed) {
            let ties_earlier =
                (other.origin < self.origin) & !beats::<A>(self.value, other.value, reduction);
            let wins = beats::<A>(other.value, self.value, reduction) | ties_earlier;
            self.replace_if(wins, other.value, other.origin);
        } else {
            self.push(other.value, other.origin, reduction);
        }
    }

    fn replace_if(&mut self, wins: bool, value: A, origin: usize) {
        self.value = select(wins, value, self.value);
        self.origin = select(wins, origin, self.origin);
    }
}

/// Shared memory with room for every lane of every unit.
#[derive(CubeType)]
pub(super) struct Board<A: Float> {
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
impl<A: Float> Board<A> {
    pub fn new(
        #[comptime] units: usize,
        #[comptime] width: usize,
        #[comptime] reduction: Reduction,
    ) -> Board<A> {
        // The padding spreads one unit's lanes over the 32 banks.
        let pitch = comptime!(units + 32 / width);
        let len = comptime!(pitch * width);
        Board::<A> {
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

    /// Posts one lane of this unit.
    pub fn set(&mut self, lane: usize, partial: &Partial<A>) {
        let place = lane * comptime!(self.pitch) + UNIT_POS as usize;
        self.values[place] = partial.value;
        if comptime!(self.reduction.indexed) {
            self.origins[place] = partial.origin;
        }
    }

    /// Merges each team's posts into its units at level 0, by a fixed tree. This unit is at `level`
    /// of a team that is `depth` deep and `breadth` wide. Every unit of the cube must call it.
    pub fn merge_levels(&mut self, level: usize, depth: usize, breadth: usize, in_team: bool) {
        let unit = UNIT_POS as usize;
        let mut reach = depth / 2;
        sync_cube();
        while reach > 0 {
            if in_team & (level < reach) {
                #[unroll]
                for lane in 0..comptime!(self.width) {
                    let mut partial = self.get(unit, lane);
                    partial.merge(
                        self.get(unit + reach * breadth, lane),
                        comptime!(self.reduction),
                    );
                    self.set(lane, &partial);
                }
            }
            sync_cube();
            reach /= 2;
        }
    }
}
