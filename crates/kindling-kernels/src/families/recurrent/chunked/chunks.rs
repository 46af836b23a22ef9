//! The size of a chunk, and which chunk a cube takes.

use std::iter::successors;

use cubecl::prelude::*;

use crate::families::recurrent::policy::chunked::{
    PLAIN_SIDE, SMALLEST_SIDE, SOFTWARE_SIDE, TENSOR_CORE_SIDE,
};
use crate::families::recurrent::slots::segment_of_slot;
use crate::launch::{Launcher, MatmulPrecision, accumulator};
use crate::primitives::segments::Boundaries;
use crate::primitives::tile::{AccumulatorShape, SharedLayout, Tiles};

/// What kernels are compiled for. Tiles are square, and a head of any size passes through them a
/// block at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Form {
    pub tiles: Tiles,
    /// The rows of a chunk, and the side of a tile.
    pub side: usize,
    /// Whether a unit's part of a state is worth keeping in registers, at the cost of a kernel that
    /// grows with the key dim.
    pub unrolls: bool,
}

impl Form {
    /// The fastest that fits the device's shared memory.
    pub fn new(launcher: &Launcher, dtype: ElemType) -> Self {
        // The state would gather the rounding of TF32 from chunk to chunk.
        let exact = launcher
            .clone()
            .with_matmul_precision(MatmulPrecision::Exact);
        let fastest = Some(Tiles::new(&exact, dtype).without_loaders());
        let plain = Tiles::plain(launcher, dtype);
        let unrolls = !launcher.is_software() && plain.units >= PLAIN_SIDE;
        let form = |tiles, side| Self {
            tiles,
            side,
            unrolls,
        };
        let on_tensor_cores = successors(fastest, |tiles| tiles.halved())
            .take_while(|tiles| !tiles.is_plain())
            .map(|tiles| form(tiles, tiles.row_granule()))
            .filter(|form| form.side <= TENSOR_CORE_SIDE);
        let smallest = plain.row_granule().max(SMALLEST_SIDE);
        let largest = if unrolls {
            PLAIN_SIDE
        } else {
            SOFTWARE_SIDE.min(plain.units)
        };
        let sides =
            successors(Some(largest), |side| Some(side / 2)).take_while(|&side| side > smallest);
        on_tensor_cores
            .chain(sides.map(|side| form(plain, side)))
            .find(|form| form.shared_bytes() <= launcher.shared_bytes())
            .unwrap_or(form(plain, smallest))
    }

    pub fn sums(self, columns: usize) -> AccumulatorShape {
        AccumulatorShape::new(self.tiles, self.side, columns)
    }

    pub fn tile(self, columns: usize) -> SharedLayout {
        SharedLayout::new(self.tiles, self.side, columns)
    }

    /// A bound for every kernel: two factors, a square of sums or a third factor, two accumulators,
    /// a reduction of rows, and four numbers for each row. Only NVIDIA's tiles stage their stores,
    /// and those devices have room to spare.
    fn shared_bytes(self) -> usize {
        let (tile, sums) = (self.tile(self.side).bytes(), self.sums(self.side));
        let number = accumulator(self.tiles.dtype).size();
        let third = tile.max(self.side * (self.side + 1) * number);
        let numbers = sums.row_reduce_slots() + 4 * self.side;
        2 * (tile + sums.shared_bytes()) + third + numbers * number + self.tiles.spare_bytes()
    }
}

/// The chunks of all segments and heads.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Chunks {
    pub segments: Boundaries,
    pub segment_count: usize,
    pub heads: usize,
    #[cube(comptime)]
    pub form: Form,
}

/// Some rows of one head. A spare slot has none.
#[derive(CubeType)]
pub(super) struct Chunk {
    /// Its number among the states: its slot times the heads, plus its head.
    pub index: usize,
    pub head: usize,
    pub first: usize,
    pub end: usize,
}

#[cube]
impl Chunks {
    /// The first row of the chunk that holds `row`.
    pub fn first_row(&self, row: usize) -> usize {
        let start = self.segments.start(self.segments.id(row));
        row - (row - start) % comptime!(self.form.side)
    }

    /// Chunk `number` of `segment`, whose rows are `start..end`.
    pub fn of_segment(
        &self,
        segment: usize,
        head: usize,
        start: usize,
        end: usize,
        number: usize,
    ) -> Chunk {
        let side = comptime!(self.form.side);
        let first = start + number * side;
        Chunk {
            index: (start / side + segment + number) * self.heads + head,
            head,
            first,
            end: end.min(first + side),
        }
    }

    /// The chunk that has this cube's number. Every unit must call it.
    pub fn own(&self) -> Chunk {
        let side = comptime!(self.form.side);
        let slot = CUBE_POS / self.heads;
        let mut found = Shared::<[usize]>::new_slice(2usize);
        if UNIT_POS == 0 {
            let rows = comptime!(self.form.side).runtime();
            let segment = segment_of_slot(&self.segments, self.segment_count, rows, slot);
            let (start, end) = (self.segments.start(segment), self.segments.end(segment));
            let number = (slot - start / side - segment).min((end - start) / side + 1);
            found[0] = start + number * side;
            found[1] = end;
        }
        // These decide which barriers are reached.
        let first = workgroup_uniform_load(&found[0]);
        let end = workgroup_uniform_load(&found[1]);
        Chunk {
            index: CUBE_POS,
            head: CUBE_POS % self.heads,
            first,
            end: end.min(first + side),
        }
    }

    /// The rows of `segment`, or none if there is no such segment. Every unit must call it.
    pub fn rows_of(&self, segment: usize) -> (usize, usize) {
        let mut found = Shared::<[usize]>::new_slice(2usize);
        if UNIT_POS == 0 {
            found[0] = self.segments.start(segment.min(self.segment_count));
            found[1] = self.segments.start((segment + 1).min(self.segment_count));
        }
        let start = workgroup_uniform_load(&found[0]);
        let end = workgroup_uniform_load(&found[1]);
        (start, end)
    }
}
