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
use crate::launch::{Optional, OptionalExpand, TileKind, buffer};

/// The words that a unit has of a piece.
pub(super) const PIECE_WORDS: usize = BLOCK * LINE_BYTES / WARP / size_of::<u32>();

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
    is_float: bool,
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

    /// The pieces of all of a warp's blocks.
    pub(super) fn turns(self) -> usize {
        self.shape.blocks() * self.pieces()
    }

    /// The tile's column at which the `turn`th piece starts. A bulk copy stores all of a piece, so
    /// the last may overlap the one before it, and never the next tile.
    fn first_column(self, turn: usize) -> usize {
        let column = turn % self.pieces() * self.piece_columns();
        match self.in_bulk && self.write == Write::Assign {
            true => column.min(self.shape.columns.saturating_sub(self.piece_columns())),
            false => column,
        }
    }

    /// The pairs that a unit has of the `turn`th piece: two rows for every eight columns.
    fn pairs_in(self, turn: usize) -> usize {
        (self.shape.columns - self.first_column(turn)).min(self.piece_columns()) / 4
    }

    /// The pieces that wait in a [`Backlog`](super::Backlog) of at most `registers`.
    pub(super) fn held(self, registers: usize) -> usize {
        usize::from(self.in_bulk) * (registers / PIECE_WORDS).min(self.turns())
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
        assert!(!shape.tiles.kind.is_nvidia() || matches!(size, 2 | 4));
        // A bulk copy stores all of a piece, and stops at a row's end only between chunks.
        let (columns, bytes) = (matrices.sizes[2], shape.columns * size);
        let may_overlap = write == Write::Assign && bytes > LINE_BYTES;
        let is_whole = (bytes % LINE_BYTES == 0 || may_overlap || columns <= shape.columns)
            && columns * size % CHUNK_BYTES == 0;
        let in_bulk = (shape.tiles.copies_in_bulk() && !shape.tiles.is_traceable)
            && access != Access::Placed
            && (is_whole && matrices.can_map(BLOCK));
        let by_units = !in_bulk || access == Access::Ragged;
        let plan = WritePlan {
            shape,
            write,
            size,
            is_float: matrices.tensor.dtype.is_float(),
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
            map,
            bound(plan.in_pairs),
            bound(plan.by_units && !plan.in_pairs),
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
    map: Optional<TensorMap<O, Tiled>>,
    pairs: Optional<Box<[Vector<O, Const<2>>]>>,
    elements: Optional<Box<[O]>>,
    extent: Extent,
    #[cube(comptime)]
    pub(super) plan: WritePlan,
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
        if comptime!(len > 0) {
            address = ptx::shared_address::<Vector<O, Const<2>>>(pairs.as_slice());
        }
        Staging::<O> { pairs, address }
    }

    pub fn rows(&self) -> usize {
        self.extent.rows
    }

    /// Rounds `sums` and stores them as `block`. Every multiplier must call it.
    pub fn store(&mut self, staging: &mut Staging<O>, sums: &Accumulator, block: &Block) {
        self.store_first(staging, sums, block, comptime!(self.plan.turns()));
    }

    /// As [`Self::store`]. Where that takes bulk copies, it stops after some `turns`.
    pub(super) fn store_first(
        &mut self,
        staging: &mut Staging<O>,
        sums: &Accumulator,
        block: &Block,
        #[comptime] turns: usize,
    ) {
        if comptime!(!self.plan.in_bulk) {
            self.store_at::<Block>(staging, sums, block);
        } else {
            let mut words = Array::<u32>::new(PIECE_WORDS);
            #[unroll]
            for turn in 0..turns {
                self.round(sums, turn, &mut words, 0usize);
                self.store_piece(staging, &words, 0usize, turn, block);
            }
        }
    }

    /// Stores this warp's `turn`th piece of `block`, which lies in `words` from `from` on.
    pub(super) fn store_piece(
        &mut self,
        staging: &mut Staging<O>,
        words: &Array<u32>,
        #[comptime] from: usize,
        #[comptime] turn: usize,
        block: &Block,
    ) {
        let plan = comptime!(self.plan);
        let first = self.stage(staging, words, from, turn);
        if comptime!(!plan.by_units) {
            self.drain_in_bulk(&*staging, first, turn, block);
        } else if self.extent.cuts_short(block, comptime!(plan.shape.rows)) {
            self.drain::<Block>(&*staging, first, turn, block);
        } else {
            self.drain_in_bulk(&*staging, first, turn, block);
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
            let mut words = Array::<u32>::new(PIECE_WORDS);
            #[unroll]
            for turn in 0..comptime!(plan.turns()) {
                self.round(sums, turn, &mut words, 0usize);
                let first = self.stage(staging, &words, 0usize, turn);
                self.drain::<P>(&*staging, first, turn, placement);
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

    /// Rounds this unit's part of the `turn`th piece, into `words` from `from` on.
    pub(super) fn round(
        &self,
        sums: &Accumulator,
        #[comptime] turn: usize,
        words: &mut Array<u32>,
        #[comptime] from: usize,
    ) {
        let plan = comptime!(self.plan);
        #[unroll]
        for index in 0..comptime!(plan.pairs_in(turn)) {
            let row = comptime!(turn / plan.pieces() * 2 + index % 2);
            let column = comptime!(plan.first_column(turn) / 4 + index / 2 * 2);
            let (low, high) = (sums.get(row, column), sums.get(row, comptime!(column + 1)));
            if comptime!(plan.size == 4) {
                words[from + 2 * index] = u32::reinterpret(O::cast_from(low));
                words[from + 2 * index + 1] = u32::reinterpret(O::cast_from(high));
            } else if comptime!(plan.is_float) {
                words[from + index] = ptx::pack::<O>(low, high);
            } else {
                words[from + index] = u32::cast_from(low) | (u32::cast_from(high) << 16);
            }
        }
    }

    /// Writes this warp's `turn`th piece to shared memory, and gives the index of its first pair.
    fn stage(
        &self,
        staging: &mut Staging<O>,
        words: &Array<u32>,
        #[comptime] from: usize,
        #[comptime] turn: usize,
    ) -> usize {
        let plan = comptime!(self.plan);
        let width = comptime!(plan.piece_columns() / 2);
        let (warp, lane) = (UNIT_POS as usize / WARP, UNIT_POS as usize % WARP);
        let (own, buffer) = (
            warp * comptime!(plan.buffers()),
            comptime!(turn % plan.buffers()),
        );
        let address = staging.address + own as u32 * comptime!((BLOCK * LINE_BYTES) as u32);
        if comptime!(plan.in_bulk) {
            // The last piece of the tile before may have had either buffer.
            ptx::wait_for_bulk_reads(comptime!(turn.min(1)));
        }
        sync_plane();
        if comptime!(plan.size == 2 && plan.shape.tiles.kind == TileKind::Wgmma) {
            #[unroll]
            for four in 0..comptime!(plan.pairs_in(turn) / 4) {
                let at = (lane / BLOCK + comptime!(2 * four)) * CHUNK_BYTES;
                let to = address + swizzled(lane % BLOCK, at, LINE_BYTES) as u32;
                let offset = comptime!(buffer * BLOCK * LINE_BYTES);
                ptx::store_words(words, comptime!(from + 4 * four), 4usize, to, offset);
            }
        } else {
            let count = comptime!(plan.size / 2);
            #[unroll]
            for index in 0..comptime!(plan.pairs_in(turn)) {
                let at = (lane % 4 + comptime!(index / 2 * 4)) * comptime!(2 * plan.size);
                let to = address + swizzled(lane / 4, at, LINE_BYTES) as u32;
                let offset = comptime!((buffer * BLOCK + index % 2 * 8) * LINE_BYTES);
                ptx::store_words(words, comptime!(from + index * count), count, to, offset);
            }
        }
        if comptime!(plan.in_bulk) {
            ptx::fence_async_proxy();
        }
        sync_plane();
        (own + buffer) * comptime!(BLOCK * width)
    }

    fn drain_in_bulk(
        &self,
        staging: &Staging<O>,
        first: usize,
        #[comptime] turn: usize,
        block: &Block,
    ) {
        let plan = comptime!(self.plan);
        if UNIT_POS as usize % WARP == 0 {
            ptx::bulk_store(
                staging.address + first as u32 * comptime!(2 * plan.size as u32),
                ptx::map_address::<O>(self.map.unwrap()),
                (block.column + comptime!(plan.first_column(turn))) as u32,
                (block.row + first_row(plan, turn)) as u32,
                block.batch as u32,
                comptime!(plan.write == Write::Add),
            );
        }
    }

    fn drain<P: Placement>(
        &mut self,
        staging: &Staging<O>,
        first: usize,
        #[comptime] turn: usize,
        placement: &P,
    ) {
        let plan = comptime!(self.plan);
        let width = comptime!(plan.piece_columns() / 2);
        let row = first_row(plan, turn);
        let mut lane = UNIT_POS % WARP as u32;
        if comptime!(plan.in_bulk) {
            // Few tiles come this way, so their offsets must not be worked out ahead into registers.
            lane = ptx::opaque(lane);
        }
        for round in 0..comptime!(BLOCK * width / WARP) {
            let index = round * WARP + lane as usize;
            let (line, at) = (index / width, index % width);
            let column = 2 * at + comptime!(plan.first_column(turn));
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
        if let Optional::Some(elements) = &mut self.elements {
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
        if let Optional::Some(pairs) = &mut self.pairs {
            if held {
                match write {
                    Write::Assign => pairs[index] = pair,
                    Write::Add => pairs[index] += pair,
                }
            }
        }
    }
}

/// The tile's row at which this warp's `turn`th piece starts.
#[cube]
fn first_row(#[comptime] plan: WritePlan, #[comptime] turn: usize) -> usize {
    let before = comptime!(turn / plan.pieces() * plan.shape.tiles.row_granule());
    UNIT_POS as usize / WARP * BLOCK + before
}
