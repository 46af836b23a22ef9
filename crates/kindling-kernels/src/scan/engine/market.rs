use cubecl::prelude::*;

use super::Width;
use super::plan::Shape;
use crate::collective::Stored;

/// Shared memory where units trade vectors. Along the memory, loads and stores are fastest when
/// neighbouring units move neighbouring vectors, but a scan wants each to hold consecutive ones.
#[derive(CubeType)]
pub(crate) struct Market {
    stalls: Shared<[Vector<Stored, Width>]>,
    #[cube(comptime)]
    shape: Shape,
}

/// One spare vector after every this many keeps both arrangements free of bank conflicts.
const VECTORS_IN_BANKS: usize = 8;

#[cube]
impl Market {
    pub fn new(#[comptime] shape: Shape) -> Market {
        let vectors = comptime!(if shape.along {
            shape.team.units * shape.items
        } else {
            1
        });
        Market {
            stalls: Shared::new_slice(comptime!(vectors + vectors / VECTORS_IN_BANKS)),
            shape,
        }
    }

    pub fn trade(
        &mut self,
        vectors: &mut Array<Vector<Stored, Width>>,
        #[comptime] into_runs: bool,
    ) {
        if comptime!(self.shape.along && self.shape.items > 1) {
            self.wait();
            #[unroll]
            for item in 0..comptime!(self.shape.items) {
                let stall = self.stall(item, comptime!(!into_runs));
                self.stalls[stall] = vectors[item];
            }
            self.wait();
            #[unroll]
            for item in 0..comptime!(self.shape.items) {
                vectors[item] = self.stalls[self.stall(item, into_runs)];
            }
        }
    }

    fn stall(&self, item: usize, #[comptime] in_runs: bool) -> usize {
        let (items, traders) = (comptime!(self.shape.items), comptime!(self.shape.traders));
        let unit = UNIT_POS as usize;
        let (first, step) = if in_runs {
            (unit * items, 1usize.runtime())
        } else {
            (
                unit / traders * items * traders + unit % traders,
                traders.runtime(),
            )
        };
        // The two share no bits, so they can be padded apart. A unit then needs one address.
        padded(first) + padded(item * step)
    }

    fn wait(&self) {
        if comptime!(self.shape.traders < self.shape.team.units) {
            sync_plane();
        } else {
            sync_cube();
        }
    }
}

#[cube]
fn padded(vector: usize) -> usize {
    vector + vector / VECTORS_IN_BANKS
}
