//! The part of the decays' gradients that passes from one row of a chunk to a later one.
//!
//! The term of rows `j` and `i` meets the decay of each row `t` with `j < t <= i`. Those terms are
//! summed as they stand. A difference of running sums would cost less, but in a half type its
//! rounding errors would outweigh the gradient of SSD's `a`.

use cubecl::prelude::*;

use super::chunks::{Chunk, Chunks, Form};
use super::decays::Decays;
use super::factors::{Factors, Rows, Square};
use super::pass::Pass;
use super::table::{Field, Table};
use crate::launch::{KernelError, Optional, OptionalExpand, TensorHandle};
use crate::primitives::tile::Accumulator;
use crate::primitives::types::{Acc, Stored, Width};

impl Pass<'_> {
    /// `tensors` are the residuals, and the gradients of the results and of what the rows write.
    pub fn sum_pairs(
        &self,
        tensors @ [residuals, grad, of_written]: [&TensorHandle; 3],
    ) -> Result<(), KernelError> {
        let (scan, grid) = (self.scan, self.chunk_grid(&tensors)?);
        // SAFETY: sources keep to their matrices, and the table is used only for a chunk's rows.
        unsafe {
            sum_pairs::launch_unchecked::<Stored, Acc, Width>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.table(),
                self.chunks(),
                self.rows_of(scan.q),
                self.rows_of(scan.k),
                self.rows_of(residuals),
                self.rows_of(grad),
                scan.rule.corrects().then(|| self.rows_of(of_written)),
                self.types(),
                self.form.tiles.width,
            );
        }
        Ok(())
    }
}

#[derive(CubeType)]
struct Pairs {
    terms: Square,
    /// The scores of two rows along the keys' dim, and along the values'.
    by_keys: Accumulator,
    by_values: Accumulator,
    factors: Factors,
    decays: Decays,
}

#[cube]
impl Pairs {
    fn new(#[comptime] form: Form) -> Pairs {
        Pairs {
            terms: Square::new(comptime!(form.side)),
            by_keys: Accumulator::new(comptime!(form.sums(form.side))),
            by_values: Accumulator::new(comptime!(form.sums(form.side))),
            factors: Factors::new(form, comptime!(form.side)),
            decays: Decays::new(form),
        }
    }

    /// Sets the terms from the scores, where the later row reads with its query. Where it `recalls`
    /// with its key, they are subtracted. Only those below the diagonal mean anything.
    fn record(&mut self, table: &Table, chunk: &Chunk, #[comptime] recalls: bool) {
        let shape = comptime!(self.by_keys.shape);
        let reader = comptime!(if recalls {
            Field::GainedKey
        } else {
            Field::Query
        });
        #[unroll]
        for down in 0..comptime!(shape.own_rows()) {
            let row = self.by_keys.row(down);
            let scale = table.within(reader, chunk, row);
            #[unroll]
            for across in 0..comptime!(shape.own_columns()) {
                let column = self.by_keys.column(across);
                let both = scale * table.within(comptime!(Field::GainedKey), chunk, column);
                let weight =
                    self.by_keys.get(down, across) * both * self.decays.between(column, row);
                let mut term = weight * self.by_values.get(down, across);
                if comptime!(recalls) {
                    term = self.terms.get(row, column) - term;
                }
                self.terms.set(row, column, term);
            }
        }
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn sum_pairs<E: Float, A: Float, W: Size>(
    table: &mut Table,
    chunks: &Chunks,
    queries: &Rows,
    keys: &Rows,
    residuals: &Rows,
    grad: &Rows,
    of_written: &Optional<Rows>,
    #[define(E, A)] _types: [ElemType; 2],
    #[define(W)] _width: usize,
) {
    let (unit, units) = (UNIT_POS as usize, comptime!(chunks.form.tiles.units));
    let mut pairs = Pairs::new(comptime!(chunks.form));
    let chunk = chunks.own();
    if chunk.first < chunk.end {
        pairs.decays.load(&*table, &chunk);
        pairs
            .factors
            .scores(&mut pairs.by_keys, queries, keys, &chunk);
        pairs
            .factors
            .scores(&mut pairs.by_values, grad, residuals, &chunk);
        pairs.record(&*table, &chunk, false);
        #[comptime]
        if let Optional::Some(of_written) = of_written {
            pairs.factors.scores(&mut pairs.by_keys, keys, keys, &chunk);
            pairs
                .factors
                .scores(&mut pairs.by_values, of_written, residuals, &chunk);
            pairs.record(&*table, &chunk, true);
        }
        sync_cube();

        // Each row sums over `j < t`, and then each column over `i >= t`.
        let len = chunk.end - chunk.first;
        for row in range_stepped(unit, len, units) {
            let mut sum = Acc::from_int(0);
            for column in 0..row + 1 {
                let term = pairs.terms.get(row, column);
                pairs.terms.set(row, column, sum);
                sum += term;
            }
        }
        sync_cube();
        for column in range_stepped(unit, len, units) {
            let mut sum = Acc::from_int(0);
            for row in column..len {
                sum += pairs.terms.get(row, column);
            }
            table.set(
                comptime!(Field::OfDecay),
                chunk.head,
                chunk.first + column,
                sum,
            );
        }
    }
}
