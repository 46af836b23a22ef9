//! What each row of a chunk gives to the later ones, which does not depend on the state.

use std::f64::consts::LOG2_E;

use cubecl::prelude::*;

use super::super::Rule;
use super::super::chunks::Chunk;
use super::super::factors::Rows;
use super::super::pass::Pass;
use super::super::table::{Field, Table};
use super::head_tiles::{HeadTiles, heads_per_tile};
use super::scales::{Scale, Scales};
use super::solve::System;
use super::{OWN_COLUMNS, OWN_ROWS, SIDE, Shape, WARP, WARPS, row_dots};
use crate::families::recurrent::policy::chunked::WEIGHING_CUBES;
use crate::launch::{KernelError, TensorHandle, scratch};
use crate::primitives::math::constant;
use crate::primitives::operator::Sum;
use crate::primitives::tile::{
    Accumulator, Block, Matrices, Outlet, OutletStaging, RegisterTile, Ring, RowReduce, SharedTile,
    leave_registers_for,
};
use crate::primitives::types::{Acc, Stored, Width};

pub(super) fn weight_columns(corrects: bool) -> usize {
    if corrects { 2 * SIDE } else { SIDE }
}

impl Pass<'_> {
    /// Sums the decays, finishes the scales of the queries and keys, and gives the weights as
    /// `[heads, rows, columns]`.
    ///
    /// Column `j` of row `i` is the weight in the result of `i` of what row `j` of its chunk writes.
    /// Under the delta rule, the feedback follows in 64 more columns, negated.
    pub(super) fn weigh(&self) -> Result<TensorHandle, KernelError> {
        let (shape, sizes) = (self.shape(), self.sizes);
        let dims = [sizes.heads, sizes.rows, weight_columns(shape.corrects)];
        let weights = scratch(self.launcher, &dims, self.scan.v.dtype);
        // Each warp sums the decays of one head of the tile.
        let (head_tiles, grid) = self.head_tiles(heads_per_tile(&sizes, WARPS), &[&weights])?;
        // SAFETY: sources and outlets keep to their matrices, and the table is used only for a
        // chunk's rows.
        unsafe {
            weigh_chunks::launch_unchecked::<Stored, Acc, Width>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.table(),
                head_tiles,
                self.strips_of(self.scan.q, shape.keys),
                self.strips_of(self.scan.k, shape.keys),
                Outlet::arg(Matrices::of(&weights)),
                shape,
                self.types(),
                self.form.tiles.width,
            );
        }
        Ok(weights)
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn weigh_chunks<E: Float, A: Float, W: Size>(
    table: &mut Table,
    head_tiles: &HeadTiles,
    queries: &Rows,
    keys: &Rows,
    weights: &mut Outlet,
    #[comptime] shape: Shape,
    #[define(E, A)] _types: [ElemType; 2],
    #[define(W)] _width: usize,
) {
    leave_registers_for::<Acc>(WEIGHING_CUBES);
    let (tiles, square) = (
        comptime!(shape.form.tiles),
        comptime!(shape.form.sums(SIDE)),
    );
    let (q, k) = (queries.source.stages(1usize), keys.source.stages(1usize));
    let slot = Ring::new(tiles, 1usize).slot(0u32);
    let scales = Scales::new(comptime!(if shape.corrects { 1 } else { WARPS }));
    let mut staging = OutletStaging::new(tiles);
    let head_tile = head_tiles.chunks.own();
    if head_tile.first < head_tile.end {
        let leader = head_tiles.member(&head_tile, 0usize);
        queries.load(&q, &slot, &leader, 0usize);
        keys.load(&k, &slot, &leader, 0usize);
        let warp = UNIT_POS as usize / WARP;
        if warp < head_tiles.size(shape) {
            sum_decays(
                table,
                &mut scales.stage(warp),
                &head_tiles.member(&head_tile, warp),
            );
        }
        slot.wait();

        let mut scores = Accumulator::new(square);
        scores.assign_product(&q, &k.transposed());
        scores.wait(0usize);
        if comptime!(shape.normalizes) {
            let mut own = scales.stage(0usize);
            normalize(table, &mut own, &scores, &leader, &q, true, shape);
            normalize(table, &mut own, &scores, &leader, &k, false, shape);
            sync_cube();
        }
        let mut sums = Accumulator::new(square);
        let mut rounded = RegisterTile::new(square);
        for member in 0..head_tiles.size(shape) {
            // The remainder bounds the indices, which lets a compiler read the scales in pairs.
            let own = scales.stage(member % WARPS);
            #[unroll]
            for down in 0..OWN_ROWS {
                #[unroll]
                for across in 0..OWN_COLUMNS {
                    let (row, column) = (scores.row(down), scores.column(across));
                    let weight = weight(&own, comptime!(Scale::Query), row, column);
                    let weighted = scores.get(down, across) * weight;
                    sums.set(
                        down,
                        across,
                        select(column <= row, weighted, Acc::from_int(0)),
                    );
                }
            }
            rounded.assign(&sums);
            let block = Block::new(leader.head + member, head_tile.first, 0usize, head_tile.end);
            weights.store(&mut staging, &rounded, &block, false);
        }

        if comptime!(shape.corrects) {
            sums.assign_product(&k, &k.transposed());
            sums.wait(0usize);
            find_feedback(&mut sums, &scales, head_tile.end - head_tile.first);
            rounded.assign(&sums);
            let block = Block::new(leader.head, head_tile.first, SIDE.runtime(), head_tile.end);
            weights.store(&mut staging, &rounded, &block, false);
        }
    }
}

/// What multiplies the score of a `row`, which has the `reader`'s scale, and an earlier one's key.
#[cube]
pub(super) fn weight(
    scales: &Scales,
    #[comptime] reader: Scale,
    row: usize,
    earlier: usize,
) -> Acc {
    scales.get(reader, row)
        * scales.get(comptime!(Scale::Key), earlier)
        * scales.decay(earlier, row)
}

/// A warp takes the running sums of a chunk's [decays](super::super::decays), and sets the scales
/// that are fields of the table.
#[cube]
fn sum_decays(table: &mut Table, scales: &mut Scales, chunk: &Chunk) {
    let lane = UNIT_POS as usize % WARP;
    let mut logs = Array::<Acc>::new(comptime!(SIDE / WARP));
    #[unroll]
    for part in 0..comptime!(SIDE / WARP) {
        let row = lane + part * WARP;
        logs[part] = table.within(comptime!(Field::LogDecay), chunk, row) * constant::<Acc>(LOG2_E);
        let query = table.within(comptime!(Field::Query), chunk, row);
        let key = table.within(comptime!(Field::Key), chunk, row);
        let gain = table.within(comptime!(Field::Gain), chunk, row);
        scales.set(comptime!(Scale::Query), row, query);
        scales.set(comptime!(Scale::Key), row, key);
        scales.set(comptime!(Scale::Gain), row, gain);
    }
    let mut wholes = Acc::from_int(0);
    let mut fractions = Acc::from_int(0);
    #[unroll]
    for part in 0..comptime!(SIDE / WARP) {
        let (row, rounded) = (lane + part * WARP, logs[part].round());
        let whole = wholes + plane_inclusive_sum(rounded);
        let fraction = fractions + plane_inclusive_sum(logs[part] - rounded);
        wholes = plane_broadcast(whole, comptime!(WARP as u32 - 1));
        fractions = plane_broadcast(fraction, comptime!(WARP as u32 - 1));
        scales.set(comptime!(Scale::Whole), row, whole);
        scales.set(comptime!(Scale::Fraction), row, fraction);
        if chunk.first + row < chunk.end {
            table.set(
                comptime!(Field::Whole),
                chunk.head,
                chunk.first + row,
                whole,
            );
            table.set(
                comptime!(Field::Fraction),
                chunk.head,
                chunk.first + row,
                fraction,
            );
        }
    }
}

/// The sum of the squares of each of this unit's rows of `lines`, plus the norm's epsilon.
#[cube]
pub(super) fn squared_lengths(lines: &RegisterTile) -> Array<Acc> {
    let mut squares = row_dots(lines, lines);
    let mut across = RowReduce::new(comptime!(lines.shape));
    across.reduce::<Sum>(&mut squares);
    #[unroll]
    for down in 0..OWN_ROWS {
        squares[down] += constant::<Acc>(comptime!(Rule::EPSILON));
    }
    squares
}

/// Divides the scale of each row of `tile`, which `are_queries` or else keys, by its length. Units
/// own the rows as they do those of `sums`.
#[cube]
fn normalize(
    table: &mut Table,
    scales: &mut Scales,
    sums: &Accumulator,
    chunk: &Chunk,
    tile: &SharedTile,
    #[comptime] are_queries: bool,
    #[comptime] shape: Shape,
) {
    let scale = comptime!(if are_queries {
        Scale::Query
    } else {
        Scale::Key
    });
    let field = comptime!(if are_queries {
        Field::Query
    } else {
        Field::Key
    });
    let mut lines = RegisterTile::new(comptime!(shape.form.sums(shape.keys)));
    lines.load(tile);
    let squares = squared_lengths(&lines);
    #[unroll]
    for down in 0..OWN_ROWS {
        let row = sums.row(down);
        if (sums.column(0usize) == 0) & (chunk.first + row < chunk.end) {
            let divided = scales.get(scale, row) * squares[down].inverse_sqrt();
            scales.set(scale, row, divided);
            table.set(field, chunk.head, chunk.first + row, divided);
        }
    }
}

/// Turns `sums` from the scores of `len` keys with each other into the negated feedback.
#[cube]
fn find_feedback(sums: &mut Accumulator, scales: &Scales, len: usize) {
    let mut system = System::new();
    #[unroll]
    for down in 0..OWN_ROWS {
        #[unroll]
        for across in 0..OWN_COLUMNS {
            let (row, column) = (sums.row(down), sums.column(across));
            let entry = sums.get(down, across) * weight(scales, comptime!(Scale::Key), row, column);
            sums.set(down, across, entry);
        }
    }
    #[unroll]
    for across in 0..OWN_COLUMNS {
        let column = sums.column(across);
        let gain = scales.get(comptime!(Scale::Gain), column);
        #[unroll]
        for down in 0..OWN_ROWS {
            system.set(sums.row(down), column, sums.get(down, across), gain);
        }
    }
    system.solve(len);
    #[unroll]
    for down in 0..OWN_ROWS {
        #[unroll]
        for across in 0..OWN_COLUMNS {
            let entry = system.get(sums.row(down), sums.column(across));
            sums.set(down, across, -entry);
        }
    }
}
