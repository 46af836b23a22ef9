//! The reduction over a group of units: within planes by shuffles, and between them through shared
//! memory.

use cubecl::prelude::*;

use crate::primitives::groups::{Groups, sync_group};
use crate::primitives::operator::ReduceOp;
use crate::primitives::policy::reduce::LONGEST_RAKE;

/// How a [`GroupReduce`] brings its values together. Its constructors say what each is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Algorithm {
    Butterfly { plane: Option<usize> },
    PlaneRaking { groups: Groups },
    Raking { reused: bool },
}

/// An aligned group of `size` units, in which those `breadth` apart share a column. Both are powers
/// of two, and the same throughout a cube. Each column is reduced on its own.
#[derive(CubeType)]
pub(crate) struct GroupReduce<A: Float, N: Size> {
    breadth: usize,
    size: usize,
    slots: Shared<[Vector<A, N>]>,
    #[cube(comptime)]
    algorithm: Algorithm,
}

#[cube]
impl<A: Float, N: Size> GroupReduce<A, N> {
    /// For groups of one column whose size is known at compile time. Each plane shuffles, and then
    /// every unit rakes up the planes' results. All of them get the same bits.
    pub fn plane_raking(#[comptime] groups: Groups) -> GroupReduce<A, N> {
        let slots = comptime!(if groups.planes() > 1 {
            groups.count() * groups.planes()
        } else {
            1
        });
        let algorithm = comptime!(Algorithm::PlaneRaking { groups });
        GroupReduce::<A, N>::new(1usize, comptime!(groups.size), slots, algorithm)
    }

    /// For groups whose size is known only at run time, in a cube of `units`. Partners swap values
    /// at doubling offsets, by shuffles while those are within a `plane`. All get the same bits.
    pub fn butterfly(
        breadth: usize,
        size: usize,
        #[comptime] units: usize,
        #[comptime] plane: Option<usize>,
    ) -> GroupReduce<A, N> {
        let algorithm = comptime!(Algorithm::Butterfly { plane });
        GroupReduce::<A, N>::new(breadth, size, units, algorithm)
    }

    /// For short columns, in a cube of `units`. Only the unit that leads a column gets the result.
    /// Unless the group is `reused`, it saves a barrier, and must then reduce only once.
    pub fn raking(
        breadth: usize,
        size: usize,
        #[comptime] units: usize,
        #[comptime] reused: bool,
    ) -> GroupReduce<A, N> {
        let algorithm = comptime!(Algorithm::Raking { reused });
        GroupReduce::<A, N>::new(breadth, size, units, algorithm)
    }

    /// Whether this unit is the first in its column.
    pub fn leads(&self) -> bool {
        UNIT_POS as usize & (self.size - 1) < self.breadth
    }

    /// Reduces this unit's column. Every unit of the cube must call it.
    pub fn reduce<O: ReduceOp>(&mut self, own: Vector<A, N>) -> Vector<A, N> {
        match comptime!(self.algorithm) {
            Algorithm::PlaneRaking { groups } => self.by_plane_raking::<O>(own, groups),
            Algorithm::Butterfly { plane } => self.by_butterfly::<O>(own, plane),
            Algorithm::Raking { reused } => self.by_raking::<O>(own, reused),
        }
    }

    fn new(
        breadth: usize,
        size: usize,
        #[comptime] slots: usize,
        #[comptime] algorithm: Algorithm,
    ) -> GroupReduce<A, N> {
        GroupReduce::<A, N> {
            breadth,
            size,
            slots: Shared::new_slice(slots),
            algorithm,
        }
    }

    fn by_plane_raking<O: ReduceOp>(
        &mut self,
        own: Vector<A, N>,
        #[comptime] groups: Groups,
    ) -> Vector<A, N> {
        let (in_plane, planes) = (comptime!(groups.in_plane()), comptime!(groups.planes()));
        // A shuffle takes in only the units that reach it together, and the slots may be in use.
        sync_group(groups);
        let mut total = own;
        #[unroll]
        for round in 0..comptime!(in_plane.ilog2()) {
            total = shuffle_and_reduce::<O, A, N>(total, comptime!(1u32 << round));
        }
        if comptime!(planes > 1) {
            let unit = UNIT_POS as usize;
            if unit % in_plane == 0 {
                self.slots[unit / in_plane] = total;
            }
            sync_cube();
            let first = unit / comptime!(groups.size) * planes;
            if comptime!(planes > LONGEST_RAKE) {
                total = self.rake_in_two_rounds::<O>(first, groups);
            } else {
                total = self.rake::<O>(self.slots[first], first, 1usize, planes);
            }
        }
        total
    }

    /// Reduces the slots of a large group with small planes, or none, which start at `first`. A few
    /// units each rake a column of them, and then every unit rakes those columns' results.
    fn rake_in_two_rounds<O: ReduceOp>(
        &mut self,
        first: usize,
        #[comptime] groups: Groups,
    ) -> Vector<A, N> {
        let planes = comptime!(groups.planes());
        let columns = comptime!(1usize << (planes.ilog2() / 2));
        let column = UNIT_POS as usize % comptime!(groups.size);
        if column < columns {
            let top = first + column;
            let total = self.rake::<O>(self.slots[top], top, columns, comptime!(planes / columns));
            self.slots[top] = total;
        }
        sync_cube();
        self.rake::<O>(self.slots[first], first, 1usize, columns)
    }

    fn by_butterfly<O: ReduceOp>(
        &mut self,
        own: Vector<A, N>,
        #[comptime] plane: Option<usize>,
    ) -> Vector<A, N> {
        let mut total = own;
        let mut offset = self.breadth;
        if comptime!(plane.is_some()) {
            // A shuffle takes in only the units that reach it together.
            sync_cube();
            while offset < self.size.min(comptime!(plane.unwrap_or(1))) {
                total = shuffle_and_reduce::<O, A, N>(total, offset as u32);
                offset *= 2;
            }
        }
        let unit = UNIT_POS as usize;
        while offset < self.size {
            sync_cube();
            self.slots[unit] = total;
            sync_cube();
            total = O::reduce::<A, N>(total, self.slots[unit ^ offset]);
            offset *= 2;
        }
        total
    }

    fn by_raking<O: ReduceOp>(
        &mut self,
        own: Vector<A, N>,
        #[comptime] reused: bool,
    ) -> Vector<A, N> {
        let unit = UNIT_POS as usize;
        if reused {
            sync_cube();
        }
        self.slots[unit] = own;
        sync_cube();
        let mut total = own;
        if self.leads() {
            total = self.rake::<O>(own, unit, self.breadth, self.size / self.breadth);
        }
        total
    }

    /// Reduces `count` slots in turn, `step` apart from `first` on. `value` is what the first
    /// holds.
    fn rake<O: ReduceOp>(
        &self,
        value: Vector<A, N>,
        first: usize,
        step: usize,
        count: usize,
    ) -> Vector<A, N> {
        let mut total = value;
        for slot in 1..count {
            total = O::reduce::<A, N>(total, self.slots[first + slot * step]);
        }
        total
    }
}

/// One round of a butterfly within a plane.
#[cube]
fn shuffle_and_reduce<O: ReduceOp, A: Float, N: Size>(
    own: Vector<A, N>,
    offset: u32,
) -> Vector<A, N> {
    let mut other = Vector::<A, N>::empty();
    #[unroll]
    for lane in 0..N::value() {
        other.insert(lane, plane_shuffle_xor(own.extract(lane), offset));
    }
    O::reduce::<A, N>(own, other)
}
