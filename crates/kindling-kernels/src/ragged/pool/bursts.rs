//! Prefetching the pooled gradient in bursts.
//!
//! The backward pass writes far more than it reads, and memory pays for each turn from writing to
//! reading. So the first few cubes of each period read at once what a whole period will need.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use crate::TensorHandle;
use crate::launch::PREFETCH_BYTES;
use crate::ragged::table::{Boundaries, DeviceSegments};

/// The cubes in a period. What they write must not push the prefetched rows out of the cache.
const PERIOD: usize = 2048;
/// A burst is for the rows from this many cubes on, as earlier ones have started already.
const LEAD: usize = PERIOD / 4;
/// With shorter segments, reads are too large a part of the traffic to gather into bursts.
const SHORTEST_MEAN: usize = 8;

#[derive(CubeType, CubeLaunch)]
pub(super) struct Bursts {
    /// The cubes of each period that prefetch.
    cubes: usize,
    /// The elements that each cube writes.
    cube_elements: usize,
    lead_rows: usize,
    last_id: usize,
    /// For `Prefetch::nothing`.
    pub zero: usize,
}

impl Bursts {
    /// For cubes of `units`, each of which writes `elements` of a result that is not empty.
    pub fn arg(
        grad: &TensorHandle,
        segments: &DeviceSegments,
        units: usize,
        elements: usize,
    ) -> BurstsLaunch {
        let (counts, columns) = (segments.counts, grad.shape()[1]);
        let (mean, cube_elements) = (counts.rows() / counts.segments(), units * elements);
        let pays = mean >= SHORTEST_MEAN && counts.rows() * columns > PERIOD * cube_elements;
        let loads = pays.then(|| PERIOD * elements * grad.dtype.size() / mean / PREFETCH_BYTES);
        let cubes = loads.map_or(0, |loads| loads + 1);
        BurstsLaunch::new(
            cubes,
            cube_elements,
            LEAD * cube_elements / columns,
            counts.segments() - 1,
            0,
        )
    }
}

#[cube]
impl Bursts {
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
