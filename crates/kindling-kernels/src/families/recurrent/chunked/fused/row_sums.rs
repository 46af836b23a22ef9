//! The sums from which the gradients of a chunk's decays and gains follow.
//!
//! The term of rows `j` and `i` meets the decay of each row `t` with `j < t <= i`. So from `t` on,
//! the sums along the rows of those terms count, less the sums down their columns. Both are taken
//! from the same terms in f32, which leaves their difference far finer than a half.

use cubecl::prelude::*;

use super::super::chunks::Chunk;
use super::super::gate_grads::GateTargets;
use super::super::table::{Field, Table};
use super::scales::{Scale, Scales};
use super::{OWN_COLUMNS, OWN_ROWS, SIDE, WARP, WARPS};
use crate::families::recurrent::registers::zeros;
use crate::primitives::operator::Sum;
use crate::primitives::tile::{Accumulator, RowReduce};
use crate::primitives::types::Acc;

/// The lanes that share a row.
const LANES: usize = SIDE / OWN_COLUMNS;

/// A unit's shares of the sums for its rows. Those that belong to a gain leave that gain out.
#[derive(CubeType)]
pub(super) struct RowSums {
    /// What the row reads or recalls, which meets each decay up to its own.
    pub read: Array<Acc>,
    /// What it leaves in the state after the chunk, which meets each decay after its own.
    pub left: Array<Acc>,
    /// What it gives to its own result, and to that through SSD's `skip`.
    pub own: Array<Acc>,
    pub skipped: Array<Acc>,
    /// What passes through the whole chunk, which belongs to no one row.
    pub passed: Array<Acc>,
    /// For each warp, what each row gives to that warp's later rows.
    given: Shared<[Acc]>,
    /// What each row adds to the gradients of the decays up to its own, and then of those after.
    terms: Shared<[Acc]>,
}

#[cube]
impl RowSums {
    pub fn new() -> RowSums {
        RowSums {
            read: zeros(OWN_ROWS),
            left: zeros(OWN_ROWS),
            own: zeros(OWN_ROWS),
            skipped: zeros(OWN_ROWS),
            passed: zeros(OWN_ROWS),
            given: Shared::<[Acc]>::new_slice(comptime!(WARPS * SIDE)),
            terms: Shared::<[Acc]>::new_slice(comptime!(2 * SIDE)),
        }
    }

    /// Records this unit's shares of the sums down the `columns` that it owns of `sums`.
    pub fn give(&mut self, sums: &Accumulator, columns: &Array<Acc>) {
        let (warp, lane) = (UNIT_POS as usize / WARP, UNIT_POS as usize % WARP);
        #[unroll]
        for across in 0..OWN_COLUMNS {
            let mut sum = columns[across];
            #[unroll]
            for round in comptime!(LANES.ilog2())..comptime!(WARP.ilog2()) {
                sum += plane_shuffle_xor(sum, comptime!(1u32 << round));
            }
            if lane < LANES {
                self.given[warp * SIDE + sums.column(across)] = sum;
            }
        }
    }

    /// Writes the gradients of the chunk's gates. A barrier must lie between [`Self::give`] and
    /// this, which every unit must call. They own the rows as they do those of `sums`.
    pub fn finish(
        &mut self,
        table: &mut Table,
        gates: &mut GateTargets,
        scales: &Scales,
        sums: &Accumulator,
        chunk: &Chunk,
        heads: usize,
    ) {
        let mut across = RowReduce::new(comptime!(sums.shape));
        across.reduce::<Sum>(&mut self.read);
        across.reduce::<Sum>(&mut self.left);
        across.reduce::<Sum>(&mut self.own);
        across.reduce::<Sum>(&mut self.skipped);
        across.reduce::<Sum>(&mut self.passed);
        // Two of the lanes that share a pair of rows take one each.
        let is_first = UNIT_POS as usize % LANES == 0;
        let takes = UNIT_POS as usize % LANES < OWN_ROWS;
        let row = select(is_first, sums.row(0usize), sums.row(1usize));
        let mut given = Acc::from_int(0);
        #[unroll]
        for warp in 0..WARPS {
            given += self.given[warp * SIDE + row];
        }
        let (gain, left) = (
            scales.get(comptime!(Scale::Gain), row),
            pick(&self.left, is_first),
        );
        let passed = pick(&self.passed, is_first) * scales.get(comptime!(Scale::Total), 0usize);
        if takes {
            self.terms[row] = pick(&self.read, is_first) - gain * given + passed;
            self.terms[SIDE + row] = gain * left + passed;
        }
        sync_cube();

        // Those two lanes and the other two each take half of the terms.
        let mut of_log = Acc::from_int(0);
        let first = UNIT_POS as usize % LANES / OWN_ROWS * comptime!(SIDE / 2);
        let summed = select(
            UNIT_POS as usize % OWN_ROWS == 0,
            sums.row(0usize),
            sums.row(1usize),
        );
        for other in 0..comptime!(SIDE / 2) {
            of_log += self.terms[first + other + select(first + other < summed, SIDE, 0usize)];
        }
        of_log += plane_shuffle_xor(of_log, comptime!(OWN_ROWS as u32));
        if takes & (chunk.first + row < chunk.end) {
            let of_gain = left + given + pick(&self.own, is_first);
            gates.write(table, heads, chunk.head, chunk.first + row, of_log, of_gain);
            let of_skip = pick(&self.skipped, is_first);
            table.set(
                comptime!(Field::OfSkip),
                chunk.head,
                chunk.first + row,
                of_skip,
            );
        }
    }
}

#[cube]
fn pick(sums: &Array<Acc>, is_first: bool) -> Acc {
    select(is_first, sums[0], sums[1])
}
