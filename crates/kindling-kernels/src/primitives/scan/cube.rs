//! The scan across a cube: within each plane by shuffles, then between planes in shared memory.
//! The grouping depends on the cube's shape alone, so results repeat bit for bit.

use cubecl::prelude::*;

use super::aggregate::{Aggregate, Slots};
use crate::primitives::operator::{ScanOperator, State};
use crate::primitives::policy::scan::{EMULATED_PLANE, RAKED_ONCE};

/// A cube's units as a grid. Each column is scanned on its own, from level to level, and
/// neighbouring units are in neighbouring columns. All sizes are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ScanGroup {
    pub units: usize,
    /// At most `plane`, or else all the units.
    pub columns: usize,
    /// The size of a plane, if plane ops may be used.
    pub plane: Option<usize>,
    /// Whether any aggregate can have flags. Scanning without them is a third less work.
    pub flags: bool,
}

impl ScanGroup {
    pub fn levels(&self) -> usize {
        self.units / self.columns
    }

    pub fn with_flags(self) -> Self {
        Self {
            flags: true,
            ..self
        }
    }

    /// The aggregates that one scan of the cube keeps in shared memory.
    pub fn shared_slots(&self) -> usize {
        match (self.levels(), self.plane) {
            (1, _) => 0,
            (_, Some(_)) => 1 + self.subgroups() * self.columns,
            (_, None) => self.units + self.subgroups() * self.columns,
        }
    }

    /// The units that scan together first.
    fn subgroup(&self) -> usize {
        self.plane
            .unwrap_or(self.columns * EMULATED_PLANE)
            .min(self.units)
    }

    fn subgroups(&self) -> usize {
        self.units / self.subgroup()
    }

    /// The `turn`th subgroup that a scan in this direction takes.
    fn subgroup_at(&self, turn: usize, reverse: bool) -> usize {
        if reverse {
            self.subgroups() - 1 - turn
        } else {
            turn
        }
    }
}

/// Gives each unit the combination of the levels before its own, and that of its whole column.
/// In `reverse` the last level comes first. Every unit of the cube must call it.
#[cube]
pub(crate) fn scan_cube<O: ScanOperator>(
    own: &Aggregate<O>,
    #[comptime] group: ScanGroup,
    #[comptime] reverse: bool,
) -> (Aggregate<O>, Aggregate<O>) {
    let mut before = Aggregate::<O>::identity(comptime!(own.lanes));
    let mut total = Aggregate::<O>::identity(comptime!(own.lanes));
    total.set(own);
    if comptime!(group.levels() > 1) {
        // A shuffle takes in only the units that reach it together, and after a loop or a branch
        // they need not. This also keeps a caller in a loop from overwriting totals still being read.
        sync_cube();
        let subgroup = comptime!(group.subgroup());
        let unit = UNIT_POS as usize;
        let mut depth = unit % subgroup / comptime!(group.columns);
        if reverse {
            depth = comptime!(subgroup / group.columns - 1) - depth;
        }

        let mut spare = Slots::<O>::new(
            comptime!(if group.plane.is_some() {
                1
            } else {
                group.units
            }),
            comptime!(own.lanes),
            comptime!(group.flags),
        );
        #[unroll]
        for round in 0..comptime!((subgroup / group.columns).ilog2() as usize) {
            let levels = comptime!(1usize << round);
            let joined = shift::<O>(&total, &mut spare, levels, group, reverse).then(&total);
            total.set_if(depth >= levels, &joined);
        }
        if comptime!(subgroup > group.columns) {
            before.set_if(
                depth > 0,
                &shift::<O>(&total, &mut spare, 1usize, group, reverse),
            );
        }

        let subgroups = comptime!(group.subgroups());
        let column = unit % comptime!(group.columns);
        let mut totals = Slots::<O>::new(
            comptime!(subgroups * group.columns),
            comptime!(own.lanes),
            comptime!(group.flags),
        );
        if depth == comptime!(subgroup / group.columns - 1) {
            totals.set(unit / subgroup * comptime!(group.columns) + column, &total);
        }
        sync_cube();
        let (earlier_subgroups, all) = if comptime!(subgroups >= RAKED_ONCE) {
            rake_once::<O>(&mut totals, comptime!(own.lanes), group, reverse)
        } else {
            rake_in_each_unit::<O>(&totals, comptime!(own.lanes), group, reverse)
        };
        let joined = earlier_subgroups.then(&before);
        before.set(&joined);
        total.set(&all);
    }
    (before, total)
}

/// From the subgroups' `totals`: the combination of those before this unit's, and that of all.
#[cube]
fn rake_in_each_unit<O: ScanOperator>(
    totals: &Slots<O>,
    #[comptime] lanes: usize,
    #[comptime] group: ScanGroup,
    #[comptime] reverse: bool,
) -> (Aggregate<O>, Aggregate<O>) {
    let (unit, columns) = (UNIT_POS as usize, comptime!(group.columns));
    let mut earlier = Aggregate::<O>::identity(lanes);
    let mut total = totals.get(comptime!(group.subgroup_at(0, reverse) * columns) + unit % columns);
    #[unroll]
    for turn in 1..comptime!(group.subgroups()) {
        let next = comptime!(group.subgroup_at(turn, reverse));
        earlier.set_if(unit / comptime!(group.subgroup()) == next, &total);
        let joined = total.then(&totals.get(comptime!(next * columns) + unit % columns));
        total.set(&joined);
    }
    (earlier, total)
}

/// As [`rake_in_each_unit`], and to the same bits, but one unit of each column does the work. It
/// leaves each subgroup's result in that subgroup's slot, and the total in the first one's.
#[cube]
fn rake_once<O: ScanOperator>(
    totals: &mut Slots<O>,
    #[comptime] lanes: usize,
    #[comptime] group: ScanGroup,
    #[comptime] reverse: bool,
) -> (Aggregate<O>, Aggregate<O>) {
    let (unit, columns) = (UNIT_POS as usize, comptime!(group.columns));
    let first = comptime!(group.subgroup_at(0, reverse) * columns) + unit % columns;
    if unit < columns {
        let mut total = totals.get(first);
        #[unroll]
        for turn in 1..comptime!(group.subgroups()) {
            let slot = comptime!(group.subgroup_at(turn, reverse) * columns) + unit;
            let joined = total.then(&totals.get(slot));
            totals.set(slot, &total);
            total.set(&joined);
        }
        totals.set(first, &total);
    }
    sync_cube();
    let own = unit / comptime!(group.subgroup()) * columns + unit % columns;
    let mut earlier = Aggregate::<O>::identity(lanes);
    earlier.set_if(own != first, &totals.get(own));
    (earlier, totals.get(first))
}

/// The aggregate of the unit `levels` earlier in this column. Units with none in their subgroup get
/// junk.
#[cube]
fn shift<O: ScanOperator>(
    own: &Aggregate<O>,
    spare: &mut Slots<O>,
    #[comptime] levels: usize,
    #[comptime] group: ScanGroup,
    #[comptime] reverse: bool,
) -> Aggregate<O> {
    let distance = comptime!(levels * group.columns);
    let mut shifted = Aggregate::<O>::identity(comptime!(own.lanes));
    if comptime!(group.plane.is_some()) {
        #[unroll]
        for lane in 0..comptime!(own.lanes) {
            shifted.states[lane] = shuffle::<State<O::Parts>>(own.states[lane], distance, reverse);
        }
        if comptime!(group.flags) {
            shifted.flags = shuffle::<u32>(own.flags, distance, reverse);
        }
    } else {
        let unit = UNIT_POS as usize;
        let ahead = comptime!(if reverse {
            distance
        } else {
            group.units - distance
        });
        sync_cube();
        spare.set(unit, own);
        sync_cube();
        shifted.set(&spare.get((unit + ahead) % comptime!(group.units)));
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
