//! Scans across a cube: within each plane by shuffles, then between planes through shared memory.
//! The grouping depends on the cube's shape alone, so results repeat bit for bit.

use cubecl::prelude::*;

use super::operator::{Combiner, State};
use super::summary::{Slots, Summary};

/// Where a runtime has no plane ops, this many units stand in for a plane.
const EMULATED_PLANE: usize = 8;

/// A cube's units as a grid. Each column is scanned on its own, from level to level, and
/// neighbouring units are in neighbouring columns. All sizes are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Team {
    pub units: usize,
    /// At most `plane`, or else all the units.
    pub columns: usize,
    /// The size of a plane, if plane ops may be used.
    pub plane: Option<usize>,
    /// Whether any summary can have flags. Scanning without them is a third less work.
    pub flags: bool,
}

impl Team {
    pub fn levels(&self) -> usize {
        self.units / self.columns
    }

    pub fn with_flags(self) -> Self {
        Self {
            flags: true,
            ..self
        }
    }

    /// The units that scan together first.
    fn group(&self) -> usize {
        self.plane
            .unwrap_or(self.columns * EMULATED_PLANE)
            .min(self.units)
    }
}

/// Gives each unit the combination of the levels before its own, and that of its whole column.
/// In `reverse` the last level comes first. Every unit of the cube must call it.
#[cube]
pub(crate) fn scan_cube<O: Combiner>(
    own: &Summary<O>,
    #[comptime] team: Team,
    #[comptime] reverse: bool,
) -> (Summary<O>, Summary<O>) {
    let mut before = Summary::<O>::identity(comptime!(own.lanes));
    let mut total = Summary::<O>::identity(comptime!(own.lanes));
    total.set(own);
    if comptime!(team.levels() > 1) {
        // A shuffle takes in only the units that reach it together, and after a loop or a branch
        // they need not. This also keeps a caller in a loop from overwriting totals still being read.
        sync_cube();
        let group = comptime!(team.group());
        let unit = UNIT_POS as usize;
        let mut depth = unit % group / comptime!(team.columns);
        if reverse {
            depth = comptime!(group / team.columns - 1) - depth;
        }

        let mut spare = Slots::<O>::new(
            comptime!(if team.plane.is_some() { 1 } else { team.units }),
            comptime!(own.lanes),
            comptime!(team.flags),
        );
        #[unroll]
        for round in 0..comptime!((group / team.columns).ilog2() as usize) {
            let levels = comptime!(1usize << round);
            let joined = shift::<O>(&total, &mut spare, levels, team, reverse).then(&total);
            total.set_if(depth >= levels, &joined);
        }
        if comptime!(group > team.columns) {
            before.set_if(
                depth > 0,
                &shift::<O>(&total, &mut spare, 1usize, team, reverse),
            );
        }

        let groups = comptime!(team.units / group);
        let column = unit % comptime!(team.columns);
        let mut totals = Slots::<O>::new(
            comptime!(groups * team.columns),
            comptime!(own.lanes),
            comptime!(team.flags),
        );
        if depth == comptime!(group / team.columns - 1) {
            totals.set(unit / group * comptime!(team.columns) + column, &total);
        }
        sync_cube();
        let mut earlier_groups = Summary::<O>::identity(comptime!(own.lanes));
        #[unroll]
        for turn in 0..groups {
            let next = comptime!(if reverse { groups - 1 - turn } else { turn });
            let mut joined = totals.get(comptime!(next * team.columns) + column);
            if comptime!(turn > 0) {
                earlier_groups.set_if(unit / group == next, &total);
                let extended = total.then(&joined);
                joined.set(&extended);
            }
            total.set(&joined);
        }
        let joined = earlier_groups.then(&before);
        before.set(&joined);
    }
    (before, total)
}

/// The summary of the unit `levels` earlier in this column. Units with none in their group get junk.
#[cube]
fn shift<O: Combiner>(
    own: &Summary<O>,
    spare: &mut Slots<O>,
    #[comptime] levels: usize,
    #[comptime] team: Team,
    #[comptime] reverse: bool,
) -> Summary<O> {
    let distance = comptime!(levels * team.columns);
    let mut shifted = Summary::<O>::identity(comptime!(own.lanes));
    if comptime!(team.plane.is_some()) {
        #[unroll]
        for lane in 0..comptime!(own.lanes) {
            shifted.states[lane] = shuffle::<State<O::Parts>>(own.states[lane], distance, reverse);
        }
        if comptime!(team.flags) {
            shifted.flags = shuffle::<u32>(own.flags, distance, reverse);
        }
    } else {
        let unit = UNIT_POS as usize;
        let ahead = comptime!(if reverse {
            distance
        } else {
            team.units - distance
        });
        sync_cube();
        spare.set(unit, own);
        sync_cube();
        shifted.set(&spare.get((unit + ahead) % comptime!(team.units)));
    }
    shifted
}

#[cube]
fn shuffle<T: CubePrimitive>(
    value: T,
    #[comptime] distance: usize,
    #[comptime] reverse: bool,
) -> T {
    if reverse {
        plane_shuffle_down(value, comptime!(distance as u32))
    } else {
        plane_shuffle_up(value, comptime!(distance as u32))
    }
}
