//! The one serial step: going along a segment's chunks with its state, or back with its gradient.
//!
//! A warpgroup takes 64 columns of a state. It loads each chunk while it works on the one before.

use cubecl::prelude::*;

use super::super::chunks::{Chunk, Chunks};
use super::super::ends::{Ends, EndsLaunch};
use super::super::factors::Rows;
use super::super::pass::Pass;
use super::super::table::Table;
use super::scales::{Fetched, Scales};
use super::spans::{Route, Spans};
use super::sweeper::{Stage, Sweeper};
use super::{SIDE, Shape};
use crate::families::recurrent::policy::chunked::{LONG_SHARE, SWEEP_STAGES as STAGES};
use crate::families::recurrent::workspace::Placed;
use crate::launch::{KernelError, Optional, OptionalExpand, TensorHandle, buffer, scratch};
use crate::primitives::tile::{
    Access, Block, Matrices, Outlet, OutletStaging, Ring, Slot, TileReader, TileSource, Tiles,
};
use crate::primitives::types::{Acc, Stored, Width};

/// What a sweep is for, and the rows that it gives.
#[derive(Clone, Copy)]
pub(super) enum Errand<'a> {
    Results,
    /// The states, and under the delta rule the residuals.
    States,
    /// Against time, from the results' gradient, those of the states and of the values.
    Gradients(&'a TensorHandle),
    /// What becomes of the identity matrix if every value is 0. It leaves transposed.
    Transitions,
}

/// What a sweep fills.
#[derive(Clone, Copy, Default)]
pub(super) struct Filled<'a> {
    pub rows: Option<&'a TensorHandle>,
    /// The state that meets each chunk, as `[value dim, key dim]`.
    pub trail: Option<&'a TensorHandle>,
    /// The state after the last chunk.
    pub leaving: Option<&'a TensorHandle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Sweep {
    pub shape: Shape,
    /// Those of one warpgroup or two.
    pub tiles: Tiles,
    /// Whether it reads the state with the queries, or sends their gradient back.
    pub has_queries: bool,
    /// Without values, the state starts as the identity.
    pub has_values: bool,
    pub reversed: bool,
}

impl Sweep {
    /// The columns of a state that a cube takes.
    pub fn columns(self) -> usize {
        self.tiles.row_granule()
    }
}

impl Pass<'_> {
    /// One launch. If the route has spans, the states that enter and leave are theirs.
    pub(super) fn sweep(
        &self,
        route: &Route,
        errand: Errand,
        entering: &Option<Placed>,
        filled: Filled,
    ) -> Result<(), KernelError> {
        let (scan, sizes, launcher) = (self.scan, self.sizes, self.launcher);
        let (
            Filled {
                rows,
                trail,
                leaving,
            },
            weights,
        ) = (filled, &route.weights);
        let (shape, has_values) = (self.shape(), !matches!(errand, Errand::Transitions));
        let dim = if has_values {
            sizes.value_dim
        } else {
            shape.keys
        };
        let pieces = route.cut.map_or(sizes.segments, |cut| cut.slots);
        let cubes = |columns| pieces * sizes.heads * dim.div_ceil(columns);
        // Two warpgroups share their loads, but may leave multiprocessors idle.
        let is_wide = dim > SIDE && cubes(SIDE) > launcher.multiprocessors();
        let tiles = match is_wide {
            true => Tiles::new(launcher, scan.v.dtype).without_loaders(),
            false => self.form.tiles,
        };
        let values = match errand {
            Errand::Gradients(grad) => grad,
            _ => scan.v,
        };
        let sweep = Sweep {
            shape,
            tiles,
            has_queries: matches!(errand, Errand::Results | Errand::Gradients(_)),
            has_values,
            reversed: matches!(errand, Errand::Gradients(_)),
        };
        let cubes = cubes(sweep.columns());
        let long = route.cut.map_or_else(|| self.long_segment(sweep), |_| 0);
        let others = [Some(weights), Some(values), rows, trail, leaving];
        let others = Vec::from_iter(others.into_iter().flatten());
        let rounds = if long > 0 { 2 } else { 1 };
        let grid = self.grid(rounds * cubes, tiles.units, &others)?;

        let reader = |matrices, columns| {
            TileReader::new(tiles, matrices, [SIDE, columns], Access::Ragged).arg()
        };
        let lines =
            |tensor, columns| self.rows_from(reader(Matrices::by_heads(tensor), columns), tensor);
        let inputs = SourcesLaunch::new(
            lines(scan.q, sweep.shape.keys),
            lines(scan.k, sweep.shape.keys),
            lines(values, sweep.columns()),
            reader(Matrices::of(weights), SIDE),
        );
        let unused = scratch(launcher, &[1], self.types()[1]);
        let last = leaving.unwrap_or(&unused);
        let ends = match has_values {
            true => self.ends(entering, last),
            false => EndsLaunch::new(None, buffer(last), sizes.heads, dim, dim, true),
        };
        // SAFETY: sources and outlets keep to their matrices, and the ends to the states' sizes.
        // They are written only if they were given. The table is used only for a chunk's rows.
        unsafe {
            sweep_segments::launch_unchecked::<Stored, Acc, Width>(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.table(),
                self.chunks(),
                OrderLaunch::new(cubes, long),
                route.cut.map(|cut| cut.arg()),
                inputs,
                ends,
                rows.map(|rows| Outlet::arg(Matrices::by_heads(rows))),
                trail.map(|trail| Outlet::arg(Matrices::of(trail))),
                leaving.is_some(),
                sweep,
                self.types(),
                tiles.width,
            );
        }
        Ok(())
    }

    /// The length from which a segment must start early if it is not to end the launch alone, or 0
    /// if none is known to be so long.
    fn long_segment(&self, sweep: Sweep) -> usize {
        let (sizes, counts) = (self.sizes, &self.segments.counts);
        let strips = sizes.heads * sizes.value_dim.div_ceil(sweep.columns());
        let share = sizes.rows * strips / self.launcher.multiprocessors();
        let is_long = counts.is_exact() && sizes.longest * LONG_SHARE > share;
        if is_long { sizes.longest / 2 } else { 0 }
    }
}

/// The first `cubes` cubes take the segments of at least `long` rows, and as many again the others.
#[derive(CubeType, CubeLaunch)]
struct Order {
    cubes: usize,
    long: usize,
}

#[derive(CubeType, CubeLaunch)]
struct Sources {
    queries: Rows,
    keys: Rows,
    /// Against time, the results' gradient.
    values: Rows,
    weights: TileSource,
}

#[cube]
impl Sources {
    /// Allocates the stages, and gives the first.
    fn stages(&self, #[comptime] sweep: Sweep) -> Stage {
        let of_queries = comptime!(usize::from(sweep.has_queries) * STAGES);
        let of_values = comptime!(usize::from(sweep.has_values) * STAGES);
        let of_feedback = comptime!(usize::from(sweep.shape.corrects) * STAGES);
        Stage {
            keys: self.keys.source.stages(STAGES),
            values: self.values.source.stages(of_values),
            queries: self.queries.source.stages(of_queries),
            weights: self.weights.stages(of_queries),
            feedback: self.weights.stages(of_feedback),
            scales: Scales::new(STAGES),
        }
    }

    fn load(
        &self,
        to: &Stage,
        slot: &Slot,
        chunk: &Chunk,
        column: usize,
        #[comptime] sweep: Sweep,
    ) {
        self.keys.load(&to.keys, slot, chunk, 0usize);
        if comptime!(sweep.has_values) {
            self.values.load(&to.values, slot, chunk, column);
        }
        if comptime!(sweep.has_queries) {
            self.queries.load(&to.queries, slot, chunk, 0usize);
            let block = Block::new(chunk.head, chunk.first, 0usize, chunk.end);
            self.weights.load(&to.weights, slot, &block);
        }
        if comptime!(sweep.shape.corrects) {
            let block = Block::new(chunk.head, chunk.first, SIDE.runtime(), chunk.end);
            self.weights.load(&to.feedback, slot, &block);
        }
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn sweep_segments<E: Float, A: Float, W: Size>(
    table: &Table,
    chunks: &Chunks,
    order: &Order,
    spans: &Optional<Spans>,
    sources: &Sources,
    ends: &mut Ends,
    rows: &mut Optional<Outlet>,
    trail: &mut Optional<Outlet>,
    #[comptime] leaves: bool,
    #[comptime] sweep: Sweep,
    #[define(E, A)] _types: [ElemType; 2],
    #[define(W)] _width: usize,
) {
    let stages = sources.stages(sweep);
    let ring = Ring::new(comptime!(sweep.tiles), STAGES);
    let mut staging = OutletStaging::new(comptime!(sweep.tiles));
    let (round, task) = (CUBE_POS / order.cubes, CUBE_POS % order.cubes);
    let strips = ends.value_dim.div_ceil(comptime!(sweep.columns()));
    let (state, column) = (task / strips, task % strips * comptime!(sweep.columns()));
    let head = state % chunks.heads;
    let (segment, start, end) = rows_to_sweep(chunks, spans, state / chunks.heads);
    // An empty segment hands its state on, but a spare slot has none.
    let mut has_state = true;
    if spans.is_some() {
        has_state = start < end;
    }
    if has_state & (round == usize::cast_from(end - start < order.long)) {
        let mut sweeper = Sweeper::enter(&*ends, state, column, sweep);
        let count = (end - start).div_ceil(SIDE);
        // Each turn loads one chunk, and works on the one before.
        for turn in 0..count + count.min(1) {
            let slot = ring.slot(turn as u32);
            slot.wait();
            let number = in_order(turn.min(count - 1), count, comptime!(sweep.reversed));
            let next = chunks.of_segment(segment, head, start, end, number);
            let fetched = Fetched::new(table, &next, comptime!(!sweep.shape.corrects));
            if turn < count {
                sources.load(&stages, &slot, &next, column, sweep);
            }
            if turn > 0 {
                let number = in_order(turn - 1, count, comptime!(sweep.reversed));
                let chunk = chunks.of_segment(segment, head, start, end, number);
                let stage = stages.stage((turn - 1) % STAGES);
                sweeper.start(&stage);
                #[comptime]
                if let Optional::Some(trail) = trail {
                    let block = Block::new(chunk.index, column, 0usize, ends.value_dim);
                    trail.store(&mut staging, &sweeper.rounded, &block, false);
                }
                sweeper.finish(&stage);
                #[comptime]
                if let Optional::Some(rows) = rows {
                    let block = Block::new(head, chunk.first, column, chunk.end);
                    rows.store(&mut staging, &sweeper.rows, &block, true);
                }
                sweeper.state.wait(0usize);
            }
            let mut scales = stages.scales.stage(slot.stage);
            scales.publish(&fetched);
        }
        if comptime!(leaves) {
            sweeper.leave(ends, state, column);
        }
    }
}

/// The segment and the rows of a `piece`, which is a segment or else the slot of a span. Every unit
/// must call it.
#[cube]
fn rows_to_sweep(chunks: &Chunks, spans: &Optional<Spans>, piece: usize) -> (usize, usize, usize) {
    let mut segment = piece;
    #[comptime]
    if let Optional::Some(spans) = spans {
        segment = spans.segment(chunks, piece);
    }
    let (segment_start, segment_end) = chunks.rows_of(segment);
    let mut start = segment_start;
    let mut end = segment_end;
    #[comptime]
    if let Optional::Some(spans) = spans {
        start += (piece - spans.first_slot(segment, segment_start)) * spans.rows;
        end = end.min(start + spans.rows);
    }
    (segment, start, end)
}

/// Which of `count` chunks or spans is met in this `turn`.
#[cube]
pub(super) fn in_order(turn: usize, count: usize, #[comptime] reversed: bool) -> usize {
    if comptime!(reversed) {
        count - 1 - turn
    } else {
        turn
    }
}
