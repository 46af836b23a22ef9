//! Kernels that work along each *line*, which is one head of one row.

use cubecl::prelude::*;

use super::Rule;
use crate::launch::Strided;
use crate::primitives::groups::Groups;
use crate::primitives::math::constant;
use crate::primitives::operator::Sum;
use crate::primitives::reduce::GroupReduce;
use crate::primitives::types::{Acc, Stored, Width};

/// The lines of a tensor, which are whole vectors. A group of units takes each.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Lines {
    count: usize,
    heads: usize,
    vectors: usize,
    #[cube(comptime)]
    groups: Groups,
}

/// A unit's part of a line. One that is not `live` repeats the last line, and must write nothing.
#[derive(CubeType)]
pub(super) struct Line {
    pub index: usize,
    pub row: usize,
    pub head: usize,
    pub vectors: usize,
    /// Among the tensor's vectors, the unit takes every `step`th from `first` up to `end`.
    pub first: usize,
    pub end: usize,
    pub live: bool,
    /// Whether it is the one unit that records what was found of the line.
    pub leads: bool,
    across: GroupReduce<Acc, Const<1>>,
    #[cube(comptime)]
    pub step: usize,
}

#[cube]
impl Lines {
    pub fn own(&self) -> Line {
        let (unit, groups) = (UNIT_POS as usize, comptime!(self.groups));
        let wanted = CUBE_POS * comptime!(groups.count()) + unit / comptime!(groups.size);
        let (index, lane) = (wanted.min(self.count - 1), unit % comptime!(groups.size));
        let live = wanted < self.count;
        Line {
            index,
            row: index / self.heads,
            head: index % self.heads,
            vectors: self.vectors,
            first: index * self.vectors + lane,
            end: (index + 1) * self.vectors,
            live,
            leads: live & (lane == 0),
            across: GroupReduce::<Acc, Const<1>>::plane_raking(groups),
            step: comptime!(groups.size),
        }
    }
}

#[cube]
impl Line {
    /// The sum of all the line's `terms`. Every unit must call it.
    pub fn sum(&mut self, terms: Vector<Acc, Width>) -> Acc {
        let mut own = Acc::from_int(0);
        #[unroll]
        for lane in 0..Width::value() {
            own += terms.extract(lane);
        }
        self.across.reduce::<Sum>(Vector::new(own)).extract(0usize)
    }

    /// The sum of the line's squares, plus the norm's epsilon. Every unit must call it.
    pub fn squared_length(&mut self, tensor: &Strided<Stored, Width>) -> Acc {
        let mut squares = zeros();
        for at in range_stepped(self.first, self.end, comptime!(self.step)) {
            let elements = widened(tensor, at);
            squares += elements * elements;
        }
        self.sum(squares) + constant::<Acc>(comptime!(Rule::EPSILON))
    }
}

#[cube]
pub(super) fn zeros() -> Vector<Acc, Width> {
    Vector::new(Acc::from_int(0))
}

#[cube]
pub(super) fn widened(tensor: &Strided<Stored, Width>, at: usize) -> Vector<Acc, Width> {
    Vector::cast_from(tensor.vector(at))
}
