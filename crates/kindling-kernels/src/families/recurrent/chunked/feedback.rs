//! How the residuals of a chunk depend on each other under the delta rule.
//!
//! Let `A` hold the decayed products of each key with those before it, `B` the gains, and `z` what
//! the residuals would be if each row were alone. Then they are `z - F B z`, where the *feedback* `F`
//! is `(I + A B)^-1 A`. Against time, the gradients take the transpose of the same `F`.

use cubecl::prelude::*;

use super::chunks::Chunks;
use super::decays::Decays;
use super::factors::{Factors, Rows, Square};
use super::pass::Pass;
use super::table::{Field, Table};
use crate::launch::KernelError;
use crate::primitives::tile::Accumulator;
use crate::primitives::types::{Acc, Stored, Width};

impl Pass<'_> {
    pub fn find_feedback(&self) -> Result<(), KernelError> {
        let grid = self.chunk_grid(&[])?;
        // SAFETY: sources keep to their matrices, and the table is used only for a chunk's rows.
        unsafe {
            solve_feedback::launch_unchecked::<Stored, Acc, Width>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.table(),
                self.chunks(),
                self.rows_of(self.scan.k),
                self.types(),
                self.form.tiles.width,
            );
        }
        Ok(())
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn solve_feedback<E: Float, A: Float, W: Size>(
    table: &mut Table,
    chunks: &Chunks,
    keys: &Rows,
    #[define(E, A)] _types: [ElemType; 2],
    #[define(W)] _width: usize,
) {
    let form = comptime!(chunks.form);
    let (side, shape) = (comptime!(form.side), comptime!(form.sums(form.side)));
    let factors = Factors::new(form, side);
    let mut decays = Decays::new(form);
    let mut scores = Accumulator::new(shape);
    // `A` lies below the diagonal, and `B` on it. `B F` comes to lie above it, transposed.
    let mut square = Square::new(side);
    let chunk = chunks.own();
    if chunk.first < chunk.end {
        decays.load(&*table, &chunk);
        factors.scores(&mut scores, keys, keys, &chunk);
        #[unroll]
        for down in 0..comptime!(shape.own_rows()) {
            let row = scores.row(down);
            let scale = table.within(comptime!(Field::Key), &chunk, row);
            let gain = table.within(comptime!(Field::Gain), &chunk, row);
            #[unroll]
            for across in 0..comptime!(shape.own_columns()) {
                let column = scores.column(across);
                let both = scale * table.within(comptime!(Field::Key), &chunk, column);
                let score = scores.get(down, across) * both * decays.between(column, row);
                square.set(row, column, select(column < row, score, gain));
            }
        }
        sync_cube();

        // Forward substitution, with a unit for each column.
        let start = table.feedback_row(chunk.head, chunk.first, side);
        for column in range_stepped(UNIT_POS as usize, side, comptime!(form.tiles.units)) {
            for row in 0..chunk.end - chunk.first {
                let mut entry = Acc::from_int(0);
                if column < row {
                    entry = square.get(row, column);
                    // Counting back keeps all units on one element of the row.
                    for back in 1..row - column {
                        entry -= square.get(row, row - back) * square.get(column, row - back);
                    }
                    let gained = entry * square.get(row, row);
                    square.set(column, row, gained);
                }
                table.numbers[start + row * side + column] = entry;
            }
        }
    }
}
