//! A cube's work on one chunk of an [`Attention`].

use cubecl::prelude::*;

use super::chunks::{Chunk, Form};
use super::decays::Decays;
use super::factors::{Factors, Rows};
use super::table::{Field, Table};
use crate::primitives::tile::{Accumulator, Block, RegisterTile, TileSource};
use crate::primitives::types::Acc;

/// Which sum a launch of [`attend`](super::attend) takes.
#[derive(Clone, Copy)]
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

    pub fn arg(self) -> TermsLaunch {
        let [row_scale, column_scale] = self.scales.map(Field::number);
        TermsLaunch::new(
            row_scale,
            column_scale,
            self.reversed.into(),
            self.skips.into(),
            self.corrects.into(),
        )
    }
}

/// An [`Attention`] in a kernel. It is read at run time, so that a pass compiles few kernels.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Terms {
    row_scale: usize,
    column_scale: usize,
    /// Flags. In SPIR-V, CubeCL would lose the sign of a signed argument.
    reversed: u32,
    skips: u32,
    corrects: u32,
}

#[cube]
impl Terms {
    pub fn is_reversed(&self) -> bool {
        self.reversed != 0
    }

    pub fn is_correction(&self) -> bool {
        self.corrects != 0
    }

    /// What multiplies all the terms of a row.
    fn scale(&self, table: &Table, chunk: &Chunk, row: usize) -> Acc {
        let scale = table.numbered_within(self.row_scale, chunk, row);
        select(self.is_correction(), -scale, scale)
    }
}

/// Every unit must call each of its methods.
#[derive(CubeType)]
pub(super) struct Attending {
    /// The result, a tile of columns at a time.
    pub sums: Accumulator,
    weights: RegisterTile,
    factors: Factors,
    decays: Decays,
}

#[cube]
impl Attending {
    pub fn new(#[comptime] form: Form) -> Attending {
        Attending {
            sums: Accumulator::new(comptime!(form.sums(form.side))),
            weights: RegisterTile::new(comptime!(form.sums(form.side))),
            factors: Factors::new(form, comptime!(form.side)),
            decays: Decays::new(form),
        }
    }

    /// Finds the weights of the chunk's rows on each other.
    pub fn weigh(
        &mut self,
        table: &Table,
        terms: &Terms,
        left: &Rows,
        right: &Rows,
        chunk: &Chunk,
    ) {
        let shape = comptime!(self.sums.shape);
        let direction = select(terms.is_reversed(), -1i32, 1i32);
        let least_lag = select(terms.is_correction(), 1i32, 0i32);
        self.decays.load(table, chunk);
        let mut column_scales = Array::<Acc>::new(comptime!(shape.own_columns()));
        #[unroll]
        for across in 0..comptime!(shape.own_columns()) {
            column_scales[across] =
                table.numbered_within(terms.column_scale, chunk, self.sums.column(across));
        }
        self.factors.scores(&mut self.sums, left, right, chunk);
        #[unroll]
        for down in 0..comptime!(shape.own_rows()) {
            let row = self.sums.row(down);
            let scale = terms.scale(table, chunk, row);
            let mut skip = Acc::from_int(0);
            if terms.skips != 0 {
                skip = table.within(comptime!(Field::Skip), chunk, row);
            }
            #[unroll]
            for across in 0..comptime!(shape.own_columns()) {
                let column = self.sums.column(across);
                let lag = (row as i32 - column as i32) * direction;
                let decay = self.decays.directed(column, row, Acc::cast_from(direction));
                let weight = self.sums.get(down, across) * scale * column_scales[across] * decay;
                let with_skip = select(lag == 0, weight + skip, weight);
                self.sums.set(
                    down,
                    across,
                    select(lag >= least_lag, with_skip, Acc::from_int(0)),
                );
            }
        }
        self.weights.assign(&self.sums);
    }

    /// Sets the sums to the state's term, from `column` on.
    pub fn read_state(
        &mut self,
        table: &Table,
        terms: &Terms,
        left: &Rows,
        states: &TileSource,
        chunk: &Chunk,
        column: usize,
        #[comptime] transposes: bool,
    ) {
        let shape = comptime!(self.sums.shape);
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
            let decay = select(
                terms.is_reversed(),
                self.decays.with_state(row, true),
                self.decays.with_state(row, false),
            );
            let scale = terms.scale(table, chunk, row) * decay;
            #[unroll]
            for across in 0..comptime!(shape.own_columns()) {
                let scaled = self.sums.get(down, across) * scale;
                self.sums.set(down, across, scaled);
            }
        }
    }

    /// Adds the terms of the chunk's own rows, from `column` on.
    pub fn add_values(&mut self, values: &Rows, chunk: &Chunk, column: usize) {
        self.factors.slot.acquire();
        values.load(&self.factors.right, &self.factors.slot, chunk, column);
        self.factors.slot.wait();
        self.sums
            .add_register_product(&mut self.weights, &self.factors.right);
        self.sums.wait(0usize);
    }
}
