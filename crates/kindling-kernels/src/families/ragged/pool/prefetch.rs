//! Prefetching the pooled gradient in batches.
//!
//! The backward pass writes far more than it reads, and memory pays for each turn from writing to
//! reading. So the first few cubes of each period read at once what a whole period will need.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use crate::families::ragged::policy::pool::{LEAD, PERIOD, SHORTEST_MEAN};
use crate::launch::{PREFETCH_BYTES, TensorHandle};
use crate::primitives::segments::{Boundaries, DeviceSegments};

#[derive(CubeType, CubeLaunch)]
pub(super) struct BatchedPrefetch {
    /// The cubes of each period that prefetch.
    cubes: usize,
    /// The elements that each cube writes.
    cube_elements: usize,
    lead_rows: usize,
    last_id: usize,
    /// For `Prefetch::nothing`.
    pub zero: usize,
}

impl BatchedPrefetch {
    /// For cubes of `units`, each of which writes `elements` of a result that is not empty.
    pub fn arg(
        grad: &TensorHandle,
        segments: &DeviceSegments,
        units: usize,
        elements: usize,
    ) -> BatchedPrefetchLaunch {
        let (counts, columns) = (segments.counts, grad.shape()[1]);
        let (mean, cube_elements) = (counts.rows() / counts.segments(), units * elements);
        let pays = mean >= SHORTEST_MEAN && counts.rows() * columns > PERIOD * cube_elements;
        let loads = pays.then(|| PERIOD * elements * grad.dtype.size() / mean / PREFETCH_BYTES);
        let cubes = loads.map_or(0, |loads| loads + 1);
        BatchedPrefetchLaunch::new(
            cubes,
            cube_elements,
            LEAD * cube_elements / columns,
            counts.segments() - 1,
            0,
        )
    }
}

#[cube]
impl BatchedPrefetch {
    pub fn is_due(&self) -> bool {
        CUBE_POS % PERIOD < self.cubes
    }

    /// The segment and column that this unit prefetches. Both exist.
    pub fn place<E: Float>(
        &self,
        segments: &Boundaries,
        by_columns: FastDivmod<usize>,
    ) -> (usize, usize) {
        let (stored, turn) = (elem_type_of::<E>(), CUBE_POS % PERIOD);
        let (row, _) = by_columns.div_mod((CUBE_POS - turn) * self.cube_elements);
        let first = segments.id((row + self.lead_rows).min(segments.rows - 1));
        let unit = turn * CUBE_DIM as usize + UNIT_POS as usize;
        let (later, column) = by_columns.div_mod(unit * comptime!(PREFETCH_BYTES / stored.size()));
        ((first + later).min(self.last_id), column)
    }
}
