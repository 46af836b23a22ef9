//! Storing accumulators.
//!
//! A plain accumulator's neighbouring units own neighbouring columns, and store them directly. A
//! tensor core's would scatter, so each warp stages its block in shared memory, in *pieces* of one
//! line's width.

use cubecl::prelude::*;

use super::accumulator::{Accumulator, AccumulatorShape};
use super::matrices::{Block, Extent, Matrices, Place, Placement, PlacementExpand};
use super::ptx;
use super::reader::Access;
use super::shared::{ALIGNMENT, swizzled};
use super::tiles::{BLOCK, CHUNK_BYTES, LINE_BYTES, WARP};
use crate::launch::buffer;
use crate::primitives::types::Acc;

/// What becomes of the values that a tensor holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Write {
    Assign,
    /// No two tiles of a launch may add to one element, so the order of a sum stays fixed.
    Add,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WritePlan {
    shape: AccumulatorShape,
    write: Write,
    /// The bytes of an element.
    size: usize,
    in_bulk: bool,
    /// Whether units store any tile themselves.
    by_units: bool,
    in_pairs: bool,
}

impl WritePlan {
    /// The pieces that a warp can stage at once. It fills one while a bulk copy drains another.
    fn buffers(self) -> usize {
        usize::from(self.shape.tiles.kind.is_nvidia()) + usize::from(self.in_bulk)
    }

    fn staging_bytes(self) -> usize {
        self.shape.tiles.row_granule() * LINE_BYTES * self.buffers()
    }

    fn piece_columns(self) -> usize {
        LINE_BYTES / self.size
    }

    fn pieces(self) -> usize {
        self.shape.columns.div_ceil(self.piece_columns())
    }
}

/// A tensor of any strides that a kernel will store accumulators to.
pub(crate) struct TileWriter<'a> {
    matrices: Matrices<'a>,
    plan: WritePlan,
}

impl<'a> TileWriter<'a> {
    pub fn new(
        matrices: Matrices<'a>,
        shape: AccumulatorShape,
        access: Access,
        write: Write,
    ) -> Self {
        let size = matrices.tensor.dtype.size();
        // A bulk copy stores all of a piece, and stops at a row's end only between chunks.
        let columns = matrices.sizes[2];
        let is_whole = (shape.columns * size % LINE_BYTES == 0 || columns <= shape.columns)
            && columns * size % CHUNK_BYTES == 0;
        let in_bulk = shape.tiles.copies_in_bulk()
            && access != Access::Placed
            && (is_whole && matrices.can_map(BLOCK));
        let by_units = !in_bulk || access == Access::Ragged;
        let plan = WritePlan {
            shape,
            write,
            size,
            in_bulk,
            by_units,
            in_pairs: by_units && shape.tiles.kind.is_nvidia() && matrices.has_vector_rows(2),
        };
        Self { matrices, plan }
    }

    /// The shared memory of its [`Staging`].
    pub fn shared_bytes(&self) -> usize {
        self.plan.staging_bytes()
    }

    pub fn arg<O: Numeric>(&self) -> TileTargetLaunch<O> {
        let Self { matrices, plan } = *self;
        let map = plan
            .in_bulk
            .then(|| matrices.map(BLOCK, matrices.tensor.dtype));
        let bound = |wanted: bool| wanted.then(|| buffer(matrices.tensor));
        TileTargetLaunch::new(
            map.into(),
            bound(plan.in_pairs).into(),
            bound(plan.by_units && !plan.in_pairs).into(),
            matrices.extent(),
            plan,
        )
    }
}

/// The shared memory through which accumulators of one shape and type leave.
#[derive(CubeType)]
pub(crate) struct Staging<O: Numeric> {
    pairs: Shared<[Vector<O, Const<2>>]>,
    address: u32,
}

/// A [`TileWriter`] in a kernel.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct TileTarget<O: Numeric> {
    map: ComptimeOption<TensorMap<O, Tiled>>,
    pairs: ComptimeOption<Box<[Vector<O, Const<2>>]>>,
    elements: ComptimeOption<Box<[O]>>,
    extent: Extent,
    #[cube(comptime)]
    plan: WritePlan,
}

#[cube]
impl<O: Numeric> TileTarget<O> {
    /// Allocates the shared memory that stores need.
    pub fn staging(&self) -> Staging<O> {
        let len = comptime!(self.plan.staging_bytes() / self.plan.size / 2);
        let pairs = if comptime!(len > 0) {
            Shared::<[Vector<O, Const<2>>]>::new_aligned_slice(len, ALIGNMENT)
        } else {
            Shared::<[Vector<O, Const<2>>]>::new_slice(1usize)
        };
        let mut address = 0u32;
        if comptime!(self.plan.in_bulk) {
            address = ptx::shared_address::<Vector<O, Const<2>>>(pairs.as_slice());
        }
        Staging::<O> { pairs, address }
    }

    pub fn rows(&self) -> usize {
        self.extent.rows
    }

    /// Rounds `sums` and stores them as `block`. Every multiplier must call it.
    pub fn store(&mut self, staging: &mut Staging<O>, sums: &Accumulator, block: &Block) {
        let plan = comptime!(self.plan);
        if comptime!(!plan.in_bulk) {
            self.store_at::<Block>(staging, sums, block);
        } else {
            let cut_short = self.extent.cuts_short(block, comptime!(plan.shape.rows));
            #[unroll]
            for turn in 0..comptime!(plan.shape.blocks() * plan.pieces()) {
                let first = self.stage(staging, sums, turn);
                if comptime!(!plan.by_units) {
                    self.drain_in_bulk(&*staging, first, sums, turn, block);
                } else if cut_short {
                    self.drain::<Block>(&*staging, first, sums, turn, block);
                } else {
                    self.drain_in_bulk(&*staging, first, sums, turn, block);
                }
            }
        }
    }

    /// As [`Self::store`], to wherever `placement` says.
    pub fn store_at<P: Placement>(
        &mut self,
        staging: &mut Staging<O>,
        sums: &Accumulator,
        placement: &P,
    ) {
        let plan = comptime!(self.plan);
        if comptime!(plan.buffers() > 0) {
            #[unroll]
            for turn in 0..comptime!(plan.shape.blocks() * plan.pieces()) {
                let first = self.stage(staging, sums, turn);
                self.drain::<P>(&*staging, first, sums, turn, placement);
            }
        } else {
            #[unroll]
            for row in 0..comptime!(plan.shape.own_rows()) {
                #[unroll]
                for column in 0..comptime!(plan.shape.own_columns()) {
                    let place = placement.place(sums.row(row), sums.column(column));
                    self.write_element(&place, O::cast_from(sums.get(row, column)));
                }
            }
        }
    }

    /// Writes this warp's `turn`th piece to shared memory, and gives the index of its first pair.
    fn stage(
        &self,
        staging: &mut Staging<O>,
        sums: &Accumulator,
        #[comptime] turn: usize,
    ) -> usize {
        let plan = comptime!(self.plan);
        let (block, piece) = (
            comptime!(turn / plan.pieces()),
            comptime!(turn % plan.pieces()),
        );
        let width = comptime!(plan.piece_columns() / 2);
        let buffer = sums.plane * comptime!(plan.buffers()) + comptime!(turn % plan.buffers());
        let first = buffer * comptime!(BLOCK * width);
        if comptime!(plan.in_bulk) {
            // The last piece of the tile before may have had either buffer.
            ptx::wait_for_bulk_reads(comptime!(turn.min(1)));
        }
        sync_plane();
        let lane = UNIT_POS as usize % WARP;
        let before = comptime!(piece * width / 4);
        #[unroll]
        for group in 0..comptime!((plan.shape.columns / 8 - before).min(width / 4)) {
            #[unroll]
            for half in 0..2usize {
                let (row, column) = (comptime!(2 * block + half), comptime!(2 * (before + group)));
                let mut pair = Vector::<Acc, Const<2>>::new(sums.get(row, column));
                pair.insert(1usize, sums.get(row, comptime!(column + 1)));
                let line = lane / 4 + comptime!(half * 8);
                let at = swizzled(line, lane % 4 + comptime!(group * 4), width);
                staging.pairs[first + at] = Vector::cast_from(pair);
            }
        }
        if comptime!(plan.in_bulk) {
            ptx::fence_async_proxy();
        }
        sync_plane();
        first
    }

    fn drain_in_bulk(
        &self,
        staging: &Staging<O>,
        first: usize,
        sums: &Accumulator,
        #[comptime] turn: usize,
        block: &Block,
    ) {
        let plan = comptime!(self.plan);
        if UNIT_POS as usize % WARP == 0 {
            ptx::bulk_store(
                staging.address + first as u32 * comptime!(2 * plan.size as u32),
                ptx::map_address::<O>(self.map.as_ref().unwrap()),
                (block.column + comptime!(turn % plan.pieces() * plan.piece_columns())) as u32,
                (block.row + sums.block_row(comptime!(turn / plan.pieces()))) as u32,
                block.batch as u32,
                comptime!(plan.write == Write::Add),
            );
        }
    }

    fn drain<P: Placement>(
        &mut self,
        staging: &Staging<O>,
        first: usize,
        sums: &Accumulator,
        #[comptime] turn: usize,
        placement: &P,
    ) {
        let plan = comptime!(self.plan);
        let width = comptime!(plan.piece_columns() / 2);
        let row = sums.block_row(comptime!(turn / plan.pieces()));
        for round in 0..comptime!(BLOCK * width / WARP) {
            let index = round * WARP + UNIT_POS as usize % WARP;
            let (line, at) = (index / width, index % width);
            let column = 2 * at + comptime!(turn % plan.pieces() * plan.piece_columns());
            if column < comptime!(plan.shape.columns) {
                let pair = staging.pairs[first + swizzled(line, at, width)];
                let place = placement.place(row + line, column);
                if comptime!(plan.in_pairs) {
                    self.write_pair(&place, pair);
                } else {
                    self.write_element(&place, pair.extract(0usize));
                    let next = placement.place(row + line, column + 1);
                    self.write_element(&next, pair.extract(1usize));
                }
            }
        }
    }

    fn write_element(&mut self, place: &Place, value: O) {
        let (held, offset) = (self.extent.holds(place), self.extent.offset(place));
        let write = comptime!(self.plan.write);
        #[comptime]
        if let ComptimeOption::Some(elements) = &mut self.elements {
            if held {
                match write {
                    Write::Assign => elements[offset] = value,
                    Write::Add => elements[offset] += value,
                }
            }
        }
    }

    fn write_pair(&mut self, place: &Place, pair: Vector<O, Const<2>>) {
        let (held, index) = (self.extent.holds(place), self.extent.offset(place) / 2);
        let write = comptime!(self.plan.write);
        #[comptime]
        if let ComptimeOption::Some(pairs) = &mut self.pairs {
            if held {
                match write {
                    Write::Assign => pairs[index] = pair,
                    Write::Add => pairs[index] += pair,
                }
            }
        }
    }
}
