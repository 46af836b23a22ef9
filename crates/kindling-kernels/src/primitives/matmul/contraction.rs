//! A sum over the rows of two matrices.

use cubecl::prelude::*;

use super::left::{Left, LeftSource};
use super::pipeline::Pipeline;
use super::split_k::{Partials, finish_sums, most_splits};
use super::tiling::Tiling;
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, TensorHandle, accumulator, buffer, scratch,
};
use crate::primitives::policy::matmul::{SHORTEST_SPLIT, SHORTEST_TURNED_SPLIT};
use crate::primitives::segments::{Boundaries, DeviceSegments};
use crate::primitives::tile::{
    Access, Accumulator, Backlog, Block, Gaps, Matrices, SharedTile, TileReader, TileSource,
    TileTarget, TileWriter, Tiles, Write, in_roles,
};
use crate::primitives::types::{Acc, Stored, Width, Written};

/// `left^T * right`, where both have the same rows and the same type.
#[derive(Clone, Copy)]
pub(crate) struct Contraction<'a> {
    pub left: Left<'a>,
    pub right: &'a TensorHandle,
    /// With these, each segment's rows give a matrix of their own.
    pub segments: Option<&'a DeviceSegments>,
    /// Where to write the sum of the rows of `right`, which a bias's gradient is. It is dense, and
    /// has the result's type.
    pub column_sums: Option<&'a TensorHandle>,
}

impl<'a> Contraction<'a> {
    pub fn new(left: impl Into<Left<'a>>, right: &'a TensorHandle) -> Self {
        Self {
            left: left.into(),
            right,
            segments: None,
            column_sums: None,
        }
    }

    /// Writes the result to `out`, which is dense and may have any float type.
    pub fn write(
        &self,
        launcher: &Launcher,
        out: &TensorHandle,
        write: Write,
    ) -> Result<(), KernelError> {
        let (dtype, rows) = (self.right.dtype, self.left.rows());
        let [height, columns] = [self.left.columns(), self.right.shape()[1]];
        let widest = Tiling::widest(launcher, Tiles::new(launcher, dtype));
        let taps_in_bulk = self.taps_in_bulk(widest);
        let taps = taps_in_bulk.unwrap_or(1);
        let in_lines = widest.tiles.wants_contiguous_depth() || write == Write::Add;
        let tiling = fitted(widest, height / taps).narrowed(columns, 1, in_lines);
        let tap_tiles = (height / taps).div_ceil(tiling.rows);
        let row_tiles = taps * tap_tiles;

        let wide_tiles = row_tiles * columns.div_ceil(tiling.columns);
        let most = match self.segments {
            Some(_) => 1,
            None => most_splits(wide_tiles, tiling.resident_cubes(launcher)),
        };
        let shortest = match tiling.tiles.wants_contiguous_depth() {
            true => SHORTEST_TURNED_SPLIT,
            false => SHORTEST_SPLIT,
        };
        let split_rows = rows
            .div_ceil(most)
            .max(shortest)
            .next_multiple_of(tiling.depth);
        let (batches, terms) = match self.segments {
            Some(segments) => (segments.counts.segments(), segments.counts.longest()),
            None => (rows.div_ceil(split_rows), split_rows),
        };
        let spread = tiling.spread(launcher, batches * row_tiles, columns, 1, in_lines);
        let tiling = spread.unwrap_or(tiling).summing(launcher, terms)?;
        let column_tiles = columns.div_ceil(tiling.columns);
        // Even a single split takes the way of many, so that the rows never pick the kernel.
        let wide = accumulator(dtype);
        let partials = (most > 1).then(|| scratch(launcher, &[batches, height, columns], wide));
        let (target, first_write) = match &partials {
            Some(partials) => (partials, Write::Assign),
            None => (out, write),
        };
        let column_partials =
            (self.column_sums).map(|_| scratch(launcher, &[batches * row_tiles, columns], wide));

        let [of_left, of_right] = self.readers(tiling, taps_in_bulk.is_some());
        let by_taps = Matrices::of(target).with_rows_cut_in(taps);
        let writer = TileWriter::new(by_taps, tiling.shape(1), Access::Tiled, first_write);
        let (readers, left) = ([&of_left, &of_right], of_left.layout().transposed());
        let tiling = tiling.staged(launcher, readers, left, writer.shared_bytes());

        let cubes = tiling.cubes(launcher, batches * row_tiles * column_tiles);
        let tensors = [self.left.matrix, self.right, target];
        let grid = launcher.grid(cubes, tiling.tiles.cube_units(), tensors)?;
        let boundaries = self.segments.map(DeviceSegments::arg);
        // SAFETY: tile sources and targets keep to their matrices. The target has a matrix for each
        // batch and tap, and the column partials a row for each batch's row of tiles.
        unsafe {
            contract::launch_unchecked::<Stored, Acc, Written, Width>(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.left.arg(&of_left),
                of_right.arg(),
                writer.arg(),
                column_partials.as_ref().map(buffer),
                ScheduleLaunch::new(
                    batches,
                    taps,
                    tap_tiles,
                    column_tiles,
                    split_rows,
                    boundaries,
                ),
                tiling,
                [dtype, wide, target.dtype],
                tiling.tiles.width,
            );
        }
        let unfinished = [
            partials.as_ref().zip(Some(out)),
            column_partials.as_ref().zip(self.column_sums),
        ];
        let sums = unfinished.into_iter().flatten();
        let sums: Vec<_> = sums
            .map(|(partials, out)| Partials { partials, out })
            .collect();
        finish_sums(launcher, &sums, write)
    }

    /// Whether some rows of a tile must be zeros, though the matrices have them.
    fn has_gaps(&self) -> bool {
        self.left.windows.is_some() || self.segments.is_some()
    }

    /// If bulk copies can bring both factors, the taps that they bring apart. Plain rows are one.
    fn taps_in_bulk(&self, Tiling { tiles, rows, .. }: Tiling) -> Option<usize> {
        let access = if self.has_gaps() {
            Access::Shifted
        } else {
            Access::Tiled
        };
        let can = |matrix| TileReader::can_load_in_bulk(tiles, Matrices::of(matrix), access);
        let taps = match self.left.windows {
            Some(_) => self.left.taps_in_bulk(tiles, rows),
            None => can(self.left.matrix).then_some(1),
        };
        taps.filter(|_| can(self.right))
    }

    fn readers(&self, tiling: Tiling, in_bulk: bool) -> [TileReader<'a>; 2] {
        let (tiles, right) = (tiling.tiles, Matrices::of(self.right));
        let [tall, wide] = [tiling.rows, tiling.columns].map(|side| [tiling.depth, side]);
        let access = self.segments.map_or(Access::Tiled, |_| Access::Ragged);
        let of_left = (self.left).reader(tiles, tall, access, in_bulk && self.has_gaps());
        if !in_bulk {
            return [
                of_left,
                TileReader::right_factor(tiles, right, wide, access),
            ];
        }
        let of_right = match self.segments {
            Some(_) => TileReader::new(tiles, right, wide, Access::Shifted).with_gaps_cleared(),
            None => TileReader::new(tiles, right, wide, Access::Tiled),
        };
        let left = of_left.layout().transposed();
        [of_left, of_right.turned_for(left)]
    }
}

/// The widest tile for a result of this height.
fn fitted(mut tiling: Tiling, height: usize) -> Tiling {
    // The less there is of a right factor that must be turned, the better.
    if tiling.tiles.wants_contiguous_depth() && height.div_ceil(tiling.rows) % 2 == 0 {
        tiling.rows *= 2;
        tiling.columns /= 2;
    }
    tiling
}

/// Which tile each job is. A batch is a split of the rows, or a segment.
#[derive(CubeType, CubeLaunch)]
struct Schedule {
    batches: usize,
    taps: usize,
    /// The rows of tiles in one tap's part of the result.
    tap_tiles: usize,
    column_tiles: usize,
    split_rows: usize,
    boundaries: Optional<Boundaries>,
}

#[cube]
impl Schedule {
    fn row_tiles(&self) -> usize {
        self.taps * self.tap_tiles
    }

    fn jobs(&self) -> usize {
        self.batches * self.row_tiles() * self.column_tiles
    }

    /// A job's batch, and its row and column among the tiles. Jobs cross the result's shorter side
    /// first, so that the larger factor is read from memory only once.
    fn tile(&self, job: usize) -> (usize, usize, usize) {
        let (rows, columns) = (self.row_tiles(), self.column_tiles);
        let (batch, within) = (job / (rows * columns), job % (rows * columns));
        let (along, across) = (within / rows.min(columns), within % rows.min(columns));
        let is_wide = rows < columns;
        (
            batch,
            select(is_wide, across, along),
            select(is_wide, along, across),
        )
    }

    /// The first row that a batch sums, and the one past its last.
    fn rows(&self, batch: usize, all_rows: usize) -> (usize, usize) {
        #[comptime]
        match &self.boundaries {
            Optional::Some(boundaries) => (boundaries.start(batch), boundaries.end(batch)),
            Optional::None => {
                let start = batch * self.split_rows;
                (start, (start + self.split_rows).min(all_rows))
            }
        }
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn contract<E: Float, A: Float, O: Float, V: Size>(
    left: &LeftSource,
    right: &TileSource,
    out: &mut TileTarget<Written>,
    column_partials: &mut Optional<Box<[Acc]>>,
    schedule: &Schedule,
    #[comptime] tiling: Tiling,
    #[define(E, A, O)] _types: [ElemType; 3],
    #[define(V)] _width: usize,
) {
    let pipeline = Pipeline::new(left, right, tiling);
    let mut staging = out.staging();
    let sums_columns = column_partials.is_some();
    in_roles(comptime!(tiling.tiles), |role| {
        let mut backlog = Backlog::new::<Written>(&*out, comptime!(tiling.spare_registers));
        let mut gaps = Gaps::none();
        let mut turn = 0u32;
        for job in range_stepped(CUBE_POS, schedule.jobs(), CUBE_COUNT) {
            let (batch, row_tile, column_tile) = schedule.tile(job);
            let tap = row_tile / schedule.tap_tiles;
            let row = row_tile % schedule.tap_tiles * comptime!(tiling.rows);
            let column = column_tile * comptime!(tiling.columns);
            let (start, end) = schedule.rows(batch, right.rows());
            let mut sums = Accumulator::new(comptime!(tiling.shape(1)));
            let mut column_sums = ColumnSums::new(row_tile, tiling);
            sums.clear();
            for depth in range_stepped(start, end, comptime!(tiling.depth)) {
                let slot = pipeline.ring.slot(turn);
                let of_left = Block::new(0usize, depth, tap * out.rows() + row, end);
                if comptime!(role.loads) {
                    let of_right = Block::new(0usize, depth, column, end);
                    pipeline.load(&slot, left, &of_left, right, &of_right);
                }
                if comptime!(role.mends) {
                    left.find_gaps(&mut gaps, &of_left, comptime!(tiling.tiles));
                    pipeline.mend(&slot, left, right, &gaps);
                }
                if comptime!(role.multiplies) {
                    slot.wait();
                    let of_right = pipeline.right.stage(slot.stage);
                    sums.add_product(&pipeline.left.stage(slot.stage).transposed(), &of_right);
                    if sums_columns {
                        column_sums.add(&of_right, schedule.row_tiles());
                    }
                    backlog.advance::<Written>(out, &mut staging);
                    sums.wait_for_factors();
                    slot.release();
                }
                turn += 1;
            }
            if comptime!(role.multiplies) {
                sums.wait(0usize);
                backlog.finish::<Written>(out, &mut staging);
                let block = Block::new(batch * schedule.taps + tap, row, column, out.rows());
                backlog.start::<Written>(out, &mut staging, &sums, &block);
                #[comptime]
                if let Optional::Some(partials) = column_partials {
                    let strip = batch * schedule.row_tiles() + row_tile;
                    column_sums.store(partials, strip, column, right.columns());
                }
            }
        }
        if comptime!(role.multiplies) {
            backlog.finish::<Written>(out, &mut staging);
        }
    });
}

/// The sums down the right factor's columns, which units add up while tensor cores multiply. All
/// the tiles of a column see the same steps, so they take turns.
#[derive(CubeType)]
struct ColumnSums {
    sums: Array<Acc>,
    steps_until_turn: RuntimeCell<usize>,
    #[cube(comptime)]
    tiling: Tiling,
}

fn columns_of_a_unit(tiling: Tiling) -> usize {
    tiling.columns.div_ceil(tiling.tiles.units)
}

#[cube]
impl ColumnSums {
    fn new(first_turn: usize, #[comptime] tiling: Tiling) -> ColumnSums {
        let mut sums = Array::<Acc>::new(comptime!(columns_of_a_unit(tiling)));
        #[unroll]
        for own in 0..comptime!(columns_of_a_unit(tiling)) {
            sums[own] = Acc::from_int(0);
        }
        ColumnSums {
            sums,
            steps_until_turn: RuntimeCell::<usize>::new(first_turn),
            tiling,
        }
    }

    fn add(&mut self, tile: &SharedTile, sharing: usize) {
        let tiling = comptime!(self.tiling);
        let wait = self.steps_until_turn.read();
        #[unroll]
        for own in 0..comptime!(columns_of_a_unit(tiling)) {
            let column = UNIT_POS as usize + comptime!(own * tiling.tiles.units);
            if (wait == 0) & (column < comptime!(tiling.columns)) {
                let mut sum = Acc::from_int(0);
                // Columns that were turned meet in the same banks, unless their rows differ.
                let turned = comptime!(tiling.tiles.wants_contiguous_depth());
                let skew = column / 8 % comptime!(if turned { 4usize } else { 1 });
                let unroll = comptime!(tiling.tiles.unrolls_depth);
                #[unroll(unroll)]
                for row in 0..comptime!(tiling.depth) {
                    sum += Acc::cast_from(tile.get(row ^ skew, column));
                }
                self.sums[own] += sum;
                tile.finish_reading();
            }
        }
        self.steps_until_turn
            .store(select(wait == 0, sharing, wait) - 1);
    }

    /// Writes to `row` of `partials`, whose rows have `columns`, from column `first` on.
    fn store(&self, partials: &mut [Acc], row: usize, first: usize, columns: usize) {
        let tiling = comptime!(self.tiling);
        #[unroll]
        for own in 0..comptime!(columns_of_a_unit(tiling)) {
            let column = UNIT_POS as usize + comptime!(own * tiling.tiles.units);
            if (column < comptime!(tiling.columns)) & (first + column < columns) {
                partials[row * columns + first + column] = self.sums[own];
            }
        }
    }
}
