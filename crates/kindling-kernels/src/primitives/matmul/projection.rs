//! Each row times a matrix.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::epilogue::{BiasWidth, maxout, start_sums};
use super::left::{Left, LeftSource};
use super::pipeline::Pipeline;
use super::repack::{Interleaving, interleave_right, prepare_right, stack_right};
use super::tiling::Tiling;
use crate::launch::{
    KernelError, Launcher, Optional, OptionalExpand, Strided, TensorHandle, accumulator,
};
use crate::primitives::policy::matmul::BAND;
use crate::primitives::segments::{Boundaries, DeviceSegments};
use crate::primitives::tile::{
    Access, Accumulator, Backlog, Block, Gaps, Matrices, TileReader, TileSource, TileTarget,
    TileWriter, Tiles, Write, in_roles,
};
use crate::primitives::types::{Acc, IndexType, Loaded, Stored, Width, Written};

/// `left * right + bias`.
#[derive(Clone, Copy)]
pub(crate) struct Projection<'a> {
    pub left: Left<'a>,
    /// `[depth, columns]`, of any float type. With `segments` there is one such matrix for each,
    /// and with windows one for each tap.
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

    /// Whether menders turn the right factor. That slows a product by a fifth, but a matrix for each
    /// segment would take longer to copy.
    fn turns_right(&self, tiles: Tiles) -> bool {
        let in_bulk =
            |matrix| TileReader::can_load_in_bulk(tiles, Matrices::of(matrix), Access::Shifted);
        (self.segments.is_some() && self.maxout.is_none() && self.right.dtype == tiles.dtype)
            && (tiles.wants_contiguous_depth() && in_bulk(self.left.matrix) && in_bulk(self.right))
    }

    fn segment_count(&self) -> usize {
        self.segments
            .map_or(0, |segments| segments.counts.segments())
    }

    fn row_tiles(&self, tiling: Tiling) -> usize {
        match self.segment_count() {
            0 => self.left.rows().div_ceil(tiling.rows),
            segments => self.left.rows() / tiling.rows + segments,
        }
    }

    /// For `columns` results, each the maximum of `pieces`.
    fn tiling(
        &self,
        launcher: &Launcher,
        tiles: Tiles,
        [columns, pieces]: [usize; 2],
        turns: bool,
        write: Write,
    ) -> Tiling {
        let (in_lines, widest) = (
            turns || write == Write::Add,
            Tiling::widest(launcher, tiles),
        );
        // A tile with no neighbour can add a last line that is cut short.
        let has_neighbours = columns * pieces > widest.columns;
        let usual = widest.narrowed(columns, pieces, turns || (in_lines && has_neighbours));
        let spread = |tiling: Tiling| {
            tiling.spread(launcher, self.row_tiles(tiling), columns, pieces, in_lines)
        };
        // A cube that has the device nearly to itself waits only for the loads of its own tiles.
        let candidates = [Some(usual), usual.halved()].into_iter().flatten();
        let lightest = candidates
            .filter_map(spread)
            .min_by_key(|it| it.rows + it.columns);
        lightest.unwrap_or(usual)
    }

    /// The right factor as tiles take it, and its taps if bulk copies bring the windows.
    fn right_factor(
        &self,
        launcher: &Launcher,
        tiling: Tiling,
        pieces: usize,
    ) -> Result<(TensorHandle, Option<usize>), KernelError> {
        let (tiles, run) = (tiling.tiles, tiling.columns / pieces);
        let prepared = |right: &TensorHandle| match pieces {
            1 => prepare_right(launcher, right, tiles.dtype),
            _ => interleave_right(launcher, right, tiles.dtype, Interleaving { pieces, run }),
        };
        if let Some(taps) = self.left.taps_in_bulk(tiles, tiling.depth) {
            let right = prepared(self.right)?;
            if tiling.right_reader(&right).is_all_in_bulk() {
                return Ok((right, Some(taps)));
            }
        }
        let right = match self.left.windows {
            Some(_) => prepared(&stack_right(launcher, self.right, tiles.dtype)?),
            None => prepared(self.right),
        };
        Ok((right?, None))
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
        let turns = self.turns_right(tiles);
        let tiling = self.tiling(launcher, tiles, [columns, pieces], turns, write);
        let tiling = tiling.summing(launcher, self.left.columns())?;
        let (tiles, row_tiles) = (tiling.tiles, self.row_tiles(tiling));
        let shape = tiling.shape(pieces);
        let (right, taps) = match turns {
            true => (self.right.clone(), None),
            false => self.right_factor(launcher, tiling, pieces)?,
        };

        // Rows past a segment's end may be multiplied by its matrix, but must not be stored.
        let (reads, writes) = match self.segments {
            Some(_) => (Access::Shifted, Access::Ragged),
            None => (Access::Tiled, Access::Tiled),
        };
        let of_left = (self.left).reader(tiles, [tiling.rows, tiling.depth], reads, taps.is_some());
        let of_right = match turns {
            true => TileReader::new(
                tiles,
                Matrices::of(&right),
                tiling.right_step(),
                Access::Tiled,
            )
            .turned_for(of_left.layout()),
            false => tiling.right_reader(&right),
        };
        let of_out = TileWriter::new(Matrices::of(out), shape, writes, write);
        let winners = self.maxout.and_then(|maxout| maxout.winners);
        let of_winners =
            winners.map(|winners| TileWriter::new(Matrices::of(winners), shape, writes, write));
        let staging =
            of_out.shared_bytes() + of_winners.as_ref().map_or(0, TileWriter::shared_bytes);
        let tiling = tiling.staged(launcher, [&of_left, &of_right], of_left.layout(), staging);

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
        let bias_width = self.bias.map_or(1, |bias| {
            tiles
                .run()
                .min(launcher.vector_width_dividing(bias.dtype, columns * pieces))
        });
        // SAFETY: tile sources and targets keep to their matrices, and `Strided` to the bias. The
        // right factor has a matrix for each segment or tap.
        unsafe {
            project::launch_unchecked::<Stored, Acc, Written, Loaded, IndexType, Width, BiasWidth>(
                launcher.client(),
                grid.count,
                grid.dim,
                grid.address,
                self.left.arg(&of_left),
                of_right.arg(),
                self.bias.map(|bias| Strided::row_major(bias, bias_width)),
                of_out.arg(),
                of_winners.map(|writer| writer.arg()),
                ScheduleLaunch::new(
                    row_tiles,
                    column_tiles,
                    column_tiles * BAND,
                    taps.unwrap_or(1),
                    self.segment_count(),
                    self.segments.map(DeviceSegments::arg),
                ),
                tiling,
                pieces,
                types,
                tiles.width,
                bias_width,
            );
        }
        Ok(())
    }
}

impl Tiling {
    fn right_step(self) -> [usize; 2] {
        [self.depth, self.columns]
    }

    fn right_reader(self, right: &TensorHandle) -> TileReader<'_> {
        TileReader::right_factor(
            self.tiles,
            Matrices::of(right),
            self.right_step(),
            Access::Tiled,
        )
    }
}

/// Which tile each job is.
#[derive(CubeType, CubeLaunch)]
struct Schedule {
    row_tiles: usize,
    column_tiles: usize,
    band_jobs: FastDivmod<usize>,
    /// The matrices of the right factor that each tile sums over.
    taps: usize,
    segments: usize,
    boundaries: Optional<Boundaries>,
}

#[cube]
impl Schedule {
    fn jobs(&self) -> usize {
        self.row_tiles * self.column_tiles
    }

    /// A job's row and column among the tiles. Jobs go down a band's columns in turn.
    fn tile(&self, job: usize) -> (usize, usize) {
        let (band, within) = self.band_jobs.div_mod(job);
        let height = (self.row_tiles - band * BAND).min(BAND);
        // Only the last band pays for a division.
        let mut column = within / BAND;
        if height < BAND {
            column = within / height;
        }
        (band * BAND + within - column * height, column)
    }

    /// The rows of a row of tiles, with their segment as the batch. There may be none.
    ///
    /// Segment `s` has the tiles from `start(s) / height + s` on. That leaves it enough, and takes
    /// no pass over the lengths.
    fn rows(&self, tile: usize, all_rows: usize, #[comptime] height: usize) -> Block {
        #[comptime]
        match &self.boundaries {
            Optional::Some(boundaries) => {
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
            Optional::None => Block::new(0usize, tile * height, 0usize, all_rows),
        }
    }
}

#[cube(launch_unchecked, explicit_define, address_type = "dynamic")]
fn project<E: Float, A: Float, O: Float, P: Float, I: Int, V: Size, B: Size>(
    left: &LeftSource,
    right: &TileSource,
    bias: &Optional<Strided<Loaded, BiasWidth>>,
    out: &mut TileTarget<Written>,
    winners: &mut Optional<TileTarget<IndexType>>,
    schedule: &Schedule,
    #[comptime] tiling: Tiling,
    #[comptime] pieces: usize,
    #[define(E, A, O, P, I)] _types: [ElemType; 5],
    #[define(V)] _width: usize,
    #[define(B)] _bias_width: usize,
) {
    let pipeline = Pipeline::new(left, right, tiling);
    let mut staging = out.staging();
    let (all_rows, tap_depth) = (out.rows(), right.rows());
    in_roles(comptime!(tiling.tiles), |role| {
        let mut backlog = Backlog::new::<Written>(&*out, comptime!(tiling.spare_registers));
        let mut gaps = Gaps::none();
        let mut turn = 0u32;
        for job in range_stepped(CUBE_POS, schedule.jobs(), CUBE_COUNT) {
            let (row_tile, column_tile) = schedule.tile(job);
            let rows = schedule.rows(row_tile, all_rows, comptime!(tiling.rows));
            let column = column_tile * comptime!(tiling.columns);
            if rows.row < rows.end_row {
                let mut sums = Accumulator::new(comptime!(tiling.shape(1)));
                let first_result = column_tile * comptime!(tiling.columns / pieces);
                if comptime!(role.multiplies) {
                    start_sums(&mut sums, bias, first_result, pieces);
                }
                let mut tap = 0usize;
                let mut depth = 0usize;
                while tap < schedule.taps {
                    let slot = pipeline.ring.slot(turn);
                    let of_left = Block::new(0usize, rows.row, tap * tap_depth + depth, all_rows);
                    if comptime!(role.loads) {
                        let of_right = Block::new(rows.batch + tap, depth, column, tap_depth);
                        pipeline.load(&slot, left, &of_left, right, &of_right);
                    }
                    if comptime!(role.mends) {
                        if depth == 0 {
                            left.find_gaps(&mut gaps, &of_left, comptime!(tiling.tiles));
                        }
                        pipeline.mend(&slot, left, right, &gaps);
                    }
                    if comptime!(role.multiplies) {
                        slot.wait();
                        let of_right = pipeline.right.stage(slot.stage);
                        sums.add_product(&pipeline.left.stage(slot.stage), &of_right);
                        backlog.advance::<Written>(out, &mut staging);
                        sums.wait_for_factors();
                        slot.release();
                    }
                    turn += 1;
                    depth += comptime!(tiling.depth);
                    tap += usize::cast_from(depth >= tap_depth);
                    depth = select(depth >= tap_depth, 0usize, depth);
                }
                if comptime!(role.multiplies) {
                    sums.wait(0usize);
                    backlog.finish::<Written>(out, &mut staging);
                    let block = Block::new(0usize, rows.row, first_result, rows.end_row);
                    if comptime!(pieces == 1) {
                        backlog.start::<Written>(out, &mut staging, &sums, &block);
                    } else {
                        let maxima = take_maxout(&sums, &block, winners, tiling, pieces);
                        backlog.start::<Written>(out, &mut staging, &maxima, &block);
                    }
                }
            }
        }
        if comptime!(role.multiplies) {
            backlog.finish::<Written>(out, &mut staging);
        }
    });
}

/// Gives the maxima, and stores the winners if they are wanted.
#[cube]
fn take_maxout(
    sums: &Accumulator,
    block: &Block,
    winners: &mut Optional<TileTarget<IndexType>>,
    #[comptime] tiling: Tiling,
    #[comptime] pieces: usize,
) -> Accumulator {
    let mut maxima = Accumulator::new(comptime!(tiling.shape(pieces)));
    let mut choices = Accumulator::new(comptime!(tiling.shape(pieces)));
    maxout(sums, &mut maxima, &mut choices);
    #[comptime]
    if let Optional::Some(winners) = winners {
        let mut staging = winners.staging();
        winners.store(&mut staging, &choices, block);
    }
    maxima
}
