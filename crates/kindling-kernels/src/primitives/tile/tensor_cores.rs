//! Products on NVIDIA's tensor cores.
//!
//! Both factors are taken here as `[rows, depth]`, so the right one is transposed. One instruction
//! takes a *step* of 32 bytes along the depth. A *fragment* is a step of 16 rows, spread over a warp
//! as four words a lane: rows `lane / 4` and eight below, in the step's first half and then its
//! second.

use cubecl::prelude::*;

use super::accumulator::{Accumulator, AccumulatorShape};
use super::ptx::{self, Wgmma};
use super::ring::warp;
use super::shared::{ALIGNMENT, SharedLayout, SharedTile};
use super::tiles::{BLOCK, CHUNK_BYTES, LINE_BYTES, WARP, WARPGROUP};
use crate::launch::TileKind;
use crate::primitives::types::{Acc, Stored};

pub(super) const FRAGMENT: usize = 4;
const STEP_BYTES: usize = 32;
/// The rows that a warpgroup multiplies at once.
const WGMMA_ROWS: usize = WARPGROUP / WARP * BLOCK;

pub(super) fn steps(layout: SharedLayout) -> usize {
    layout.columns * layout.size / STEP_BYTES
}

/// The bytes from a factor's start to a `step` of a `row` that is a multiple of [`WGMMA_ROWS`].
fn step_offset(layout: SharedLayout, row: usize, step: usize) -> usize {
    let depth = step * STEP_BYTES / layout.size;
    let (line, at) = match layout.column_major {
        true => (depth, row),
        false => (row, depth),
    };
    let width = layout.panel_width();
    at / width * layout.panel_bytes() + line * LINE_BYTES + at % width * layout.size
}

/// All of a matrix descriptor but its address: the distance between panels, which only a transposed
/// factor uses, that between groups of eight lines, and the 128-byte swizzle.
fn descriptor_fields(layout: SharedLayout) -> u64 {
    let panels = match layout.column_major {
        true => layout.panel_bytes(),
        false => CHUNK_BYTES,
    };
    (((panels / CHUNK_BYTES) as u64) << 16) | (((ALIGNMENT / CHUNK_BYTES) as u64) << 32) | (1 << 62)
}

/// The accumulator's slots for some groups of eight columns of a block, in the instructions' order.
fn slots(shape: AccumulatorShape, block: usize, groups: std::ops::Range<usize>) -> Vec<usize> {
    let of =
        |group: usize| [0, 1, 2, 3].map(|at| shape.slot(2 * block + at / 2, 2 * group + at % 2));
    groups.flat_map(of).collect()
}

#[cube]
pub(super) fn multiply(
    sums: &mut Accumulator,
    left: &SharedTile,
    right: &SharedTile,
    #[comptime] keeps: bool,
) {
    let (blocks, steps) = (
        comptime!(sums.shape.blocks()),
        comptime!(steps(left.layout)),
    );
    if comptime!(!right.layout.suits_wgmma()) {
        if comptime!(!keeps) {
            sums.clear();
        }
        let mut words = Array::<u32>::new(comptime!(blocks * FRAGMENT));
        #[unroll]
        for step in 0..steps {
            load_own_fragments(&*sums, left, step, false, &mut words, 0usize);
            mma_step(sums, &words, 0usize, right, step, false);
        }
        right.finish_reading();
    } else if comptime!(left.layout.suits_wgmma() && !right.layout.paired) {
        wgmma_from_shared(sums, left, right, keeps);
    } else {
        let mut words = Array::<u32>::new(comptime!(steps * blocks * FRAGMENT));
        #[unroll]
        for step in 0..steps {
            let (paired, first) = (comptime!(right.layout.paired), comptime!(step * blocks));
            load_own_fragments(&*sums, left, step, paired, &mut words, first);
        }
        left.finish_reading();
        wgmma_from_registers(sums, &mut words, right, keeps);
    }
    commit(comptime!(sums.shape));
}

/// `left` holds the fragments of a [`RegisterTile`](super::RegisterTile), step by step.
#[cube]
pub(super) fn add_register_product(
    sums: &mut Accumulator,
    left: &mut Array<u32>,
    right: &SharedTile,
) {
    let is_tf32 = comptime!(sums.shape.tiles.is_tf32());
    if comptime!(right.layout.suits_wgmma() && !is_tf32) {
        wgmma_from_registers(sums, left, right, true);
    } else {
        #[unroll]
        for step in 0..comptime!(steps(right.layout)) {
            let first = comptime!(step * sums.shape.blocks());
            mma_step(sums, &*left, first, right, step, is_tf32);
        }
        right.finish_reading();
    }
    commit(comptime!(sums.shape));
}

#[cube]
pub(super) fn wait(sums: &mut Accumulator, #[comptime] later: usize) {
    ptx::wgmma_wait::<Acc>(&mut sums.sums, later);
}

/// Ends a product. One that took `mma` makes an empty group, so that waits can count products.
#[cube]
fn commit(#[comptime] shape: AccumulatorShape) {
    if comptime!(shape.tiles.kind == TileKind::Wgmma) {
        ptx::wgmma_commit();
    }
}

#[cube]
fn wgmma_from_shared(
    sums: &mut Accumulator,
    left: &SharedTile,
    right: &SharedTile,
    #[comptime] keeps: bool,
) {
    let (shape, layout) = (comptime!(sums.shape), comptime!(left.layout));
    let warpgroup = (warp() / comptime!(WARPGROUP / WARP)) as u32;
    let own = left.address + warpgroup * comptime!(step_offset(layout, WGMMA_ROWS, 0) as u32);
    let (of_left, of_right) = (descriptor(own, layout), descriptor_of(right));
    ptx::wgmma_fence::<Acc>(&mut sums.sums);
    #[unroll]
    for step in 0..comptime!(steps(layout)) {
        #[unroll]
        for block in 0..comptime!(shape.blocks()) {
            let row = comptime!(block * shape.tiles.row_granule());
            ptx::wgmma::<Acc>(
                &mut sums.sums,
                advanced(of_left, layout, row, step),
                advanced(of_right, comptime!(right.layout), 0usize, step),
                comptime!(Wgmma {
                    dtype: shape.tiles.dtype,
                    slots: slots(shape, block, 0..shape.columns / 8),
                    keeps: keeps || step > 0,
                    transposes: [layout.column_major, right.layout.column_major],
                }),
            );
        }
    }
}

#[cube]
fn wgmma_from_registers(
    sums: &mut Accumulator,
    left: &mut Array<u32>,
    right: &SharedTile,
    #[comptime] keeps: bool,
) {
    let (shape, layout) = (comptime!(sums.shape), comptime!(right.layout));
    let of_right = descriptor_of(right);
    ptx::settle::<u32>(left);
    ptx::wgmma_fence::<Acc>(&mut sums.sums);
    #[unroll]
    for step in 0..comptime!(steps(layout)) {
        #[unroll]
        for block in 0..comptime!(shape.blocks()) {
            ptx::wgmma_of_fragment::<Acc>(
                &mut sums.sums,
                &*left,
                comptime!((step * shape.blocks() + block) * FRAGMENT),
                advanced(of_right, layout, 0usize, step),
                comptime!(Wgmma {
                    dtype: shape.tiles.dtype,
                    slots: slots(shape, block, 0..shape.columns / 8),
                    keeps: keeps || step > 0,
                    transposes: [false, layout.column_major],
                }),
            );
        }
    }
}

#[cube]
fn descriptor(address: u32, #[comptime] layout: SharedLayout) -> u64 {
    u64::cast_from((address & 0x3ffff) / CHUNK_BYTES as u32) | comptime!(descriptor_fields(layout))
}

#[cube]
fn descriptor_of(tile: &SharedTile) -> u64 {
    descriptor(tile.address, comptime!(tile.layout))
}

#[cube]
fn advanced(
    descriptor: u64,
    #[comptime] layout: SharedLayout,
    #[comptime] row: usize,
    #[comptime] step: usize,
) -> u64 {
    descriptor + comptime!((step_offset(layout, row, step) / CHUNK_BYTES) as u64)
}

/// One step by `mma`, with a fragment of `left` for each block from `first` on.
#[cube]
fn mma_step(
    sums: &mut Accumulator,
    left: &Array<u32>,
    #[comptime] first: usize,
    right: &SharedTile,
    #[comptime] step: usize,
    #[comptime] paired: bool,
) {
    let shape = comptime!(sums.shape);
    let mut words = Array::<u32>::new(FRAGMENT);
    #[unroll]
    for across in 0..comptime!(shape.columns / BLOCK) {
        let row = comptime!(across * BLOCK).runtime();
        load_fragment(right, row, step, paired, &mut words, 0usize);
        #[unroll]
        for block in 0..comptime!(shape.blocks()) {
            #[unroll]
            for half in 0..2usize {
                let group = comptime!(2 * across + half);
                ptx::mma::<Acc, Stored>(
                    &mut sums.sums,
                    comptime!(slots(shape, block, group..group + 1)),
                    left,
                    comptime!((first + block) * FRAGMENT),
                    words[half],
                    words[half + 2],
                );
            }
        }
    }
}

/// Loads a step of each of this warp's blocks, as fragments `first` and on of `words`.
#[cube]
fn load_own_fragments(
    sums: &Accumulator,
    tile: &SharedTile,
    #[comptime] step: usize,
    #[comptime] paired: bool,
    words: &mut Array<u32>,
    #[comptime] first: usize,
) {
    #[unroll]
    for block in 0..comptime!(sums.shape.blocks()) {
        let at = comptime!((first + block) * FRAGMENT);
        load_fragment(tile, sums.block_row(block), step, paired, words, at);
    }
}

/// Loads a step of the 16 rows from `row` on. A TF32 fragment has depths `lane % 4` and four on. If
/// it is `paired`, it has the two neighbours that a lane owns of an accumulator. The order of a
/// step's terms is free, so long as both factors agree on it.
#[cube]
fn load_fragment(
    tile: &SharedTile,
    row: usize,
    #[comptime] step: usize,
    #[comptime] paired: bool,
    words: &mut Array<u32>,
    #[comptime] at: usize,
) {
    let layout = comptime!(tile.layout);
    let depth = comptime!(step * STEP_BYTES / layout.size);
    let half = comptime!(CHUNK_BYTES / layout.size);
    let lane = UNIT_POS as usize % WARP;
    if comptime!(layout.size == 4 && (layout.column_major || paired)) {
        #[unroll]
        for word in 0..FRAGMENT {
            let along = if paired {
                lane % 4 * 2 + comptime!(word / 2)
            } else {
                lane % 4 + comptime!(word / 2 * 4)
            };
            let element = tile.get(row + lane / 4 + comptime!(word % 2 * 8), along + depth);
            words[at + word] = u32::reinterpret(element);
        }
    } else if comptime!(layout.column_major) {
        let address = tile.address_of(row + lane / 8 % 2 * 8, lane / 16 * half + lane % 8 + depth);
        ptx::load_matrices(words, at, address, true);
    } else {
        let address = tile.address_of(row + lane % 16, lane / 16 * half + depth);
        ptx::load_matrices(words, at, address, false);
    }
    if comptime!(layout.unrounded) {
        #[unroll]
        for word in 0..FRAGMENT {
            words[at + word] = ptx::round_to_tf32(words[at + word]);
        }
    }
}
