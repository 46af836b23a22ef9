//! Trading vectors through shared memory. Loads and stores are fastest when neighbouring units move
//! neighbouring vectors, but serial work wants each unit to hold a *run* of consecutive ones.

use cubecl::ir::features::Plane;
use cubecl::prelude::*;

use crate::Launcher;

/// One spare vector after every this many keeps both arrangements free of bank conflicts.
const VECTORS_IN_BANKS: usize = 8;

/// Who trades what. All sizes are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Trading {
    pub units: usize,
    /// The vectors that each unit trades. With one, there is nothing to do.
    pub items: usize,
    /// The units that load together and then trade with each other.
    pub traders: usize,
}

impl Trading {
    pub fn new(launcher: &Launcher, units: usize, items: usize) -> Self {
        debug_assert!(items.is_power_of_two(), "the stalls' padding relies on it");
        let syncs = launcher.client().features().plane.contains(Plane::Sync);
        Self {
            units,
            items,
            traders: launcher.plane().filter(|_| syncs).unwrap_or(units),
        }
    }
}

/// The first of the cube's vectors that this unit moves. Its others follow `traders` apart.
#[cube]
pub(crate) fn first_moved(#[comptime] trading: Trading) -> usize {
    let (unit, traders) = (UNIT_POS as usize, comptime!(trading.traders));
    unit / traders * comptime!(trading.items * traders) + unit % traders
}

#[derive(CubeType)]
pub(crate) struct Market<E: Scalar, N: Size> {
    stalls: Shared<[Vector<E, N>]>,
    #[cube(comptime)]
    trading: Trading,
}

#[cube]
impl<E: Scalar, N: Size> Market<E, N> {
    pub fn new(#[comptime] trading: Trading) -> Market<E, N> {
        let vectors = comptime!(if trading.items > 1 {
            trading.units * trading.items
        } else {
            1
        });
        Market::<E, N> {
            stalls: Shared::new_slice(comptime!(vectors + vectors / VECTORS_IN_BANKS)),
            trading,
        }
    }

    /// Turns the vectors that this unit moves into its run, or back. Every unit must call it.
    pub fn trade(&mut self, vectors: &mut Array<Vector<E, N>>, #[comptime] into_runs: bool) {
        if comptime!(self.trading.items > 1) {
            self.wait();
            #[unroll]
            for item in 0..comptime!(self.trading.items) {
                let stall = self.stall(item, comptime!(!into_runs));
                self.stalls[stall] = vectors[item];
            }
            self.wait();
            #[unroll]
            for item in 0..comptime!(self.trading.items) {
                vectors[item] = self.stalls[self.stall(item, into_runs)];
            }
        }
    }

    fn stall(&self, item: usize, #[comptime] in_runs: bool) -> usize {
        let trading = comptime!(self.trading);
        let (first, step) = if in_runs {
            (
                UNIT_POS as usize * comptime!(trading.items),
                1usize.runtime(),
            )
        } else {
            (first_moved(trading), comptime!(trading.traders).runtime())
        };
        // The two share no bits, so they can be padded apart. A unit then needs one address.
        padded(first) + padded(item * step)
    }

    fn wait(&self) {
        if comptime!(self.trading.traders < self.trading.units) {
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
