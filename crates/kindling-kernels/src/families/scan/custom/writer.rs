//! Gathering a run's results into vectors. Where a run is contiguous, neighbouring units are a run
//! apart, and a store of one element would cost as much as that of a whole sector.

use cubecl::prelude::*;

use super::level::Place;
use crate::launch::Target;
use crate::primitives::types::{Acc, Width, Written};

#[derive(CubeType)]
pub(super) struct Writer {
    /// A vector for each part of a state.
    pending: Array<Vector<Acc, Width>>,
    /// How many numbers of each part have come.
    counts: Array<usize>,
}

#[cube]
impl Writer {
    pub fn new(#[comptime] parts: usize) -> Writer {
        let mut pending = Array::new(parts);
        let mut counts = Array::new(parts);
        #[unroll]
        for part in 0..parts {
            pending[part] = Vector::<Acc, Width>::new(Acc::from_int(0));
            counts[part] = 0usize;
        }
        Writer { pending, counts }
    }

    /// Writes one `part` of the state at `place`. The places of a vector must come one after
    /// another, in either direction.
    pub fn write(
        &mut self,
        place: &Place,
        out: &mut Target<Written, Width>,
        part: usize,
        number: Acc,
    ) {
        let (position, width) = (place.first + part * place.pitch, Width::value());
        let mut vector = self.pending[part];
        #[unroll]
        for lane in 0..width {
            let is_own = position % width == lane;
            vector.insert(lane, select(is_own, number, vector.extract(lane)));
        }
        self.pending[part] = vector;
        self.counts[part] += 1;
        if self.counts[part] % width == 0 {
            out.write(position / width, Vector::cast_from(vector));
        }
    }
}
