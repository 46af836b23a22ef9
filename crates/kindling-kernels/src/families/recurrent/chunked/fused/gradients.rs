//! The gradients of the queries, the keys and the gates, for all chunks at once.
//!
//! Each has terms from pairs of the chunk's rows, and terms from the states at its two ends. The
//! heads of a tile add theirs up in registers.

use cubecl::prelude::*;

use super::super::chunks::Chunk;
use super::super::factors::Rows;
use super::super::gate_grads::GateTargets;
use super::super::pass::Pass;
use super::super::table::Table;
use super::head_tiles::{HeadTiles, heads_per_tile};
use super::key_side::KeySide;
use super::row_sums::RowSums;
use super::scales::{Fetched, Scale, Scales};
use super::weights::weight;
use super::{OWN_COLUMNS, OWN_ROWS, SIDE, Shape, row_dots};
use crate::families::recurrent::policy::chunked::HEADS_PER_TILE;
use crate::families::recurrent::registers::zeros;
use crate::launch::{KernelError, TensorHandle, scratch};
use crate::primitives::tile::{
    Accumulator, Block, Matrices, Outlet, OutletStaging, RegisterTile, Ring, SharedTile, Slot,
    TileSource,
};
use crate::primitives::types::{Acc, Stored, Width, Written};

impl Pass<'_> {
    /// Gives the gradients of the queries and the keys, and those of the gates. `rows` are the
    /// residuals and the gradients of the results and of the values.
    pub(super) fn find_gradients(
        &self,
        rows: [&TensorHandle; 3],
        trails: [&TensorHandle; 2],
    ) -> Result<([TensorHandle; 2], [TensorHandle; 2]), KernelError> {
        let (scan, sizes, shape) = (self.scan, self.sizes, self.shape());
        let (size, [stored, sums]) = (heads_per_tile(&sizes, HEADS_PER_TILE), self.types());
        let dims = [sizes.rows, sizes.heads / size, sizes.key_dim];
        let of_head_tiles = [(); 2].map(|()| scratch(self.launcher, &dims, stored));
        let gates = self.gate_outputs();
        let others = [&rows[..], &trails[..], &of_head_tiles.each_ref()[..]].concat();
        let (head_tiles, grid) = self.head_tiles(size, &others)?;

        let [residuals, grad, of_values] = rows.map(|tensor| self.rows_of(tensor));
        let [states, of_states] = trails.map(|it| self.reader(Matrices::of(it), shape.keys).arg());
        let [of_queries, of_keys] = of_head_tiles
            .each_ref()
            .map(|it| Outlet::arg(Matrices::by_heads(it)));
        // SAFETY: sources and outlets keep to their matrices, and the table and the gates are used
        // only for a chunk's rows.
        unsafe {
            find_gradients::launch_unchecked::<Stored, Acc, Written, Width>(
                self.launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.table(),
                head_tiles,
                self.strips_of(scan.q, shape.keys),
                self.strips_of(scan.k, shape.keys),
                SourcesLaunch::new(residuals, grad, of_values, states, of_states),
                of_queries,
                of_keys,
                gates.arg(),
                shape,
                [stored, sums, gates.dtype()],
                self.form.tiles.width,
            );
        }
        let [of_q, of_k] = of_head_tiles;
        let of_lines = match dims[1] == sizes.groups {
            true => [of_q, of_k],
            false => [
                self.key_grads(scan.q, &of_q)?,
                self.key_grads(scan.k, &of_k)?,
            ],
        };
        Ok((of_lines, self.finish_gates(gates)?))
    }
}

/// What each head has of its own.
#[derive(CubeType, CubeLaunch)]
struct Sources {
    residuals: Rows,
    grad: Rows,
    of_values: Rows,
    states: TileSource,
    of_states: TileSource,
}

/// Every unit must call each of its methods.
#[derive(CubeType)]
struct Work {
    queries: KeySide,
    keys: KeySide,
    /// These five hold 64 of the values' columns at a time.
    residuals: SharedTile,
    grad: SharedTile,
    of_values: SharedTile,
    states: SharedTile,
    of_states: SharedTile,
    /// The gradients of the scores by which later rows read the earlier ones, and recall them.
    of_reads: SharedTile,
    of_recalls: SharedTile,
    scales: Scales,
    slot: Slot,
    #[cube(comptime)]
    shape: Shape,
}

#[cube]
impl Work {
    fn load_rows(&self, sources: &Sources, chunk: &Chunk, column: usize) {
        self.slot.acquire();
        sources
            .residuals
            .load(&self.residuals, &self.slot, chunk, column);
        sources.grad.load(&self.grad, &self.slot, chunk, column);
        if comptime!(self.shape.corrects) {
            sources
                .of_values
                .load(&self.of_values, &self.slot, chunk, column);
        }
    }

    fn load_states(&self, sources: &Sources, chunk: &Chunk, column: usize) {
        let block = Block::new(chunk.index, column, 0usize, sources.states.rows());
        sources.states.load(&self.states, &self.slot, &block);
        sources.of_states.load(&self.of_states, &self.slot, &block);
    }

    /// Adds the terms of the pairs of rows. It sets the scales, and leaves the first columns loaded.
    fn add_pairs(&mut self, table: &Table, sources: &Sources, chunk: &Chunk, sums: &mut RowSums) {
        let (corrects, square) = (
            comptime!(self.shape.corrects),
            comptime!(self.shape.form.sums(SIDE)),
        );
        let fetched = Fetched::new(table, chunk, false);
        // The gradients of the weights, and of the products of the keys with each other.
        let mut of_weights = Accumulator::new(square);
        let mut of_products = Accumulator::new(square);
        of_weights.clear();
        of_products.clear();
        let blocks = sources.states.rows().div_ceil(SIDE);
        for turn in 0..blocks {
            self.load_rows(sources, chunk, (blocks - 1 - turn) * SIDE);
            self.slot.wait();
            of_weights.add_product(&self.grad, &self.residuals.transposed());
            if comptime!(corrects) {
                of_products.add_product(&self.of_values, &self.residuals.transposed());
                of_products.wait(0usize);
            }
            of_weights.wait(0usize);
        }
        self.load_states(sources, chunk, 0usize);
        self.scales.publish(&fetched);
        sync_cube();

        let mut columns = zeros(OWN_COLUMNS);
        self.of_scores(&mut of_weights, sums, &mut columns, false)
            .write_to(&self.of_reads);
        if comptime!(corrects) {
            self.of_scores(&mut of_products, sums, &mut columns, true)
                .write_to(&self.of_recalls);
        }
        sums.give(&of_weights, &columns);
        self.slot.wait();
        self.queries
            .grad
            .add_product(&self.of_reads, &self.keys.lines);
        self.keys
            .grad
            .add_product(&self.of_reads.transposed(), &self.queries.lines);
        if comptime!(corrects) {
            self.keys
                .grad
                .add_product(&self.of_recalls, &self.keys.lines);
            self.keys
                .grad
                .add_product(&self.of_recalls.transposed(), &self.keys.lines);
        }
        self.keys.grad.wait(0usize);
        self.queries.grad.wait(0usize);
    }

    /// The gradient of the scores by which the later rows read the earlier ones, or by which each
    /// `recalls` them. It also adds up their terms, which are the scores times that.
    fn of_scores(
        &self,
        incoming: &mut Accumulator,
        sums: &mut RowSums,
        columns: &mut Array<Acc>,
        #[comptime] recalls: bool,
    ) -> RegisterTile {
        let (square, zero) = (comptime!(incoming.shape), Acc::from_int(0));
        let reader = comptime!(if recalls { Scale::Key } else { Scale::Query });
        let mut scores = Accumulator::new(square);
        scores.clear();
        if comptime!(recalls) {
            scores.assign_product(&self.keys.lines, &self.keys.lines.transposed());
        } else {
            scores.assign_product(&self.queries.lines, &self.keys.lines.transposed());
        }
        scores.wait(0usize);
        #[unroll]
        for across in 0..OWN_COLUMNS {
            let column = scores.column(across);
            let gain = self.scales.get(comptime!(Scale::Gain), column);
            #[unroll]
            for down in 0..OWN_ROWS {
                let (row, flow) = (scores.row(down), incoming.get(down, across));
                let mut ungained = flow * weight(&self.scales, reader, row, column);
                if comptime!(recalls) {
                    ungained = select(column < row, -ungained, zero);
                } else {
                    ungained = select(column <= row, ungained, zero);
                }
                let term = ungained * scores.get(down, across);
                if comptime!(!recalls) {
                    sums.own[down] += select(column == row, term, zero);
                    sums.skipped[down] += select(column == row, flow, zero);
                }
                let between = select(column < row, term, zero);
                columns[across] += between;
                sums.read[down] += between * gain;
                incoming.set(down, across, ungained * gain);
            }
        }
        let mut rounded = RegisterTile::new(square);
        rounded.assign(&*incoming);
        rounded
    }

    fn add_states(&mut self, sources: &Sources, chunk: &Chunk, sums: &mut RowSums) {
        let (read, recall) = (comptime!(Scale::Read), comptime!(Scale::Recall));
        for column in range_stepped(0usize, sources.states.rows(), SIDE) {
            if column > 0 {
                self.load_rows(sources, chunk, column);
                self.load_states(sources, chunk, column);
                self.slot.wait();
            }
            self.queries.add_state_term(
                &self.grad,
                &self.states,
                &self.scales,
                &mut sums.read,
                read,
                read,
            );
            if comptime!(self.shape.corrects) {
                self.keys.add_state_term(
                    &self.of_values,
                    &self.states,
                    &self.scales,
                    &mut sums.read,
                    recall,
                    recall,
                );
            }
            self.keys.add_state_term(
                &self.residuals,
                &self.of_states,
                &self.scales,
                &mut sums.left,
                comptime!(Scale::Write),
                comptime!(Scale::Leave),
            );

            let mut states = RegisterTile::new(comptime!(self.keys.grad.shape));
            let mut of_states = RegisterTile::new(comptime!(self.keys.grad.shape));
            states.load(&self.states);
            of_states.load(&self.of_states);
            let passed = row_dots(&states, &of_states);
            #[unroll]
            for down in 0..OWN_ROWS {
                sums.passed[down] += passed[down];
            }
        }
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn find_gradients<E: Float, A: Float, G: Float, W: Size>(
    table: &mut Table,
    head_tiles: &HeadTiles,
    queries: &Rows,
    keys: &Rows,
    sources: &Sources,
    of_queries: &mut Outlet,
    of_keys: &mut Outlet,
    gates: &mut GateTargets,
    #[comptime] shape: Shape,
    #[define(E, A, G)] _types: [ElemType; 3],
    #[define(W)] _width: usize,
) {
    let mut work = Work {
        queries: KeySide::new(queries.source.stages(1usize), shape),
        keys: KeySide::new(keys.source.stages(1usize), shape),
        residuals: sources.residuals.source.stages(1usize),
        grad: sources.grad.source.stages(1usize),
        of_values: sources
            .of_values
            .source
            .stages(comptime!(usize::from(shape.corrects))),
        states: sources.states.stages(1usize),
        of_states: sources.of_states.stages(1usize),
        of_reads: SharedTile::new(comptime!(shape.form.tile(SIDE)), 1usize),
        of_recalls: SharedTile::new(
            comptime!(shape.form.tile(SIDE)),
            comptime!(usize::from(shape.corrects)),
        ),
        scales: Scales::new(1usize),
        slot: Ring::new(comptime!(shape.form.tiles), 1usize).slot(0u32),
        shape,
    };
    let mut staging = OutletStaging::new(comptime!(shape.form.tiles));
    let head_tile = head_tiles.chunks.own();
    if head_tile.first < head_tile.end {
        let leader = head_tiles.member(&head_tile, 0usize);
        queries.load(&work.queries.lines, &work.slot, &leader, 0usize);
        keys.load(&work.keys.lines, &work.slot, &leader, 0usize);
        for member in 0..head_tiles.size(shape) {
            let chunk = head_tiles.member(&head_tile, member);
            let mut sums = RowSums::new();
            work.add_pairs(&*table, sources, &chunk, &mut sums);
            work.add_states(sources, &chunk, &mut sums);
            sums.finish(
                table,
                gates,
                &work.scales,
                &work.keys.grad,
                &chunk,
                head_tiles.heads(),
            );
        }
        if comptime!(shape.normalizes) {
            work.queries.pass_through_norm();
            work.keys.pass_through_norm();
        }
        let block = Block::new(head_tile.head, head_tile.first, 0usize, head_tile.end);
        of_queries.store(&mut staging, &work.queries.rounded(), &block, false);
        of_keys.store(&mut staging, &work.keys.rounded(), &block, false);
    }
}
