//! How a cube's levels hand partial results to each other.

use cubecl::prelude::*;

use super::partial::Partial;
use super::tiling::Tiling;
use crate::primitives::pooling::Pooling;
use crate::primitives::types::{Acc, Width};

/// Shared memory where each unit stores a partial result under its key.
#[derive(CubeType)]
pub(super) struct SharedPartials {
    keys: Shared<[u32]>,
    values: Shared<[Vector<Acc, Width>]>,
    origins: Shared<[Vector<u32, Width>]>,
    #[cube(comptime)]
    pooling: Pooling,
}

#[cube]
impl SharedPartials {
    pub fn new(#[comptime] units: usize, #[comptime] pooling: Pooling) -> SharedPartials {
        SharedPartials {
            keys: Shared::new_slice(units),
            values: Shared::new_slice(units),
            origins: Shared::new_slice(comptime!(if pooling.has_winner() { units } else { 1 })),
            pooling,
        }
    }

    pub fn store(&mut self, key: u32, partial: &Partial) {
        let unit = UNIT_POS as usize;
        self.keys[unit] = key;
        self.values[unit] = partial.values;
        if comptime!(self.pooling.has_winner()) {
            self.origins[unit] = partial.origins;
        }
    }

    pub fn get(&self, unit: usize) -> Partial {
        let mut partial = Partial::of(self.values[unit], 0usize);
        if comptime!(self.pooling.has_winner()) {
            partial.origins = self.origins[unit];
        }
        partial
    }

    /// Merges into `total` the partial results of the levels after this unit's, for as long as they
    /// have `key`.
    pub fn extend(&self, tiling: &Tiling, key: u32, total: &mut Partial) {
        let mut unit = UNIT_POS as usize + tiling.breadth;
        while unit < tiling.depth * tiling.breadth {
            if self.keys[unit] != key {
                break;
            }
            total.merge(&self.get(unit), comptime!(self.pooling));
            unit += tiling.breadth;
        }
    }
}
