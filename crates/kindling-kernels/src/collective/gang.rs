//! Sums over gangs of neighbouring units, which every member gets with the same bits.

use cubecl::ir::features::Plane;
use cubecl::prelude::*;

use crate::Launcher;

/// A cube's units, in gangs of `size`. Both are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Gangs {
    pub units: usize,
    pub size: usize,
    /// The units that sum by shuffles, before any shared memory.
    shuffling: usize,
    syncs_planes: bool,
}

impl Gangs {
    pub fn new(launcher: &Launcher, units: usize, size: usize) -> Self {
        Self {
            units,
            size,
            shuffling: launcher.plane().unwrap_or(1).min(size),
            syncs_planes: launcher.client().features().plane.contains(Plane::Sync),
        }
    }

    pub fn count(&self) -> usize {
        self.units / self.size
    }
}

/// The sum of `own` over this unit's gang. Every unit of the cube must call it.
#[cube]
pub(crate) fn sum_gang<A: Float>(own: A, #[comptime] gangs: Gangs) -> A {
    let shuffling = comptime!(gangs.shuffling);
    let parts = comptime!(gangs.size / shuffling);
    // A shuffle takes in only the units that reach it together, and shared memory may be in use.
    if comptime!(gangs.syncs_planes && parts == 1) {
        sync_plane();
    } else {
        sync_cube();
    }
    let mut sum = own;
    #[unroll]
    for round in 0..comptime!(shuffling.ilog2()) {
        sum += plane_shuffle_xor(sum, comptime!(1u32 << round));
    }
    if comptime!(parts > 1) {
        let unit = UNIT_POS as usize;
        let mut posted = Shared::<[A]>::new_slice(comptime!(gangs.units / shuffling));
        if unit % shuffling == 0 {
            posted[unit / shuffling] = sum;
        }
        sync_cube();
        let first = unit / comptime!(gangs.size) * parts;
        sum = posted[first];
        for part in 1..parts {
            sum += posted[first + part];
        }
    }
    sum
}
