//! The result so far for one vector of a row.

use cubecl::prelude::*;

use super::BagMode;
use crate::math::{exceeds, infinity};

#[derive(CubeType)]
pub(super) struct Partial<A: Float, N: Size> {
    pub values: Vector<A, N>,
    /// The position that each maximum came from. Sums leave it alone.
    pub origins: Vector<u32, N>,
}

#[cube]
impl<A: Float, N: Size> Partial<A, N> {
    /// The result of no terms, which loses even to a maximum of -inf.
    pub fn neutral(#[comptime] mode: BagMode) -> Partial<A, N> {
        let value = match mode {
            BagMode::Max => -infinity::<A>(),
            _ => A::new(0.0f32),
        };
        Partial::<A, N> {
            values: Vector::new(value),
            origins: Vector::new(u32::MAX),
        }
    }

    pub fn of(values: Vector<A, N>, position: usize) -> Partial<A, N> {
        Partial::<A, N> {
            values,
            origins: Vector::new(position as u32),
        }
    }

    pub fn set(&mut self, other: &Partial<A, N>) {
        self.values = other.values;
        self.origins = other.origins;
    }

    /// Takes in the result of any other terms, earlier or later.
    pub fn merge(&mut self, other: &Partial<A, N>, #[comptime] mode: BagMode) {
        if comptime!(mode == BagMode::Max) {
            #[unroll]
            for lane in 0..N::value() {
                let (ours, theirs) = (self.values.extract(lane), other.values.extract(lane));
                let (origin, rival) = (self.origins.extract(lane), other.origins.extract(lane));
                let ties_earlier = (rival < origin) & !exceeds::<A>(ours, theirs);
                let wins = exceeds::<A>(theirs, ours) | ties_earlier;
                self.values.insert(lane, select(wins, theirs, ours));
                self.origins.insert(lane, select(wins, rival, origin));
            }
        } else {
            self.values += other.values;
        }
    }

    /// As [`Self::merge`], if `wanted`. It does not branch, so loads around it stay in flight.
    pub fn merge_if(&mut self, wanted: bool, other: &Partial<A, N>, #[comptime] mode: BagMode) {
        let neutral = Partial::<A, N>::neutral(mode);
        let taken = Partial::<A, N> {
            values: select(wanted, other.values, neutral.values),
            origins: select(wanted, other.origins, neutral.origins),
        };
        self.merge(&taken, mode);
    }
}
