//! Loading tiles into shared memory.

use cubecl::prelude::*;

use super::matrices::{Block, Extent, Placement, PlacementExpand};
use super::ptx;
use super::read_plan::{ReadPlan, Way};
use super::ring::Slot;
use super::shared::SharedTile;
use super::tiles::CHUNK_BYTES;
use crate::launch::Optional;
use crate::primitives::policy::tile::LOADS;
use crate::primitives::types::{Stored, Width};

/// The side of the blocks that [`Way::Transposing`] turns: the f32 in a vector.
const TURNED: usize = 4;

/// A [`TileReader`](super::TileReader) in a kernel.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct TileSource {
    map: Optional<TensorMap<Stored, Tiled>>,
    vectors: Optional<Box<[Vector<Stored, Width>]>>,
    elements: Optional<Box<[Stored]>>,
    extent: Extent,
    #[cube(comptime)]
    pub(super) plan: ReadPlan,
}

/// How the loading units share out a tile's `count` items, each taking `batch` at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Shares {
    count: usize,
    units: usize,
    batch: usize,
}

impl Shares {
    fn new(count: usize, units: usize, most: usize) -> Self {
        let each = count.div_ceil(units);
        let batch = each.div_ceil(each.div_ceil(most));
        Self {
            count,
            units,
            batch,
        }
    }

    fn batches(self) -> usize {
        self.count.div_ceil(self.units * self.batch)
    }

    fn is_even(self) -> bool {
        self.count % (self.units * self.batch) == 0
    }
}

/// A unit's `item`th of `batch`. One past the end may be located and fetched, but not stored.
#[cube]
fn share(slot: &Slot, batch: usize, #[comptime] item: usize, #[comptime] shares: Shares) -> usize {
    (batch * comptime!(shares.batch) + item) * comptime!(shares.units) + slot.loader()
}

/// Whether `index` is an item at all.
#[cube]
fn is_item(index: usize, #[comptime] shares: Shares) -> bool {
    if comptime!(shares.is_even()) {
        true.runtime()
    } else {
        index < comptime!(shares.count)
    }
}

#[cube]
impl TileSource {
    /// Allocates `stages` tiles for this source, and gives the first.
    pub fn stages(&self, #[comptime] stages: usize) -> SharedTile {
        SharedTile::new(comptime!(self.plan.layout), stages)
    }

    pub fn rows(&self) -> usize {
        self.extent.rows
    }

    pub fn columns(&self) -> usize {
        self.extent.columns
    }

    /// Starts loading `block` into the stage of `slot`. Every unit that loads must call it.
    pub fn load(&self, stages: &SharedTile, slot: &Slot, block: &Block) {
        let plan = comptime!(self.plan);
        if comptime!(!plan.in_bulk) {
            self.load_at::<Block>(stages, slot, block);
        } else if comptime!(plan.way.is_none()) {
            self.load_in_bulk(stages, slot, block);
        } else if self.extent.cuts_short(block, comptime!(plan.layout.rows)) {
            self.load_at::<Block>(stages, slot, block);
        } else {
            self.load_in_bulk(stages, slot, block);
        }
    }

    /// As [`Self::load`], from wherever `placement` says.
    pub fn load_at<P: Placement>(&self, stages: &SharedTile, slot: &Slot, placement: &P) {
        // From here on the tensor's lines are the tile's rows.
        let stage = stages.stage(slot.stage);
        let mut tile = stage.transposed_if(comptime!(self.plan.column_major));
        match comptime!(self.plan.way.expect("the reader's access allows for this")) {
            Way::Async => self.copy_async::<P>(&tile, slot, placement),
            Way::Transposing => self.transpose::<P>(&tile, slot, placement),
            Way::Vectors => {
                self.copy::<P, Width>(self.vectors.unwrap(), &mut tile, slot, placement)
            }
            Way::Elements => {
                let elements = self.elements.unwrap().as_vectorized();
                self.copy::<P, Const<1>>(elements, &mut tile, slot, placement)
            }
        }
    }

    fn load_in_bulk(&self, stages: &SharedTile, slot: &Slot, block: &Block) {
        let layout = comptime!(self.plan.landed());
        let map = ptx::map_address::<Stored>(self.map.unwrap());
        let (line, at) = if comptime!(layout.column_major) {
            (block.column as u32, block.row as u32)
        } else {
            (block.row as u32, block.column as u32)
        };
        if slot.loader() == 0 {
            let address = stages.stage(slot.stage).address;
            ptx::barrier_expect(slot.full, comptime!(layout.bytes() as u32).runtime());
            #[unroll]
            for panel in 0..comptime!(layout.panels()) {
                ptx::bulk_load(
                    address + comptime!((panel * layout.panel_bytes()) as u32),
                    map,
                    at + comptime!((panel * layout.panel_width()) as u32),
                    line,
                    block.batch as u32,
                    slot.full,
                );
            }
        }
    }

    /// The offset of element `at` of `line`, and whether there is one. If not, the offset is 0.
    fn locate<P: Placement>(&self, placement: &P, line: usize, at: usize) -> (usize, bool) {
        let place = if comptime!(self.plan.column_major) {
            placement.place(at, line)
        } else {
            placement.place(line, at)
        };
        let held = self.extent.holds(&place);
        (select(held, self.extent.offset(&place), 0usize), held)
    }

    /// The vector that starts at element `at` of `line`, or zeros.
    fn fetch<P: Placement, N: Size>(
        &self,
        vectors: &[Vector<Stored, N>],
        placement: &P,
        line: usize,
        at: usize,
    ) -> Vector<Stored, N> {
        let (offset, held) = self.locate::<P>(placement, line, at);
        let zeros = Vector::<Stored, N>::new(Stored::from_int(0));
        select(held, vectors[offset / N::value()], zeros)
    }

    fn copy<P: Placement, N: Size>(
        &self,
        vectors: &[Vector<Stored, N>],
        tile: &mut SharedTile,
        slot: &Slot,
        placement: &P,
    ) {
        let width = N::value();
        let per_line = comptime!(tile.layout.columns / width);
        let units = comptime!(slot.tiles.loading_units());
        let shares = comptime!(Shares::new(tile.layout.rows * per_line, units, LOADS));
        let mut fetched = Array::<Vector<Stored, N>>::new(comptime!(shares.batch));
        for batch in 0..comptime!(shares.batches()) {
            #[unroll]
            for item in 0..comptime!(shares.batch) {
                let index = share(slot, batch, item, shares);
                let (line, at) = (index / per_line, index % per_line * width);
                fetched[item] = self.fetch::<P, N>(vectors, placement, line, at);
            }
            #[unroll]
            for item in 0..comptime!(shares.batch) {
                let index = share(slot, batch, item, shares);
                if is_item(index, shares) {
                    #[unroll]
                    for lane in 0..width {
                        let at = index % per_line * width + lane;
                        tile.set(index / per_line, at, fetched[item].extract(lane));
                    }
                }
            }
        }
    }

    fn copy_async<P: Placement>(&self, tile: &SharedTile, slot: &Slot, placement: &P) {
        let width = Width::value();
        let per_line = comptime!(tile.layout.columns / width);
        let units = comptime!(slot.tiles.loading_units());
        let shares = comptime!(Shares::new(tile.layout.rows * per_line, units, LOADS));
        let mut sources = Array::<usize>::new(comptime!(shares.batch));
        let mut bytes = Array::<u32>::new(comptime!(shares.batch));
        for batch in 0..comptime!(shares.batches()) {
            // A placement may read memory, and none of its loads could pass a copy.
            #[unroll]
            for item in 0..comptime!(shares.batch) {
                let index = share(slot, batch, item, shares);
                let (line, at) = (index / per_line, index % per_line * width);
                let (offset, held) = self.locate::<P>(placement, line, at);
                sources[item] = offset / width;
                bytes[item] = select(held, comptime!(CHUNK_BYTES as u32).runtime(), 0u32);
            }
            #[unroll]
            for item in 0..comptime!(shares.batch) {
                let index = share(slot, batch, item, shares);
                if is_item(index, shares) {
                    ptx::copy_async::<Vector<Stored, Width>>(
                        tile.address_of(index / per_line, index % per_line * width),
                        self.vectors.unwrap(),
                        sources[item],
                        bytes[item],
                    );
                }
            }
        }
    }

    fn transpose<P: Placement>(&self, tile: &SharedTile, slot: &Slot, placement: &P) {
        let per_line = comptime!(tile.layout.columns / TURNED);
        let blocks = comptime!(tile.layout.rows / TURNED * per_line);
        let units = comptime!(slot.tiles.loading_units());
        let shares = comptime!(Shares::new(blocks, units, LOADS / TURNED));
        let vectors = self.vectors.unwrap();
        let mut fetched = Array::<Vector<Stored, Width>>::new(comptime!(shares.batch * TURNED));
        for batch in 0..comptime!(shares.batches()) {
            #[unroll]
            for item in 0..comptime!(shares.batch) {
                let (line, at) = turned_corner(share(slot, batch, item, shares), per_line);
                #[unroll]
                for down in 0..TURNED {
                    fetched[item * TURNED + down] =
                        self.fetch::<P, Width>(vectors, placement, line + down, at);
                }
            }
            #[unroll]
            for item in 0..comptime!(shares.batch) {
                let index = share(slot, batch, item, shares);
                let (line, at) = turned_corner(index, per_line);
                if is_item(index, shares) {
                    #[unroll]
                    for lane in 0..TURNED {
                        let mut words = Array::<u32>::new(TURNED);
                        #[unroll]
                        for down in 0..TURNED {
                            let element = fetched[item * TURNED + down].extract(lane);
                            words[down] = ptx::round_to_tf32(u32::reinterpret(element));
                        }
                        let address = tile.address_of(line, at + lane);
                        ptx::store_chunk(address, words[0], words[1], words[2], words[3]);
                    }
                }
            }
        }
    }
}

/// The line and the element at which block `index` starts. Eight neighbouring units take two blocks
/// across and four down, which the swizzle spreads over all the banks.
#[cube]
fn turned_corner(index: usize, #[comptime] per_line: usize) -> (usize, usize) {
    let pairs = comptime!(per_line / 2);
    let down = index / 8 / pairs * 4 + index / 2 % 4;
    let across = index / 8 % pairs * 2 + index % 2;
    (down * TURNED, across * TURNED)
}
