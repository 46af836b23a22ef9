//! Linear attention within each chunk, which gives the results and most of the gradients.
//!
//! ```text
//! out[i] = scale[i] * (decay[i] * left[i] S + sum over j of weight[i, j] * values[j])
//! weight[i, j] = decay[i, j] * (left[i] . right[j]) * scale[j]
//! ```
//!
//! With time, `j` runs up to `i`, and `S` is a state before the chunk. Against time, `j` runs from
//! `i` on, and `S` is a gradient after it.

use cubecl::prelude::*;

use super::attending::{Attending, Attention, Terms};
use super::chunks::{Chunk, Chunks};
use super::factors::Rows;
use super::pass::Pass;
use super::table::{Field, Table};
use super::trail::Trail;
use crate::families::recurrent::workspace::{Operand, Placed};
use crate::launch::{KernelError, Optional, OptionalExpand, TensorHandle};
use crate::primitives::operator::Sum;
use crate::primitives::tile::{
    Access, Accumulator, Block, Matrices, RowReduce, TileSource, TileTarget, TileWriter, Write,
};
use crate::primitives::types::{Acc, Stored, Width};

impl Pass<'_> {
    /// Fills `out`, which has the values' shape.
    pub fn attend(
        &self,
        attention: Attention,
        [left, right, values]: [&TensorHandle; 3],
        trail: &Trail,
        out: &TensorHandle,
    ) -> Result<(), KernelError> {
        let (form, states) = (self.form, trail.states());
        let writer = TileWriter::new(
            Matrices::by_heads(out),
            form.sums(form.side),
            Access::Ragged,
            Write::Assign,
        );
        let grid = self.chunk_grid(&[left, right, values, &states, out])?;
        // SAFETY: sources and targets keep to their matrices, and the table is used only for a
        // chunk's rows.
        unsafe {
            attend_to_rows::launch_unchecked::<Stored, Acc, Width>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.table(),
                self.chunks(),
                self.rows_of(left),
                self.rows_of(right),
                self.rows_of(values),
                self.reader(Matrices::of(&states), form.side).arg(),
                writer.arg(),
                attention.arg(),
                self.types(),
                form.tiles.width,
            );
        }
        Ok(())
    }

    /// As [`Self::attend`], into the table's partial gradients.
    ///
    /// With a `state`, those are gradients of the queries or keys that stand beside the trail, and
    /// `S` is transposed. A decay multiplies the state's term just as they do, so the dot product
    /// of the two is recorded for that decay's gradient.
    pub fn attend_in_part(
        &self,
        attention: Attention,
        [left, right, values]: [&TensorHandle; 3],
        state: Option<(&Trail, &TensorHandle)>,
    ) -> Result<(), KernelError> {
        let matrix = state.map(|(trail, _)| &trail.matrix);
        let grid = self.chunk_grid(&Vec::from_iter(
            [left, right, values].into_iter().chain(matrix),
        ))?;
        let state = state.map(|(trail, input)| {
            let states = self
                .reader(Matrices::of(&trail.states()), self.form.side)
                .arg();
            StateTermLaunch::new(
                states,
                Placed::Own(input).arg(),
                self.sizes.heads / self.sizes.groups,
            )
        });
        // SAFETY: sources keep to their matrices, and all else is guarded by the chunk's rows and
        // the values' columns.
        unsafe {
            attend_to_partials::launch_unchecked::<Stored, Acc, Width>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.table(),
                self.chunks(),
                self.rows_of(left),
                self.rows_of(right),
                self.rows_of(values),
                state,
                attention.arg(),
                self.types(),
                self.form.tiles.width,
            );
        }
        Ok(())
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn attend_to_rows<E: Float, A: Float, W: Size>(
    table: &Table,
    chunks: &Chunks,
    left: &Rows,
    right: &Rows,
    values: &Rows,
    states: &TileSource,
    out: &mut TileTarget<Stored>,
    terms: &Terms,
    #[define(E, A)] _types: [ElemType; 2],
    #[define(W)] _width: usize,
) {
    let mut attending = Attending::new(comptime!(chunks.form));
    let mut staging = out.staging();
    let chunk = chunks.own();
    if chunk.first < chunk.end {
        attending.weigh(table, terms, left, right, &chunk);
        for column in range_stepped(0usize, values.source.columns(), comptime!(chunks.form.side)) {
            attending.read_state(table, terms, left, states, &chunk, column, false);
            attending.add_values(values, &chunk, column);
            let block = Block::new(chunk.head, chunk.first, column, chunk.end);
            out.store(&mut staging, &attending.sums, &block);
        }
    }
}

/// The states, and the queries or keys whose gradient they add to.
#[derive(CubeType, CubeLaunch)]
struct StateTerm {
    states: TileSource,
    input: Operand<Stored>,
    heads_per_group: usize,
}

#[cube]
impl StateTerm {
    /// Adds this unit's products of `sums` and the input, from `first_column` on, to each row's
    /// `dots`.
    fn add_dots(
        &self,
        dots: &mut Array<Acc>,
        sums: &Accumulator,
        chunk: &Chunk,
        first_column: usize,
    ) {
        let (group, dim) = (chunk.head / self.heads_per_group, self.states.rows());
        #[unroll]
        for down in 0..comptime!(sums.shape.own_rows()) {
            let row = (chunk.first + sums.row(down)).min(chunk.end - 1);
            #[unroll]
            for across in 0..comptime!(sums.shape.own_columns()) {
                // Past the last column the sums are 0.
                let column = (first_column + sums.column(across)).min(dim - 1);
                dots[down] += sums.get(down, across)
                    * Acc::cast_from(self.input.of_states(row, group, column));
            }
        }
    }
}

/// Adds the chunk's partial gradients from `first_column` on to `sums`, or `writes` the sums over
/// them.
#[cube]
fn exchange_partials(
    table: &mut Table,
    sums: &mut Accumulator,
    chunk: &Chunk,
    first_column: usize,
    heads: usize,
    dim: usize,
    #[comptime] writes: bool,
) {
    #[unroll]
    for down in 0..comptime!(sums.shape.own_rows()) {
        let row = chunk.first + sums.row(down);
        let line = table.partials + (row.min(chunk.end - 1) * heads + chunk.head) * dim;
        #[unroll]
        for across in 0..comptime!(sums.shape.own_columns()) {
            let (column, sum) = (first_column + sums.column(across), sums.get(down, across));
            if comptime!(!writes) {
                sums.set(
                    down,
                    across,
                    sum + table.numbers[line + column.min(dim - 1)],
                );
            } else if (row < chunk.end) & (column < dim) {
                table.numbers[line + column] = sum;
            }
        }
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn attend_to_partials<E: Float, A: Float, W: Size>(
    table: &mut Table,
    chunks: &Chunks,
    left: &Rows,
    right: &Rows,
    values: &Rows,
    state: &Optional<StateTerm>,
    terms: &Terms,
    #[define(E, A)] _types: [ElemType; 2],
    #[define(W)] _width: usize,
) {
    let form = comptime!(chunks.form);
    let (shape, dim) = (comptime!(form.sums(form.side)), values.source.columns());
    let mut attending = Attending::new(form);
    let mut across = RowReduce::new(shape);
    let mut dots = Array::<Acc>::new(comptime!(shape.own_rows()));
    #[unroll]
    for down in 0..comptime!(shape.own_rows()) {
        dots[down] = Acc::from_int(0);
    }
    let chunk = chunks.own();
    if chunk.first < chunk.end {
        attending.weigh(&*table, terms, left, right, &chunk);
        for column in range_stepped(0usize, dim, comptime!(form.side)) {
            #[comptime]
            match state {
                Optional::Some(state) => {
                    attending.read_state(&*table, terms, left, &state.states, &chunk, column, true);
                    state.add_dots(&mut dots, &attending.sums, &chunk, column);
                }
                Optional::None => attending.sums.clear(),
            }
            if terms.is_correction() {
                exchange_partials(
                    table,
                    &mut attending.sums,
                    &chunk,
                    column,
                    chunks.heads,
                    dim,
                    false,
                );
            }
            attending.add_values(values, &chunk, column);
            exchange_partials(
                table,
                &mut attending.sums,
                &chunk,
                column,
                chunks.heads,
                dim,
                true,
            );
        }

        #[comptime]
        if let Optional::Some(_) = state {
            // A shuffle takes in only the units that reach it together.
            sync_cube();
            across.reduce::<Sum>(&mut dots);
            #[unroll]
            for down in 0..comptime!(shape.own_rows()) {
                let row = chunk.first + attending.sums.row(down);
                if (row < chunk.end) & (attending.sums.column(0usize) == 0) {
                    record_dot(table, terms, chunk.head, row, dots[down]);
                }
            }
        }
    }
}

/// Records a row's term of the decays' gradients. A correction's adds to that of the queries.
#[cube]
fn record_dot(table: &mut Table, terms: &Terms, head: usize, row: usize, dot: Acc) {
    let up_to = comptime!(Field::OfDecayUpTo);
    if terms.is_reversed() {
        table.set(comptime!(Field::OfDecayAfter), head, row, dot);
    } else if terms.is_correction() {
        let sum = table.get(up_to, head, row) + dot;
        table.set(up_to, head, row, sum);
    } else {
        table.set(up_to, head, row, dot);
    }
}
