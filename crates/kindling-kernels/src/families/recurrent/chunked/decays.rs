//! How much decays between two rows of a chunk.
//!
//! A decay is 2 to the power of a difference of two running sums, never a ratio, so none overflows.
//! Each sum is kept as a whole number and a fraction. The whole numbers are exact, so one strong
//! decay does not round away the weak ones after it.

use std::f64::consts::LOG2_E;

use cubecl::prelude::*;

use super::chunks::{Chunk, Chunks, Form};
use super::pass::Pass;
use super::table::{Field, Table};
use crate::launch::KernelError;
use crate::primitives::math::constant;
use crate::primitives::tile::exp2;
use crate::primitives::types::Acc;

impl Pass<'_> {
    pub fn sum_decays(&self) -> Result<(), KernelError> {
        let (client, grid, [_, sums]) = (self.launcher.client(), self.row_grid()?, self.types());
        // SAFETY: a unit past the last head does nothing, and the others keep to their chunks.
        unsafe {
            sum_decays::launch_unchecked::<Acc>(
                client,
                grid.count,
                grid.dim,
                grid.address,
                self.table(),
                self.chunks(),
                sums,
            );
        }
        Ok(())
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn sum_decays<A: Float>(table: &mut Table, chunks: &Chunks, #[define(A)] _sums: ElemType) {
    let (head, row) = (ABSOLUTE_POS / table.rows, ABSOLUTE_POS % table.rows);
    if head < chunks.heads {
        let mut whole = Acc::from_int(0);
        let mut fraction = Acc::from_int(0);
        for earlier in chunks.first_row(row)..row + 1 {
            let log = table.get(comptime!(Field::LogDecay), head, earlier);
            fraction += log * constant::<Acc>(LOG2_E);
            let carried = fraction.round();
            whole += carried;
            fraction -= carried;
        }
        table.set(comptime!(Field::Whole), head, row, whole);
        table.set(comptime!(Field::Fraction), head, row, fraction);
    }
}

/// The running sums of one chunk.
#[derive(CubeType)]
pub(super) struct Decays {
    wholes: Shared<[Acc]>,
    fractions: Shared<[Acc]>,
    #[cube(comptime)]
    form: Form,
}

#[cube]
impl Decays {
    pub fn new(#[comptime] form: Form) -> Decays {
        Decays {
            wholes: Shared::<[Acc]>::new_slice(comptime!(form.side)),
            fractions: Shared::<[Acc]>::new_slice(comptime!(form.side)),
            form,
        }
    }

    /// Rows past the chunk's end do not decay. A barrier must lie between this and any use of the
    /// sums, before it or after it.
    pub fn load(&mut self, table: &Table, chunk: &Chunk) {
        let (side, units) = (comptime!(self.form.side), comptime!(self.form.tiles.units));
        for within in range_stepped(UNIT_POS as usize, side, units) {
            let row = (chunk.first + within).min(chunk.end - 1);
            self.wholes[within] = table.get(comptime!(Field::Whole), chunk.head, row);
            self.fractions[within] = table.get(comptime!(Field::Fraction), chunk.head, row);
        }
    }

    /// What is left at row `later` of what row `earlier` wrote.
    pub fn between(&self, earlier: usize, later: usize) -> Acc {
        self.directed(earlier, later, Acc::from_int(1))
    }

    /// As [`Self::between`]. A `direction` of -1 exchanges the two rows.
    pub fn directed(&self, from: usize, to: usize, direction: Acc) -> Acc {
        let whole = self.wholes[to] - self.wholes[from];
        let fraction = self.fractions[to] - self.fractions[from];
        exp2((whole + fraction) * direction, comptime!(self.form.tiles))
    }

    /// The decay between `row` and the state before the chunk, or the state `after` it.
    pub fn with_state(&self, row: usize, #[comptime] after: bool) -> Acc {
        if comptime!(after) {
            self.between(row, comptime!(self.form.side - 1).runtime())
        } else {
            exp2(
                self.wholes[row] + self.fractions[row],
                comptime!(self.form.tiles),
            )
        }
    }

    /// The decay over the whole chunk.
    pub fn total(&self) -> Acc {
        self.with_state(comptime!(self.form.side - 1).runtime(), false)
    }
}
