//! A sum over the rows of two matrices.

use cubecl::prelude::*;

use super::left::{Left, LeftSource};
use super::pipeline::Pipeline;
use super::split_k::{Partials, finish_sums, most_splits};
use super::tiling::Tiling;
use crate::launch::{KernelError, Launcher, TensorHandle, accumulator, buffer, scratch};
use crate::primitives::policy::matmul::SHORTEST_SPLIT;
use crate::primitives::segments::{Boundaries, DeviceSegments};
use crate::primitives::tile::{
    Access, Accumulator, Block, Matrices, SharedTile, TileReader, TileSource, TileTarget,
    TileWriter, Tiles, Write, in_roles,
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
        let sizes @ [height, columns] = [self.left.columns(), self.right.shape()[1]];
        let tiling = tiling(launcher, Tiles::new(launcher, dtype), sizes);
        let [row_tiles, column_tiles] = [
            height.div_ceil(tiling.rows),
            columns.div_ceil(tiling.columns),
        ];

        let most = match self.segments {
            Some(_) => 1,
            None => most_splits(row_tiles * column_tiles, tiling.resident_cubes(launcher)),
        };
        let split_rows = rows
            .div_ceil(most)
            .max(SHORTEST_SPLIT)
            .next_multiple_of(tiling.depth);
        let batches = match self.segments {
            Some(segments) => segments.counts.segments(),
            None => rows.div_ceil(split_rows),
        };
        // Even a single split takes the way of many, so that the rows never pick the kernel.
        let wide = accumulator(dtype);
        let partials = (most > 1).then(|| scratch(launcher, &[batches, height, columns], wide));
        let (target, first_write) = match &partials {
            Some(partials) => (partials, Write::Assign),
            None => (out, write),
        };
        let column_partials =
            (self.column_sums).map(|_| scratch(launcher, &[batches * row_tiles, columns], wide));

        let (tiles, depth) = (tiling.tiles, tiling.depth);
        let access = self.segments.map_or(Access::Tiled, |_| Access::Ragged);
        let of_left = self.left.reader(tiles, [depth, tiling.rows], access);
        let right = Matrices::of(self.right);
        let of_right = TileReader::right_factor(tiles, right, [depth, tiling.columns], access);
        let writer = TileWriter::new(
            Matrices::of(target),
            tiling.shape(1),
            Access::Tiled,
            first_write,
        );
        let tiling = tiling.staged(launcher, [&of_left, &of_right], writer.shared_bytes());

        let cubes = tiling.cubes(launcher, batches * row_tiles * column_tiles);
        let tensors = [self.left.matrix, self.right, target];
        let grid = launcher.grid(cubes, tiling.tiles.cube_units(), tensors)?;
        let boundaries = self.segments.map(DeviceSegments::arg).into();
        // SAFETY: tile sources and targets keep to their matrices. The target has a matrix for each
        // batch, and the column partials a row for each batch's row of tiles.
        unsafe {
            contract::launch_unchecked::<Stored, Acc, Written, Width>(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.left.arg(&of_left),
                of_right.arg(),
                writer.arg(),
                column_partials.as_ref().map(buffer).into(),
                ScheduleLaunch::new(batches, row_tiles, column_tiles, split_rows, boundaries),
                tiling,
                [dtype, wide, target.dtype],
                tiles.width,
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
}

fn tiling(launcher: &Launcher, tiles: Tiles, [height, columns]: [usize; 2]) -> Tiling {
    let mut tiling = Tiling::widest(launcher, tiles);
    if tiles.wants_contiguous_depth() {
        // The loaders must turn the right factor, and keep up better with a tall, narrow tile.
        tiling.columns /= 2;
        if height.div_ceil(tiling.rows) % 2 == 0 {
            tiling.rows *= 2;
        }
    }
    tiling.narrowed(columns, 1)
}

/// Which tile each job is. A batch is a split of the rows, or a segment.
#[derive(CubeType, CubeLaunch)]
struct Schedule {
    batches: usize,
    row_tiles: usize,
    column_tiles: usize,
    split_rows: usize,
    boundaries: ComptimeOption<Boundaries>,
}

#[cube]
impl Schedule {
    fn jobs(&self) -> usize {
        self.batches * self.row_tiles * self.column_tiles
    }

    /// The first row that a batch sums, and the one past its last.
    fn rows(&self, batch: usize, all_rows: usize) -> (usize, usize) {
        #[comptime]
        match &self.boundaries {
            ComptimeOption::Some(boundaries) => (boundaries.start(batch), boundaries.end(batch)),
            ComptimeOption::None => {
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
    column_partials: &mut ComptimeOption<Box<[Acc]>>,
    schedule: &Schedule,
    #[comptime] tiling: Tiling,
    #[define(E, A, O)] _types: [ElemType; 3],
    #[define(V)] _width: usize,
) {
    let pipeline = Pipeline::new(left, right, tiling);
    let mut staging = out.staging();
    let sums_columns = column_partials.is_some();
    in_roles(comptime!(tiling.tiles), |role| {
        let mut turn = 0u32;
        for job in range_stepped(CUBE_POS, schedule.jobs(), CUBE_COUNT) {
            let strip = job / schedule.column_tiles;
            let (batch, row_tile) = (strip / schedule.row_tiles, strip % schedule.row_tiles);
            let row = row_tile * comptime!(tiling.rows);
            let column = job % schedule.column_tiles * comptime!(tiling.columns);
            let (start, end) = schedule.rows(batch, right.rows());
            let mut sums = Accumulator::new(comptime!(tiling.shape(1)));
            let mut column_sums = ColumnSums::new(row_tile, tiling);
            sums.clear();
            for depth in range_stepped(start, end, comptime!(tiling.depth)) {
                let slot = pipeline.ring.slot(turn);
                if comptime!(role.loads) {
                    let of_left = Block::new(0usize, depth, row, end);
                    let of_right = Block::new(0usize, depth, column, end);
                    pipeline.load(&slot, left, &of_left, right, &of_right);
                }
                if comptime!(role.multiplies) {
                    slot.wait();
                    let of_right = pipeline.right.stage(slot.stage);
                    sums.add_product(&pipeline.left.stage(slot.stage).transposed(), &of_right);
                    if sums_columns {
                        column_sums.add(&of_right, schedule.row_tiles);
                    }
                    sums.wait_for_factors();
                    slot.release();
                }
                turn += 1;
            }
            if comptime!(role.multiplies) {
                sums.wait(0usize);
                out.store(
                    &mut staging,
                    &sums,
                    &Block::new(batch, row, column, out.rows()),
                );
                #[comptime]
                if let ComptimeOption::Some(partials) = column_partials {
                    column_sums.store(partials, strip, column, right.columns());
                }
            }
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
                for row in 0..comptime!(tiling.depth) {
                    sum += Acc::cast_from(tile.get(row, column));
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
