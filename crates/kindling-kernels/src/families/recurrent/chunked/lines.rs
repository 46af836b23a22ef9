//! Kernels that work along each *line*, which is one head of one row.

use cubecl::prelude::*;

use crate::primitives::operator::Sum;
use crate::primitives::tile::{AccumulatorShape, RowReduce, Tiles};
use crate::primitives::types::Acc;

/// The lines of a tensor. Each is shared by the lanes of plain tiles.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Lines {
    count: usize,
    pub heads: usize,
    pub dim: usize,
    #[cube(comptime)]
    pub tiles: Tiles,
}

/// A unit's part of a line. One that is not `live` repeats the last line, and must write nothing.
#[derive(CubeType)]
pub(super) struct Line {
    pub index: usize,
    pub row: usize,
    pub head: usize,
    pub lane: usize,
    pub live: bool,
}

#[cube]
impl Lines {
    pub fn own(&self) -> Line {
        let (unit, lanes) = (UNIT_POS as usize, comptime!(self.tiles.lanes));
        let wanted = CUBE_POS * comptime!(self.tiles.row_granule()) + unit / lanes;
        let index = wanted.min(self.count - 1);
        Line {
            index,
            row: index / self.heads,
            head: index % self.heads,
            lane: unit % lanes,
            live: wanted < self.count,
        }
    }

    /// The sum of `term` over a line's lanes. Every unit must call it.
    pub fn sum(&self, term: Acc) -> Acc {
        let tiles = comptime!(self.tiles);
        let shape = comptime!(AccumulatorShape::new(
            tiles,
            tiles.row_granule(),
            tiles.lanes
        ));
        let mut terms = Array::<Acc>::new(1usize);
        terms[0] = term;
        let mut across = RowReduce::new(shape);
        across.reduce::<Sum>(&mut terms);
        terms[0]
    }
}
