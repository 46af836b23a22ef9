//! Storing a tile while the next one is multiplied.
//!
//! Persistent cubes finish their tiles together, and memory takes that burst of results slowly.
//! Rather than wait for it, a warp keeps its last pieces in spare registers, and stores one in each
//! step of the next tile.

use cubecl::prelude::*;

use super::accumulator::Accumulator;
use super::matrices::Block;
use super::ptx;
use super::target::{PIECE_WORDS, Staging, TileTarget};

/// The pieces of a tile that are rounded, but not yet stored. Every multiplier must make every call.
#[derive(CubeType)]
pub(crate) struct Backlog {
    words: Array<u32>,
    batch: RuntimeCell<usize>,
    row: RuntimeCell<usize>,
    column: RuntimeCell<usize>,
    end_row: RuntimeCell<usize>,
    /// The bit of the piece that is stored next, or 0. Tests of a count would become a jump table.
    next: RuntimeCell<u32>,
    #[cube(comptime)]
    held: usize,
}

#[cube]
impl Backlog {
    /// An empty one, which takes at most `registers` of each unit.
    pub fn new<O: Numeric>(target: &TileTarget<O>, #[comptime] registers: usize) -> Backlog {
        let held = comptime!(target.plan.held(registers));
        Backlog {
            words: Array::<u32>::new(comptime!((held * PIECE_WORDS).max(1))),
            batch: RuntimeCell::<usize>::new(0usize),
            row: RuntimeCell::<usize>::new(0usize),
            column: RuntimeCell::<usize>::new(0usize),
            end_row: RuntimeCell::<usize>::new(0usize),
            next: RuntimeCell::<u32>::new(0u32),
            held,
        }
    }

    /// As [`TileTarget::store`], but keeps back the last pieces. The backlog must be empty.
    pub fn start<O: Numeric>(
        &mut self,
        target: &mut TileTarget<O>,
        staging: &mut Staging<O>,
        sums: &Accumulator,
        block: &Block,
    ) {
        let (plan, held) = (comptime!(target.plan), comptime!(self.held));
        let at_once = comptime!(plan.turns() - held);
        target.store_first(staging, sums, block, at_once);
        #[unroll]
        for piece in 0..held {
            let from = comptime!(piece * PIECE_WORDS);
            target.round(sums, comptime!(at_once + piece), &mut self.words, from);
        }
        self.batch.store(block.batch);
        self.row.store(block.row);
        self.column.store(block.column);
        self.end_row.store(block.end_row);
        self.next.store(comptime!((1u32 << held) / 2).runtime());
    }

    /// Stores one piece, if any waits.
    pub fn advance<O: Numeric>(&mut self, target: &mut TileTarget<O>, staging: &mut Staging<O>) {
        let (plan, held) = (comptime!(target.plan), comptime!(self.held));
        if comptime!(held > 0) {
            // A compiler that saw it run out would copy the loop around this, products and all.
            let next = ptx::opaque(self.next.read());
            if next != 0 {
                let (row, column) = (self.row.read(), self.column.read());
                let block = Block::new(self.batch.read(), row, column, self.end_row.read());
                #[unroll]
                for piece in 0..held {
                    if next & comptime!(1u32 << (held - 1 - piece)) != 0 {
                        let from = comptime!(piece * PIECE_WORDS);
                        let turn = comptime!(plan.turns() - held + piece);
                        target.store_piece(staging, &self.words, from, turn, &block);
                    }
                }
            }
            self.next.store(next / 2);
        }
    }

    /// Stores all that waits.
    pub fn finish<O: Numeric>(&mut self, target: &mut TileTarget<O>, staging: &mut Staging<O>) {
        if comptime!(self.held > 0) {
            while self.next.read() != 0 {
                self.advance::<O>(target, staging);
            }
        }
    }
}
