//! Groups of neighbouring units, whose size is known at compile time.

use cubecl::prelude::*;

use super::policy::groups::{COALESCED_UNITS, SOFTWARE_UNITS};
use crate::launch::Launcher;

/// A cube's units, in groups of `size`. Both are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Groups {
    pub units: usize,
    pub size: usize,
    /// The size of a plane, or 1 if plane ops may not be used.
    plane: usize,
    syncs_planes: bool,
}

impl Groups {
    pub fn new(launcher: &Launcher, units: usize, size: usize) -> Self {
        Self {
            units,
            size,
            plane: launcher.plane().unwrap_or(1),
            syncs_planes: launcher.syncs_planes(),
        }
    }

    /// A group for each row of `vectors`, in which a unit takes about `items` of them. A cube has
    /// the usual number of units, or up to `most_units` if a single row needs those.
    pub fn for_rows(launcher: &Launcher, vectors: usize, items: usize, most_units: usize) -> Self {
        let (fewest, most) = match launcher.plane() {
            Some(plane) => (plane, most_units),
            None if launcher.is_software() => (1, SOFTWARE_UNITS),
            None => (COALESCED_UNITS, most_units),
        };
        let most = launcher.units_up_to(most);
        let size = vectors.div_ceil(items).max(fewest.min(vectors));
        let size = size.next_power_of_two().min(most);
        Self::new(launcher, launcher.units().clamp(size, most), size)
    }

    pub fn count(&self) -> usize {
        self.units / self.size
    }

    /// The units of a group that share a plane, and so can shuffle with each other.
    pub fn in_plane(&self) -> usize {
        self.plane.min(self.size)
    }

    /// The planes that a group spans.
    pub fn planes(&self) -> usize {
        self.size / self.in_plane()
    }
}

/// The cheapest barrier that takes in a whole group. Every unit of the cube must call it.
#[cube]
pub(crate) fn sync_group(#[comptime] groups: Groups) {
    if comptime!(groups.syncs_planes && groups.planes() == 1) {
        sync_plane();
    } else {
        sync_cube();
    }
}

/// The value of the first unit of this unit's group. Every unit of the cube must call it, and in a
/// loop each turn must pass another `sync_cube` or a reduction over the same groups.
#[cube]
pub(crate) fn broadcast_first<A: Float>(own: A, #[comptime] groups: Groups) -> A {
    let (unit, size) = (UNIT_POS as usize, comptime!(groups.size));
    let mut first = own;
    if comptime!(groups.planes() > 1) {
        let mut firsts = Shared::<[A]>::new_slice(comptime!(groups.count()));
        if unit % size == 0 {
            firsts[unit / size] = own;
        }
        sync_cube();
        first = firsts[unit / size];
    } else if comptime!(size > 1) {
        // A shuffle takes in only the units that reach it together.
        sync_group(groups);
        first = plane_shuffle(own, (unit % comptime!(groups.plane) / size * size) as u32);
    }
    first
}
