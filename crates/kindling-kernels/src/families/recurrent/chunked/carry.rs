//! The one serial step: carrying a state along a segment's chunks, or its gradient back.
//!
//! The columns of a state do not affect each other, so a cube takes a *strip* of them, and holds it
//! in registers. The fewer segments there are, the narrower the strips.

use cubecl::prelude::*;

use super::chunks::Chunks;
use super::ends::Ends;
use super::factors::Rows;
use super::pass::Pass;
use super::strip::{Carry, Exchange, Strip};
use super::table::{Field, Table};
use super::trail::Trail;
use crate::families::recurrent::policy::chunked::{CARRY_CUBES, NARROWEST_STRIP, SOFTWARE_LEG};
use crate::launch::{KernelError, Optional, OptionalExpand, TensorHandle, scratch};
use crate::primitives::tile::{Access, Block, Matrices, TileTarget, TileWriter, Write};
use crate::primitives::types::{Acc, Stored, Width};

impl Pass<'_> {
    /// Gives the trail and the final states. Given the results' gradient it goes against time, and
    /// gives the gradient of the initial states instead.
    pub fn carry(&self, grad: Option<&TensorHandle>) -> Result<(Trail, TensorHandle), KernelError> {
        let (form, scan, sizes) = (self.form, self.scan, self.sizes);
        let (corrects, reversed) = (scan.rule.corrects(), grad.is_some());
        let cubes =
            |columns: usize| sizes.segments * sizes.heads * sizes.value_dim.div_ceil(columns);
        let wanted = CARRY_CUBES * self.launcher.multiprocessors();
        let narrowest = NARROWEST_STRIP.max(form.tiles.column_granule());
        let mut columns = form.side;
        while columns > narrowest && cubes(columns) < wanted {
            columns /= 2;
        }

        let trail = Trail::new(self.launcher, sizes, form, corrects || reversed);
        let leaving = scratch(self.launcher, &sizes.state_shape(), self.types()[1]);
        let (entering, rows) = match grad {
            Some(grad) => (&self.of_finals, grad),
            None => (&self.initial, scan.v),
        };
        let matrix = Matrices::of(&trail.matrix);
        let writer = TileWriter::new(matrix, form.sums(columns), Access::Ragged, Write::Assign);
        let blocks = sizes.key_dim.div_ceil(form.side);
        let turns = sizes.longest.div_ceil(form.side).max(1);
        let in_legs = self.launcher.is_software();
        let leg = if in_legs { SOFTWARE_LEG } else { turns };
        let carry = Carry {
            form,
            columns,
            blocks,
            corrects,
            reversed,
            in_legs,
        };
        for first_turn in (0..turns).step_by(leg) {
            let grid = self.grid(
                cubes(columns),
                form.tiles.units,
                &[&trail.matrix, &leaving, rows],
            )?;
            // SAFETY: sources and targets keep to their matrices, and the ends to the states'
            // sizes. The table is used only for a chunk's rows.
            unsafe {
                carry_states::launch_unchecked::<Stored, Acc, Width>(
                    self.launcher.client(),
                    grid.count,
                    grid.dim,
                    grid.address,
                    self.table(),
                    self.chunks(),
                    self.ends(entering, &leaving),
                    writer.arg(),
                    trail.first_residual,
                    self.rows_of(scan.k),
                    reversed.then(|| self.rows_of(scan.q)),
                    self.strips_of(rows, columns),
                    first_turn,
                    first_turn + leg,
                    carry,
                    self.types(),
                    form.tiles.width,
                );
            }
        }
        Ok((trail, leaving))
    }
}

/// `rows` are the values. Against time they are the results' gradient, and there are `queries`.
#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn carry_states<E: Float, A: Float, W: Size>(
    table: &Table,
    chunks: &Chunks,
    ends: &mut Ends,
    trail: &mut TileTarget<Stored>,
    first_residual: usize,
    keys: &Rows,
    queries: &Optional<Rows>,
    rows: &Rows,
    first_turn: usize,
    end_turn: usize,
    #[comptime] carry: Carry,
    #[define(E, A)] _types: [ElemType; 2],
    #[define(W)] _width: usize,
) {
    let (side, columns) = (comptime!(carry.form.side), comptime!(carry.columns));
    let strips = ends.value_dim.div_ceil(columns);
    let (state, first_column) = (CUBE_POS / strips, CUBE_POS % strips * columns);
    let (segment, head) = (state / chunks.heads, state % chunks.heads);
    let mut strip = Strip::new(first_column, carry);
    let mut staging = trail.staging();
    let (start, end) = chunks.rows_of(segment);
    let count = (end - start).div_ceil(side);
    // An empty segment still hands its state on.
    if (segment < chunks.segment_count) & (first_turn < count.max(1)) {
        let mut resumes = false;
        if comptime!(carry.in_legs) {
            resumes = first_turn > 0;
        }
        if resumes {
            strip.exchange(ends, state, comptime!(Exchange::Resume));
        } else {
            strip.exchange(ends, state, comptime!(Exchange::Enter));
        }
        for turn in first_turn..end_turn.min(count) {
            let number = if comptime!(carry.reversed) {
                count - 1 - turn
            } else {
                turn
            };
            let chunk = chunks.of_segment(segment, head, start, end, number);
            strip.decays.load(table, &chunk);
            strip.leave(
                trail,
                &mut staging,
                chunk.index * ends.key_dim,
                ends.key_dim,
            );
            if comptime!(carry.corrects) {
                strip.recall(keys, &chunk);
                strip.correct(table, rows, &chunk, chunks.heads);
                let first = first_residual + head * table.rows;
                let block =
                    Block::new(0usize, first + chunk.first, first_column, first + chunk.end);
                trail.store(&mut staging, &strip.sums, &block);
            } else {
                strip.fetch(rows, &chunk);
            }
            strip.decay();
            if comptime!(carry.corrects || !carry.reversed) {
                strip.absorb(
                    table,
                    keys,
                    &chunk,
                    comptime!(Field::GainedKey),
                    comptime!(carry.reversed),
                );
            }
            #[comptime]
            if let Optional::Some(queries) = queries {
                if comptime!(carry.corrects) {
                    strip.fetch(rows, &chunk);
                }
                strip.absorb(table, queries, &chunk, comptime!(Field::Query), false);
            }
        }
        // Masked loads read the trail's first element, so it is written even if no chunk starts there.
        if (segment == 0) & (count == 0) {
            strip.leave(trail, &mut staging, head * ends.key_dim, ends.key_dim);
        }
        strip.exchange(ends, state, comptime!(Exchange::Leave));
    }
}
