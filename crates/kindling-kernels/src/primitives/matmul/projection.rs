//! Each row times a matrix.

use cubecl::prelude::*;

use super::epilogue::{maxout, start_sums};
use super::left::{Left, LeftSource};
use super::pipeline::Pipeline;
use super::repack::{Interleaving, interleave_right, prepare_right};
use super::tiling::Tiling;
use crate::launch::{KernelError, Launcher, Strided, TensorHandle, accumulator};
use crate::primitives::policy::matmul::BAND;
use crate::primitives::segments::{Boundaries, DeviceSegments};
use crate::primitives::tile::{
    Access, Accumulator, Block, Matrices, Staging, TileReader, TileSource, TileTarget, TileWriter,
    Tiles, Write, in_roles,
};
use crate::primitives::types::{Acc, IndexType, Loaded, Stored, Width, Written};

/// `left * right + bias`.
#[derive(Clone, Copy)]
pub(crate) struct Projection<'a> {
    pub left: Left<'a>,
    /// `[depth, columns]`, of any float type. With `segments`, one such matrix for each.
    pub right: &'a TensorHandle,
    pub bias: Option<&'a TensorHandle>,
    pub segments: Option<&'a DeviceSegments>,
    pub maxout: Option<Maxout<'a>>,
}

/// Keeps the largest of every few adjacent columns.
#[derive(Clone, Copy)]
pub(crate) struct Maxout<'a> {
    /// At most [`MOST_FUSED_PIECES`](super::MOST_FUSED_PIECES).
    pub pieces: usize,
    /// Where to store which piece won, as integers of 16 bits or more.
    pub winners: Option<&'a TensorHandle>,
}

impl<'a> Projection<'a> {
    pub fn new(left: impl Into<Left<'a>>, right: &'a TensorHandle) -> Self {
        Self {
            left: left.into(),
            right,
            bias: None,
            segments: None,
            maxout: None,
        }
    }

    /// Writes the result to `out`, which may have any strides and any float type.
    pub fn write(
        &self,
        launcher: &Launcher,
        out: &TensorHandle,
        write: Write,
    ) -> Result<(), KernelError> {
        let (dtype, columns) = (self.left.matrix.dtype, out.shape()[1]);
        let pieces = self.maxout.map_or(1, |maxout| maxout.pieces);
        let tiles = Tiles::new(launcher, dtype);
        let tiling = Tiling::widest(launcher, tiles).narrowed(columns, pieces);
        let shape = tiling.shape(pieces);
        let right = if pieces > 1 {
            let run = shape.columns;
            interleave_right(launcher, self.right, dtype, Interleaving { pieces, run })?
        } else {
            prepare_right(launcher, self.right, dtype)?
        };

        // Rows past a segment's end may be multiplied by its matrix, but must not be stored.
        let (reads, writes) = match self.segments {
            Some(_) => (Access::Shifted, Access::Ragged),
            None => (Access::Tiled, Access::Tiled),
        };
        let of_left = self.left.reader(tiles, [tiling.rows, tiling.depth], reads);
        let step = [tiling.depth, tiling.columns];
        let of_right = TileReader::right_factor(tiles, Matrices::of(&right), step, Access::Tiled);
        let of_out = TileWriter::new(Matrices::of(out), shape, writes, write);
        let winners = self.maxout.and_then(|maxout| maxout.winners);
        let of_winners =
            winners.map(|winners| TileWriter::new(Matrices::of(winners), shape, writes, write));
        let staging =
            of_out.shared_bytes() + of_winners.as_ref().map_or(0, TileWriter::shared_bytes);
        let tiling = tiling.staged(launcher, [&of_left, &of_right], staging);

        let segments = self
            .segments
            .map_or(0, |segments| segments.counts.segments());
        let row_tiles = match segments {
            0 => self.left.rows().div_ceil(tiling.rows),
            _ => self.left.rows() / tiling.rows + segments,
        };
        let column_tiles = columns.div_ceil(shape.columns);
        let cubes = tiling.cubes(launcher, row_tiles * column_tiles);
        let tensors = [self.left.matrix, &right, out].into_iter().chain(self.bias);
        let grid = launcher.grid(cubes, tiling.tiles.cube_units(), tensors)?;
        let types = [
            dtype,
            accumulator(dtype),
            out.dtype,
            self.bias.map_or(dtype, |bias| bias.dtype),
            winners.map_or(u32::elem_type_native(), |winners| winners.dtype),
        ];
        // SAFETY: tile sources and targets keep to their matrices, and `Strided` to the bias. The
        // right factor has a matrix for each segment.
        unsafe {
            project::launch_unchecked::<Stored, Acc, Written, Loaded, IndexType, Width>(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.left.arg(&of_left),
                of_right.arg(),
                self.bias.map(|bias| Strided::row_major(bias, 1)).into(),
                of_out.arg(),
                of_winners.map(|writer| writer.arg()).into(),
                ScheduleLaunch::new(
                    row_tiles,
                    column_tiles,
                    segments,
                    self.segments.map(DeviceSegments::arg).into(),
                ),
                tiling,
                pieces,
                types,
                tiles.width,
            );
        }
        Ok(())
    }
}

/// Which tile each job is.
#[derive(CubeType, CubeLaunch)]
struct Schedule {
    row_tiles: usize,
    column_tiles: usize,
    segments: usize,
    boundaries: ComptimeOption<Boundaries>,
}

#[cube]
impl Schedule {
    fn jobs(&self) -> usize {
        self.row_tiles * self.column_tiles
    }

    /// A job's row and column among the tiles. Jobs go down a band's columns in turn.
    fn tile(&self, job: usize) -> (usize, usize) {
        let band = job / (self.column_tiles * BAND);
        let within = job - band * self.column_tiles * BAND;
        let height = (self.row_tiles - band * BAND).min(BAND);
        (band * BAND + within % height, within / height)
    }

    /// The rows of a row of tiles, with their segment as the batch. There may be none.
    ///
    /// Segment `s` has the tiles from `start(s) / height + s` on. That leaves it enough, and takes
    /// no pass over the lengths.
    fn rows(&self, tile: usize, all_rows: usize, #[comptime] height: usize) -> Block {
        #[comptime]
        match &self.boundaries {
            ComptimeOption::Some(boundaries) => {
                let mut segment = 0usize;
                let mut past = self.segments;
                while past - segment > 1 {
                    let middle = (segment + past) / 2;
                    let reached = boundaries.start(middle) / height + middle <= tile;
                    segment = select(reached, middle, segment);
                    past = select(reached, past, middle);
                }
                let start = boundaries.start(segment);
                let row = start + (tile - start / height - segment) * height;
                Block::new(segment, row, 0usize, boundaries.end(segment))
            }
            ComptimeOption::None => Block::new(0usize, tile * height, 0usize, all_rows),
        }
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn project<E: Float, A: Float, O: Float, P: Float, I: Int, V: Size>(
    left: &LeftSource,
    right: &TileSource,
    bias: &ComptimeOption<Strided<Loaded, Const<1>>>,
    out: &mut TileTarget<Written>,
    winners: &mut ComptimeOption<TileTarget<IndexType>>,
    schedule: &Schedule,
    #[comptime] tiling: Tiling,
    #[comptime] pieces: usize,
    #[define(E, A, O, P, I)] _types: [ElemType; 5],
    #[define(V)] _width: usize,
) {
    let pipeline = Pipeline::new(left, right, tiling);
    let mut staging = out.staging();
    let (all_rows, full_depth) = (out.rows(), right.rows());
    in_roles(comptime!(tiling.tiles), |role| {
        let mut turn = 0u32;
        for job in range_stepped(CUBE_POS, schedule.jobs(), CUBE_COUNT) {
            let (row_tile, column_tile) = schedule.tile(job);
            let rows = schedule.rows(row_tile, all_rows, comptime!(tiling.rows));
            let column = column_tile * comptime!(tiling.columns);
            if rows.row < rows.end_row {
                let mut sums = Accumulator::new(comptime!(tiling.shape(1)));
                if comptime!(role.multiplies) {
                    start_sums(&mut sums, bias, column / pieces, pieces);
                }
                for depth in range_stepped(0usize, full_depth, comptime!(tiling.depth)) {
                    let slot = pipeline.ring.slot(turn);
                    if comptime!(role.loads) {
                        let of_left = Block::new(0usize, rows.row, depth, all_rows);
                        let of_right = Block::new(rows.batch, depth, column, full_depth);
                        pipeline.load(&slot, left, &of_left, right, &of_right);
                    }
                    if comptime!(role.multiplies) {
                        slot.wait();
                        let of_right = pipeline.right.stage(slot.stage);
                        sums.add_product(&pipeline.left.stage(slot.stage), &of_right);
                        sums.wait_for_factors();
                        slot.release();
                    }
                    turn += 1;
                }
                if comptime!(role.multiplies) {
                    sums.wait(0usize);
                    let block = Block::new(0usize, rows.row, column / pieces, rows.end_row);
                    if comptime!(pieces == 1) {
                        out.store(&mut staging, &sums, &block);
                    } else {
                        store_maxout(&sums, &block, out, &mut staging, winners, tiling, pieces);
                    }
                }
            }
        }
    });
}

#[cube]
fn store_maxout(
    sums: &Accumulator,
    block: &Block,
    out: &mut TileTarget<Written>,
    staging: &mut Staging<Written>,
    winners: &mut ComptimeOption<TileTarget<IndexType>>,
    #[comptime] tiling: Tiling,
    #[comptime] pieces: usize,
) {
    let mut maxima = Accumulator::new(comptime!(tiling.shape(pieces)));
    let mut choices = Accumulator::new(comptime!(tiling.shape(pieces)));
    maxout(sums, &mut maxima, &mut choices);
    out.store(staging, &maxima, block);
    #[comptime]
    if let ComptimeOption::Some(winners) = winners {
        let mut staging = winners.staging();
        winners.store(&mut staging, &choices, block);
    }
}
