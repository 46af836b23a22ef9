//! Some columns of a state, which a cube of the [carry](super::carry) holds in registers.

use cubecl::prelude::*;

use super::chunks::{Chunk, Form};
use super::decays::Decays;
use super::ends::Ends;
use super::factors::{Factors, Rows};
use super::table::{Field, Table};
use crate::primitives::tile::{Accumulator, Block, Staging, TileTarget};
use crate::primitives::types::{Acc, Stored};

/// What the kernel that carries strips is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Carry {
    pub form: Form,
    /// The columns of a strip, and the tiles down it.
    pub columns: usize,
    pub blocks: usize,
    pub corrects: bool,
    pub reversed: bool,
    /// Whether a launch may take up where the one before it stopped.
    pub in_legs: bool,
}

/// What a strip does with a state at a segment's ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Exchange {
    /// It reads the one that enters.
    Enter,
    /// It reads the one that an earlier launch left.
    Resume,
    Leave,
}

/// Every unit must call each of its methods.
#[derive(CubeType)]
pub(super) struct Strip {
    /// Of each block of the state, what this unit would own of an accumulator.
    numbers: Array<Acc>,
    first_column: usize,
    /// What is being worked on: a block of the state, or these columns of the chunk's rows.
    pub sums: Accumulator,
    factors: Factors,
    pub decays: Decays,
    #[cube(comptime)]
    carry: Carry,
}

#[cube]
impl Strip {
    pub fn new(first_column: usize, #[comptime] carry: Carry) -> Strip {
        let shape = comptime!(carry.form.sums(carry.columns));
        Strip {
            numbers: Array::<Acc>::new(comptime!(
                carry.blocks * shape.own_rows() * shape.own_columns()
            )),
            first_column,
            sums: Accumulator::new(shape),
            factors: Factors::new(comptime!(carry.form), comptime!(carry.columns)),
            decays: Decays::new(comptime!(carry.form)),
            carry,
        }
    }

    pub fn exchange(&mut self, ends: &mut Ends, state: usize, #[comptime] exchange: Exchange) {
        let (carry, shape) = (comptime!(self.carry), comptime!(self.sums.shape));
        let unrolls = comptime!(carry.form.unrolls);
        #[unroll(unrolls)]
        for block in 0..comptime!(carry.blocks) {
            #[unroll]
            for down in 0..comptime!(shape.own_rows()) {
                let key = self.first_key(block) + self.sums.row(down);
                #[unroll]
                for across in 0..comptime!(shape.own_columns()) {
                    let at = self.at(block, down, across);
                    let column = self.first_column + self.sums.column(across);
                    if comptime!(exchange == Exchange::Leave) {
                        ends.write(state, key, column, self.numbers[at]);
                    } else if comptime!(exchange == Exchange::Resume) {
                        self.numbers[at] = ends.written(state, key, column);
                    } else {
                        self.numbers[at] = ends.read(state, key, column);
                    }
                }
            }
        }
    }

    /// Stores the state as `key_dim` rows of the trail, from `first_row` on.
    pub fn leave(
        &mut self,
        trail: &mut TileTarget<Stored>,
        staging: &mut Staging<Stored>,
        first_row: usize,
        key_dim: usize,
    ) {
        let unrolls = comptime!(self.carry.form.unrolls);
        #[unroll(unrolls)]
        for block in 0..comptime!(self.carry.blocks) {
            self.take(block);
            let row = first_row + self.first_key(block);
            let place = Block::new(0usize, row, self.first_column, first_row + key_dim);
            trail.store(staging, &self.sums, &place);
        }
    }

    /// Sets the sums to the chunk's part of `rows`.
    pub fn fetch(&mut self, rows: &Rows, chunk: &Chunk) {
        let shape = comptime!(self.sums.shape);
        self.factors.slot.acquire();
        rows.load(
            &self.factors.right,
            &self.factors.slot,
            chunk,
            self.first_column,
        );
        self.factors.slot.wait();
        #[unroll]
        for down in 0..comptime!(shape.own_rows()) {
            #[unroll]
            for across in 0..comptime!(shape.own_columns()) {
                let element = self
                    .factors
                    .right
                    .get(self.sums.row(down), self.sums.column(across));
                self.sums.set(down, across, Acc::cast_from(element));
            }
        }
    }

    /// Sets the sums to what the state holds for each of the chunk's keys.
    pub fn recall(&mut self, keys: &Rows, chunk: &Chunk) {
        let (carry, shape) = (comptime!(self.carry), comptime!(self.sums.shape));
        let unrolls = comptime!(carry.form.unrolls);
        self.sums.clear();
        #[unroll(unrolls)]
        for block in 0..comptime!(carry.blocks) {
            self.factors.slot.acquire();
            keys.load(
                &self.factors.left,
                &self.factors.slot,
                chunk,
                self.first_key(block),
            );
            #[unroll]
            for down in 0..comptime!(shape.own_rows()) {
                #[unroll]
                for across in 0..comptime!(shape.own_columns()) {
                    let number = self.numbers[self.at(block, down, across)];
                    self.offer(down, across, number);
                }
            }
            self.factors.slot.wait();
            self.sums
                .add_product(&self.factors.left, &self.factors.right);
            self.sums.wait_for_factors();
        }
        self.sums.wait(0usize);
    }

    /// Turns what was [recalled](Self::recall) into the residuals, given the `values`. Against time
    /// it gives the gradients of what the rows write. The part of those that comes from the chunk's
    /// own results is already among the table's partial gradients.
    pub fn correct(&mut self, table: &Table, values: &Rows, chunk: &Chunk, heads: usize) {
        let (reversed, shape) = (comptime!(self.carry.reversed), comptime!(self.sums.shape));
        self.factors.slot.acquire();
        if comptime!(!reversed) {
            values.load(
                &self.factors.right,
                &self.factors.slot,
                chunk,
                self.first_column,
            );
        }
        self.load_feedback(table, chunk);
        self.factors.slot.wait();
        let dim = values.source.columns();
        #[unroll]
        for down in 0..comptime!(shape.own_rows()) {
            let within = self.sums.row(down);
            let scale = table.within(comptime!(Field::Key), chunk, within)
                * self.decays.with_state(within, reversed);
            let gain = table.within(comptime!(Field::Gain), chunk, within);
            let row = chunk.first + within;
            let line = table.partials + (row.min(chunk.end - 1) * heads + chunk.head) * dim;
            #[unroll]
            for across in 0..comptime!(shape.own_columns()) {
                let recalled = self.sums.get(down, across) * scale;
                let column = self.sums.column(across);
                let alone = if comptime!(reversed) {
                    // Past the edges this repeats an element, which has no gain or is never stored.
                    table.numbers[line + (self.first_column + column).min(dim - 1)] + recalled
                } else {
                    Acc::cast_from(self.factors.right.get(within, column)) - recalled
                };
                self.sums.set(down, across, alone);
                self.offer(down, across, -gain * alone);
            }
        }
        self.factors.slot.wait();
        self.sums.add_product(
            &self.factors.left.transposed_if(reversed),
            &self.factors.right,
        );
        self.sums.wait(0usize);
    }

    /// Decays the state over the whole chunk.
    pub fn decay(&mut self) {
        let (carry, shape) = (comptime!(self.carry), comptime!(self.sums.shape));
        let (total, unrolls) = (self.decays.total(), comptime!(carry.form.unrolls));
        #[unroll(unrolls)]
        for at in 0..comptime!(carry.blocks * shape.own_rows() * shape.own_columns()) {
            self.numbers[at] *= total;
        }
    }

    /// Adds to the state, or `subtracts` from it, the outer product of each row of `keys` and of
    /// the sums, times its `scale` and its decay.
    pub fn absorb(
        &mut self,
        table: &Table,
        keys: &Rows,
        chunk: &Chunk,
        #[comptime] scale: Field,
        #[comptime] subtracts: bool,
    ) {
        let (carry, shape) = (comptime!(self.carry), comptime!(self.sums.shape));
        let unrolls = comptime!(carry.form.unrolls);
        self.factors.slot.acquire();
        #[unroll]
        for down in 0..comptime!(shape.own_rows()) {
            let row = self.sums.row(down);
            let mut factor = table.within(scale, chunk, row)
                * self.decays.with_state(row, comptime!(!carry.reversed));
            if comptime!(subtracts) {
                factor = -factor;
            }
            #[unroll]
            for across in 0..comptime!(shape.own_columns()) {
                let scaled = self.sums.get(down, across) * factor;
                self.offer(down, across, scaled);
            }
        }
        #[unroll(unrolls)]
        for block in 0..comptime!(carry.blocks) {
            self.factors.slot.acquire();
            keys.load(
                &self.factors.left,
                &self.factors.slot,
                chunk,
                self.first_key(block),
            );
            self.factors.slot.wait();
            self.sums
                .assign_product(&self.factors.left.transposed(), &self.factors.right);
            self.sums.wait(0usize);
            #[unroll]
            for down in 0..comptime!(shape.own_rows()) {
                #[unroll]
                for across in 0..comptime!(shape.own_columns()) {
                    let (at, term) = (self.at(block, down, across), self.sums.get(down, across));
                    self.numbers[at] += term;
                }
            }
        }
    }

    fn first_key(&self, block: usize) -> usize {
        block * comptime!(self.carry.form.side)
    }

    /// Where one of this unit's numbers lies among them.
    fn at(&self, block: usize, #[comptime] down: usize, #[comptime] across: usize) -> usize {
        let shape = comptime!(self.sums.shape);
        block * comptime!(shape.own_rows() * shape.own_columns())
            + comptime!(down * shape.own_columns() + across)
    }

    /// Sets the sums to a block of the state.
    fn take(&mut self, block: usize) {
        let shape = comptime!(self.sums.shape);
        #[unroll]
        for down in 0..comptime!(shape.own_rows()) {
            #[unroll]
            for across in 0..comptime!(shape.own_columns()) {
                let number = self.numbers[self.at(block, down, across)];
                self.sums.set(down, across, number);
            }
        }
    }

    /// Sets an element of the right factor, where this unit owns one of the sums.
    fn offer(&mut self, #[comptime] down: usize, #[comptime] across: usize, value: Acc) {
        let (row, column) = (self.sums.row(down), self.sums.column(across));
        self.factors
            .right
            .set(row, column, Stored::cast_from(value));
    }

    /// Sets the left factor to the chunk's feedback.
    fn load_feedback(&mut self, table: &Table, chunk: &Chunk) {
        let form = comptime!(self.carry.form);
        let (side, unrolls) = (comptime!(form.side), comptime!(form.unrolls));
        let start = table.feedback_row(chunk.head, chunk.first, side);
        let count = (chunk.end - chunk.first) * side;
        #[unroll(unrolls)]
        for item in 0..comptime!(side * side / form.tiles.units) {
            let at = UNIT_POS as usize + item * comptime!(form.tiles.units);
            let entry = select(
                at < count,
                table.numbers[start + at.min(count - 1)],
                Acc::from_int(0),
            );
            self.factors
                .left
                .set(at / side, at % side, Stored::cast_from(entry));
        }
    }
}
