//! An accumulator as the left factor of a further product.

use cubecl::prelude::*;

use super::accumulator::{Accumulator, AccumulatorShape};
use super::ptx;
use super::shared::{SharedLayout, SharedTile};
use super::tensor_cores::{FRAGMENT, steps};
use crate::primitives::types::Stored;

/// Sums that were rounded to `Stored`. NVIDIA's accumulators already lie in registers as its left
/// factors must. Other kinds go through shared memory.
#[derive(CubeType)]
pub(crate) struct RegisterTile {
    pub(super) words: Array<u32>,
    pub(super) shared: SharedTile,
    #[cube(comptime)]
    pub shape: AccumulatorShape,
}

impl AccumulatorShape {
    /// The shared memory that a [`RegisterTile`] of this shape takes.
    pub fn register_tile_bytes(self) -> usize {
        usize::from(!self.tiles.kind.is_nvidia()) * self.as_factor().bytes()
    }

    fn as_factor(self) -> SharedLayout {
        SharedLayout::new(self.tiles, self.rows, self.columns)
    }

    /// The own row that a word of the fragments belongs to, and its number within that row.
    fn place_of(self, word: usize) -> [usize; 2] {
        let fragment = word / FRAGMENT;
        [
            fragment % self.blocks() * 2 + word % 2,
            fragment / self.blocks() * 2 + word / 2 % 2,
        ]
    }

    fn fragments(self) -> usize {
        match self.tiles.kind.is_nvidia() {
            true => steps(self.as_factor()) * self.blocks(),
            false => 0,
        }
    }
}

#[cube]
impl RegisterTile {
    pub fn new(#[comptime] shape: AccumulatorShape) -> RegisterTile {
        RegisterTile::if_used(shape, true)
    }

    /// Shared memory counts against the device's limit even if nothing reads it, so a tile that is
    /// not used takes none.
    pub fn if_used(#[comptime] shape: AccumulatorShape, #[comptime] is_used: bool) -> RegisterTile {
        let stages = comptime!(usize::from(is_used && shape.fragments() == 0));
        RegisterTile {
            words: Array::<u32>::new(comptime!((shape.fragments() * FRAGMENT).max(1))),
            shared: SharedTile::new(comptime!(shape.as_factor()), stages),
            shape,
        }
    }

    /// Zeroes all but the own columns whose bits are set in `kept`, which has a word for each own row.
    /// It is only for halves on NVIDIA's tiles.
    pub fn keep(&mut self, kept: &Array<u32>) {
        let shape = comptime!(self.shape);
        comptime!(assert!(
            shape.tiles.kind.is_nvidia() && !shape.tiles.is_tf32()
        ));
        #[unroll]
        for word in 0..comptime!(shape.fragments() * FRAGMENT) {
            let (row, pair) = (
                comptime!(shape.place_of(word)[0]),
                comptime!(shape.place_of(word)[1]),
            );
            let low = kept[row] & comptime!(1u32 << (2 * pair)) != 0;
            let high = kept[row] & comptime!(2u32 << (2 * pair)) != 0;
            self.words[word] &= select(low, 0xffffu32, 0u32) | select(high, 0xffff_0000u32, 0u32);
        }
    }

    /// Takes the sums of an accumulator of the same shape. Every multiplier must call it.
    pub fn assign(&mut self, sums: &Accumulator) {
        let shape = comptime!(self.shape);
        if comptime!(shape.fragments() == 0) {
            sums.share(&mut self.shared);
        }
        #[unroll]
        for word in 0..comptime!(shape.fragments() * FRAGMENT) {
            let (row, along) = (
                comptime!(shape.place_of(word)[0]),
                comptime!(shape.place_of(word)[1]),
            );
            if comptime!(shape.tiles.is_tf32()) {
                self.words[word] = ptx::round_to_tf32(u32::reinterpret(sums.get(row, along)));
            } else {
                let low = sums.get(row, comptime!(2 * along));
                let high = sums.get(row, comptime!(2 * along + 1));
                self.words[word] = ptx::pack::<Stored>(low, high);
            }
        }
    }
}
