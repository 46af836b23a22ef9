//! The result so far for one vector of a row.

use cubecl::prelude::*;

use crate::primitives::math::{exceeds, infinity, undercuts};
use crate::primitives::pooling::Pooling;
use crate::primitives::types::{Acc, Width};

#[derive(CubeType)]
pub(crate) struct Partial {
    pub values: Vector<Acc, Width>,
    /// The position that each winner came from. Sums leave it alone.
    pub origins: Vector<u32, Width>,
}

#[cube]
impl Partial {
    /// The result of no terms, which loses even to an infinity.
    pub fn neutral(#[comptime] pooling: Pooling) -> Partial {
        let value = match pooling {
            Pooling::Max => -infinity::<Acc>(),
            Pooling::Min => infinity::<Acc>(),
            _ => Acc::from_int(0),
        };
        Partial {
            values: Vector::new(value),
            origins: Vector::new(u32::MAX),
        }
    }

    pub fn of(values: Vector<Acc, Width>, position: usize) -> Partial {
        Partial {
            values,
            origins: Vector::new(position as u32),
        }
    }

    pub fn set(&mut self, other: &Partial) {
        self.values = other.values;
        self.origins = other.origins;
    }

    /// Takes in the result of any other terms, earlier or later.
    pub fn merge(&mut self, other: &Partial, #[comptime] pooling: Pooling) {
        if comptime!(pooling.has_winner()) {
            #[unroll]
            for lane in 0..Width::value() {
                let (ours, theirs) = (self.values.extract(lane), other.values.extract(lane));
                let (origin, rival) = (self.origins.extract(lane), other.origins.extract(lane));
                let ties_earlier = (rival < origin) & !beats(ours, theirs, pooling);
                let wins = beats(theirs, ours, pooling) | ties_earlier;
                self.values.insert(lane, select(wins, theirs, ours));
                self.origins.insert(lane, select(wins, rival, origin));
            }
        } else {
            self.values += other.values;
        }
    }

    /// As [`Self::merge`], if `wanted`. It does not branch, so loads around it stay in flight.
    pub fn merge_if(&mut self, wanted: bool, other: &Partial, #[comptime] pooling: Pooling) {
        let neutral = Partial::neutral(pooling);
        let taken = Partial {
            values: select(wanted, other.values, neutral.values),
            origins: select(wanted, other.origins, neutral.origins),
        };
        self.merge(&taken, pooling);
    }
}

#[cube]
fn beats(challenger: Acc, holder: Acc, #[comptime] pooling: Pooling) -> bool {
    match pooling {
        Pooling::Min => undercuts::<Acc>(challenger, holder),
        _ => exceeds::<Acc>(challenger, holder),
    }
}
