//! Storing a [`RegisterTile`] of halves on Hopper, as it is or transposed.
//!
//! A warp passes its block through shared memory in *pieces* of four 8 by 8 matrices, after which
//! each lane has one row of one matrix: a chunk of 16 bytes.

use cubecl::prelude::*;

use super::matrices::{Block, Extent, Matrices, Placement, PlacementExpand};
use super::ptx;
use super::register::RegisterTile;
use super::tiles::{BLOCK, CHUNK_BYTES, Tiles, WARP};
use crate::launch::buffer;

/// The side of a matrix, and the halves in a chunk.
const SIDE: usize = 8;
/// The pieces that a warp stages at once.
const PIECES: usize = 2;

type Chunk = Vector<u32, Const<4>>;

/// A tensor whose rows are whole chunks.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Outlet {
    chunks: Box<[Chunk]>,
    extent: Extent,
}

impl Outlet {
    /// What the length of a row must be a multiple of.
    pub const GRANULE: usize = SIDE;

    pub fn arg(matrices: Matrices) -> OutletLaunch {
        assert!(matrices.has_vector_rows(SIDE), "rows must be whole chunks");
        OutletLaunch::new(buffer(matrices.tensor), matrices.extent())
    }
}

/// The shared memory through which tiles leave, for any number of outlets.
#[derive(CubeType)]
pub(crate) struct OutletStaging {
    chunks: Shared<[Chunk]>,
    address: u32,
}

#[cube]
impl OutletStaging {
    pub fn new(#[comptime] tiles: Tiles) -> OutletStaging {
        let chunks =
            Shared::<[Chunk]>::new_aligned_slice(comptime!(tiles.units * PIECES), 128usize);
        let address = ptx::shared_address::<Chunk>(chunks.as_slice());
        OutletStaging { chunks, address }
    }
}

/// A piece's matrices as a unit's own row and pair of columns, in the order of the rows of memory.
fn matrices(piece: usize, transposes: bool) -> [[usize; 2]; 4] {
    [0, 1, 2, 3].map(|matrix| match transposes {
        true => [matrix % 2, 2 * piece + matrix / 2],
        false => [piece % 2, piece / 2 * 4 + matrix],
    })
}

/// Where a `row` of a `matrix` is staged, when the matrices lie `across` at a time in memory.
/// Neither a matrix nor eight neighbours in memory meet in a bank.
#[cube]
fn staged(matrix: usize, row: usize, #[comptime] across: usize) -> usize {
    matrix * SIDE + (row ^ (matrix % across * comptime!(SIDE / across)))
}

#[cube]
impl Outlet {
    /// Stores `tile` as `block`, or its transpose. Every multiplier must call it.
    pub fn store(
        &mut self,
        staging: &mut OutletStaging,
        tile: &RegisterTile,
        block: &Block,
        #[comptime] transposes: bool,
    ) {
        let (shape, across) = (
            comptime!(tile.shape),
            comptime!(if transposes { 2usize } else { 4 }),
        );
        let (warp, lane) = (UNIT_POS as usize / WARP, UNIT_POS as usize % WARP);
        let (down, along) = (lane / across, lane % across);
        let first = warp * comptime!(WARP * PIECES);
        let written = first + staged(lane / SIDE, lane % SIDE, across);
        let read = first + staged(down / SIDE * across + along, down % SIDE, across);
        #[unroll]
        for round in 0..comptime!(shape.columns / BLOCK / PIECES) {
            sync_plane();
            #[unroll]
            for buffer in 0..PIECES {
                let words = comptime!(
                    matrices(round * PIECES + buffer, transposes)
                        .map(|[row, pair]| shape.word(row, pair))
                );
                ptx::scatter_matrices(
                    staging.address + ((written + buffer * WARP) * CHUNK_BYTES) as u32,
                    tile.words[comptime!(words[0])],
                    tile.words[comptime!(words[1])],
                    tile.words[comptime!(words[2])],
                    tile.words[comptime!(words[3])],
                    transposes,
                );
            }
            sync_plane();
            #[unroll]
            for buffer in 0..PIECES {
                let corner = comptime!(matrices(round * PIECES + buffer, transposes)[0]);
                let row = warp * BLOCK + comptime!(corner[0] * SIDE);
                let place = if comptime!(transposes) {
                    block.place(down + comptime!(corner[1] * SIDE), row + along * SIDE)
                } else {
                    block.place(row + down, along * SIDE + comptime!(corner[1] * SIDE))
                };
                let chunk = staging.chunks[read + buffer * WARP];
                let index = self.extent.offset(&place) / SIDE;
                if self.extent.holds(&place) {
                    self.chunks[index] = chunk;
                }
            }
        }
    }
}
