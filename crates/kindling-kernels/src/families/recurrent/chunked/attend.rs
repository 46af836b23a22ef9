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

use super::chunks::{Chunk, Chunks, Form};
use super::decays::Decays;
use super::factors::{Factors, Rows};
use super::pass::{Pass, by_heads};
use super::table::{Field, Table};
use super::trail::Trail;
use crate::families::recurrent::workspace::{Operand, Placed};
use crate::launch::{KernelError, TensorHandle};
use crate::primitives::operator::Sum;
use crate::primitives::tile::{
    Access, Accumulator, Block, Matrices, RowReduce, SharedTile, TileSource, TileTarget,
    TileWriter, Write,
};
use crate::primitives::types::{Acc, Stored, Width};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Attention {
    /// Those of rows `i` and `j`.
    pub scales: [Field; 2],
    pub reversed: bool,
    /// Whether it adds `skip * values`.
    pub skips: bool,
    /// Whether it is a term of the delta rule's correction, which leaves out `j = i` and is taken
    /// away from the gradient so far.
    pub corrects: bool,
}

impl Attention {
    pub fn with_time(scales: [Field; 2]) -> Self {
        Self {
            scales,
            reversed: false,
            skips: false,
            corrects: false,
        }
    }

    pub fn against_time(scales: [Field; 2]) -> Self {
        Self {
            reversed: true,
            ..Self::with_time(scales)
        }
    }
}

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
            by_heads(out),
            form.sums(form.side),
            Access::Ragged,
            Write::Assign,
        );
        let grid = self.chunk_grid(&[left, right, values, &states, out])?;
        // SAFETY: sources and targets keep to their matrices, and the table is used only for a chunk's
        // rows.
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
                attention,
                self.types(),
                form.tiles.width,
            );
        }
        Ok(())
    }

    /// As [`Self::attend`], into the table's partial gradients.
    ///
    /// With a `state`, those are gradients of the queries or keys that stand beside the trail, and
    /// `S` is transposed. A decay multiplies the state's term just as they do, so the dot product of
    /// the two is recorded for that decay's gradient.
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
        // SAFETY: sources keep to their matrices, and all else is guarded by the chunk's rows and the
        // values' columns.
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
                state.into(),
                attention,
                self.types(),
                self.form.tiles.width,
            );
        }
        Ok(())
    }
}

/// A cube's work on its chunk. Every unit must call each of its methods.
#[derive(CubeType)]
struct Attending {
    /// The result, a tile of columns at a time.
    sums: Accumulator,
    /// The weights of the rows on each other.
    weights: SharedTile,
    /// Each row's weight on itself, which holds the skip and so is not rounded.
    own_weights: Shared<[Acc]>,
    factors: Factors,
    decays: Decays,
    #[cube(comptime)]
    attention: Attention,
}

#[cube]
impl Attending {
    fn new(#[comptime] form: Form, #[comptime] attention: Attention) -> Attending {
        Attending {
            sums: Accumulator::new(comptime!(form.sums(form.side))),
            weights: SharedTile::new(comptime!(form.tile(form.side)), 1usize),
            own_weights: Shared::<[Acc]>::new_slice(comptime!(form.side)),
            factors: Factors::new(form, comptime!(form.side)),
            decays: Decays::new(form),
            attention,
        }
    }

    fn weigh(&mut self, table: &Table, left: &Rows, right: &Rows, chunk: &Chunk) {
        let (attention, shape) = (comptime!(self.attention), comptime!(self.sums.shape));
        self.decays.load(table, chunk);
        self.factors.scores(&mut self.sums, left, right, chunk);
        let zero = Acc::from_int(0);
        #[unroll]
        for down in 0..comptime!(shape.own_rows()) {
            let row = self.sums.row(down);
            let scale = table.within(comptime!(attention.scales[0]), chunk, row);
            let mut skip = Acc::from_int(0);
            if comptime!(attention.skips) {
                skip = table.within(comptime!(Field::Skip), chunk, row);
            }
            #[unroll]
            for across in 0..comptime!(shape.own_columns()) {
                let column = self.sums.column(across);
                let both = scale * table.within(comptime!(attention.scales[1]), chunk, column);
                let weight = self.sums.get(down, across) * both;
                let decayed = if comptime!(attention.reversed) {
                    select(
                        row < column,
                        weight * self.decays.between(row, column),
                        zero,
                    )
                } else {
                    select(
                        column < row,
                        weight * self.decays.between(column, row),
                        zero,
                    )
                };
                self.weights.set(row, column, Stored::cast_from(decayed));
                if row == column {
                    self.own_weights[row] = weight + skip;
                }
            }
        }
    }

    /// Sets the sums to the state's term, from `column` on.
    fn read_state(
        &mut self,
        table: &Table,
        left: &Rows,
        states: &TileSource,
        chunk: &Chunk,
        column: usize,
        #[comptime] transposes: bool,
    ) {
        let (attention, shape) = (comptime!(self.attention), comptime!(self.sums.shape));
        self.sums.clear();
        for depth in range_stepped(0usize, left.source.columns(), comptime!(shape.rows)) {
            self.factors.slot.acquire();
            left.load(&self.factors.left, &self.factors.slot, chunk, depth);
            let key = if comptime!(transposes) { column } else { depth };
            let value = if comptime!(transposes) { depth } else { column };
            let block = Block::new(chunk.index, key, value, states.rows());
            states.load(&self.factors.right, &self.factors.slot, &block);
            self.factors.slot.wait();
            self.sums.add_product(
                &self.factors.left,
                &self.factors.right.transposed_if(transposes),
            );
            self.sums.wait_for_factors();
        }
        self.sums.wait(0usize);
        #[unroll]
        for down in 0..comptime!(shape.own_rows()) {
            let row = self.sums.row(down);
            let scale = table.within(comptime!(attention.scales[0]), chunk, row)
                * self.decays.with_state(row, comptime!(attention.reversed));
            #[unroll]
            for across in 0..comptime!(shape.own_columns()) {
                let scaled = self.sums.get(down, across) * scale;
                self.sums.set(down, across, scaled);
            }
        }
    }

    /// Adds the terms of the chunk's own rows, from `column` on.
    fn add_values(&mut self, values: &Rows, chunk: &Chunk, column: usize) {
        let shape = comptime!(self.sums.shape);
        self.factors.slot.acquire();
        values.load(&self.factors.right, &self.factors.slot, chunk, column);
        self.factors.slot.wait();
        if comptime!(!self.attention.corrects) {
            #[unroll]
            for down in 0..comptime!(shape.own_rows()) {
                let row = self.sums.row(down);
                let weight = self.own_weights[row];
                #[unroll]
                for across in 0..comptime!(shape.own_columns()) {
                    let value =
                        Acc::cast_from(self.factors.right.get(row, self.sums.column(across)));
                    let sum = self.sums.get(down, across) + weight * value;
                    self.sums.set(down, across, sum);
                }
            }
        }
        self.sums.add_product(&self.weights, &self.factors.right);
        self.sums.wait(0usize);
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
    #[comptime] attention: Attention,
    #[define(E, A)] _types: [ElemType; 2],
    #[define(W)] _width: usize,
) {
    let mut attending = Attending::new(comptime!(chunks.form), attention);
    let mut staging = out.staging();
    let chunk = chunks.own();
    if chunk.first < chunk.end {
        attending.weigh(table, left, right, &chunk);
        for column in range_stepped(0usize, values.source.columns(), comptime!(chunks.form.side)) {
            attending.read_state(table, left, states, &chunk, column, false);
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
    /// Adds this unit's products of `sums` and the input, from `first_column` on, to each row's `dots`.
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

/// Sets the chunk's partial gradients from `first_column` on to `sums`, or `subtracts` those.
#[cube]
fn record_partials(
    table: &mut Table,
    sums: &Accumulator,
    chunk: &Chunk,
    first_column: usize,
    heads: usize,
    dim: usize,
    #[comptime] subtracts: bool,
) {
    #[unroll]
    for down in 0..comptime!(sums.shape.own_rows()) {
        let row = chunk.first + sums.row(down);
        let line = table.partials + (row * heads + chunk.head) * dim;
        #[unroll]
        for across in 0..comptime!(sums.shape.own_columns()) {
            let column = first_column + sums.column(across);
            if (row < chunk.end) & (column < dim) {
                if comptime!(subtracts) {
                    table.numbers[line + column] -= sums.get(down, across);
                } else {
                    table.numbers[line + column] = sums.get(down, across);
                }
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
    state: &ComptimeOption<StateTerm>,
    #[comptime] attention: Attention,
    #[define(E, A)] _types: [ElemType; 2],
    #[define(W)] _width: usize,
) {
    let form = comptime!(chunks.form);
    let (shape, dim) = (comptime!(form.sums(form.side)), values.source.columns());
    let mut attending = Attending::new(form, attention);
    let mut across = RowReduce::new(shape);
    let mut dots = Array::<Acc>::new(comptime!(shape.own_rows()));
    #[unroll]
    for down in 0..comptime!(shape.own_rows()) {
        dots[down] = Acc::from_int(0);
    }
    let chunk = chunks.own();
    if chunk.first < chunk.end {
        attending.weigh(&*table, left, right, &chunk);
        for column in range_stepped(0usize, dim, comptime!(form.side)) {
            #[comptime]
            match state {
                ComptimeOption::Some(state) => {
                    attending.read_state(&*table, left, &state.states, &chunk, column, true);
                    state.add_dots(&mut dots, &attending.sums, &chunk, column);
                }
                ComptimeOption::None => attending.sums.clear(),
            }
            attending.add_values(values, &chunk, column);
            record_partials(
                table,
                &attending.sums,
                &chunk,
                column,
                chunks.heads,
                dim,
                comptime!(attention.corrects),
            );
        }

        #[comptime]
        if let ComptimeOption::Some(_) = state {
            let field = comptime!(match attention.reversed {
                true => Field::OfDecayAfter,
                false => Field::OfDecayUpTo,
            });
            // A shuffle takes in only the units that reach it together.
            sync_cube();
            across.reduce::<Sum>(&mut dots);
            #[unroll]
            for down in 0..comptime!(shape.own_rows()) {
                let row = chunk.first + attending.sums.row(down);
                if (row < chunk.end) & (attending.sums.column(0usize) == 0) {
                    let mut dot = dots[down];
                    if comptime!(attention.corrects) {
                        dot = table.get(field, chunk.head, row) - dot;
                    }
                    table.set(field, chunk.head, row, dot);
                }
            }
        }
    }
}
