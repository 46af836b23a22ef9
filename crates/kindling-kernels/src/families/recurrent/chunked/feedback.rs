//! How the residuals of a chunk depend on each other under the delta rule.
//!
//! Let `A` hold the decayed products of each key with those before it, `B` the gains, and `z` what
//! the residuals would be if each row were alone. Then they are `z - F B z`, where the *feedback*
//! `F` is `(I + A B)^-1 A`. Against time, the gradients take the transpose of the same `F`.

use cubecl::prelude::*;

use super::chunks::Chunks;
use super::decays::Decays;
use super::factors::{Factors, Rows, Square};
use super::pass::Pass;
use super::table::{Field, Table};
use crate::families::recurrent::policy::chunked::{SOFTWARE_SOLVED_ROWS, SOLVED_ROWS};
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

        let (start, len) = (
            table.feedback_row(chunk.head, chunk.first, side),
            chunk.end - chunk.first,
        );
        let count = comptime!(if form.unrolls {
            SOLVED_ROWS
        } else {
            SOFTWARE_SOLVED_ROWS
        });
        for column in range_stepped(UNIT_POS as usize, side, comptime!(form.tiles.units)) {
            for first in range_stepped(0usize, len, count) {
                let entries = substitute(&mut square, column, first, count);
                #[unroll]
                for down in 0..count {
                    if first + down < len {
                        table.numbers[start + (first + down) * side + column] = entries[down];
                    }
                }
            }
        }
    }
}

/// Forward substitution. Gives `count` rows of one column of `F`, once those before `first` are
/// done.
#[cube]
fn substitute(
    square: &mut Square,
    column: usize,
    first: usize,
    #[comptime] count: usize,
) -> Array<Acc> {
    let mut entries = Array::<Acc>::new(count);
    #[unroll]
    for down in 0..count {
        entries[down] = Acc::from_int(0);
        if column < first + down {
            entries[down] = square.get(first + down, column);
        }
    }
    // Counting back keeps all units on one element of each row.
    for back in 1..first.max(column) - column {
        let gained = square.get(column, first - back);
        #[unroll]
        for down in 0..count {
            entries[down] -= square.get(first + down, first - back) * gained;
        }
    }
    #[unroll]
    for down in 0..count {
        let row = first + down;
        if column < row {
            let gained = entries[down] * square.get(row, row);
            square.set(column, row, gained);
            #[unroll]
            for later in comptime!(down + 1)..count {
                entries[later] -= square.get(first + later, row) * gained;
            }
        }
    }
    entries
}
