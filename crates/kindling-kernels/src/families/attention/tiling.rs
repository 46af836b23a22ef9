//! Choosing the largest tiles that a device has the registers and the shared memory for.

use cubecl::prelude::*;

use super::policy::{FEW_LOADER_REGISTERS, OTHER_REGISTERS, STAGES};
use super::shapes::{self, Shape};
use super::spans::Side;
use crate::launch::{KernelError, Launcher, MatmulPrecision, TensorHandle, TileKind, accumulator};
use crate::primitives::tile::{
    Access, AccumulatorShape, Matrices, TileReader, TileSource, TileWriter, Tiles, Write,
};

/// Every kind of tile takes heads that are padded to a multiple of this.
const DIM_GRANULE: usize = 16;
/// In a mask, a unit's own columns are the bits of one word.
pub(super) const MOST_COLUMNS: usize = 32;

/// A cube owns `rows` slots, and streams `step` at a time past them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tiling {
    pub tiles: Tiles,
    /// The side that is owned.
    pub side: Side,
    pub rows: usize,
    pub step: usize,
    /// The padded dim of `q` and `k`, and that of `v`.
    pub dims: [usize; 2],
    pub own_stages: usize,
    pub stages: usize,
    /// Whether the loaders [only start copies](TileReader::only_starts_copies).
    pub only_copies: bool,
    /// Whether a step's last products and the next step's first are in flight together.
    pub overlaps: bool,
}

impl Tiling {
    pub fn scores(self) -> AccumulatorShape {
        AccumulatorShape::new(self.tiles, self.rows, self.step)
    }

    /// The sums of a result that has the `which`th of the dims.
    pub fn sums(self, which: usize) -> AccumulatorShape {
        AccumulatorShape::new(self.tiles, self.rows, self.dims[which])
    }

    /// The pairs of queries whose stats are streamed with a step.
    pub fn streamed_pairs(self) -> usize {
        usize::from(self.side == Side::Keys) * self.step.div_ceil(2)
    }

    /// Readers of `rows` slots of each of `tensors`, which have the dims in order.
    fn readers<'a>(self, tensors: &[&'a TensorHandle], rows: usize) -> Vec<TileReader<'a>> {
        let reader = |(&tensor, dim): (&&'a TensorHandle, usize)| {
            TileReader::new(
                self.tiles,
                Matrices::by_heads(tensor),
                [rows, dim],
                Access::Ragged,
            )
        };
        tensors.iter().zip(self.dims).map(reader).collect()
    }
}

/// The tensors of one launch. Each list has one with the dim of `q`, and then one with that of `v`.
pub(super) struct Operands<'a> {
    pub side: Side,
    /// The forward pass has only the first.
    pub own: &'a [&'a TensorHandle],
    pub streamed: [&'a TensorHandle; 2],
    pub results: [Option<&'a TensorHandle>; 2],
}

impl<'a> Operands<'a> {
    /// The best tiling that fits, which is no taller than `most_rows` if it can be helped.
    pub fn tiling(&self, launcher: &Launcher, most_rows: usize) -> Result<Tiling, KernelError> {
        let dtype = self.streamed[0].dtype;
        let dims = self
            .streamed
            .map(|tensor| tensor.shape()[2].next_multiple_of(DIM_GRANULE));
        // Scores are exponentiated, which would magnify the rounding of TF32.
        let exact = launcher
            .clone()
            .with_matmul_precision(MatmulPrecision::Exact);
        let mut fastest = Tiles::new(&exact, dtype);
        if self.wanted().count() > 1 {
            fastest.loader_registers = Some(FEW_LOADER_REGISTERS);
        }
        let is_forward = self.own.len() == 1;
        let is_short = |shape: &Shape| shape.rows <= most_rows;
        let crowded = shapes::crowded(fastest).filter(|shape| is_forward && is_short(shape));
        let shapes = (crowded.into_iter())
            .chain(shapes::on_tensor_cores(fastest, most_rows))
            .chain(shapes::plain(launcher, dtype).filter(is_short));
        let tilings = shapes.map(|shape| Tiling {
            tiles: shape.tiles,
            side: self.side,
            rows: shape.rows,
            step: shape.step,
            dims,
            own_stages: 1,
            stages: 1,
            only_copies: false,
            overlaps: shape.overlaps,
        });
        let mut fitting = tilings
            .filter(|&tiling| self.fits_registers(tiling))
            .filter_map(|tiling| self.staged(tiling, launcher.shared_bytes()));
        fitting.next().ok_or_else(|| {
            KernelError::Argument(format!("the device has no room for heads of dims {dims:?}"))
        })
    }

    /// Whether one staging serves all the results.
    pub fn shares_staging(&self) -> bool {
        match self.results {
            [Some(first), Some(second)] => first.shape() == second.shape(),
            _ => true,
        }
    }

    /// The own tensors and the streamed ones, as a kernel takes them.
    pub fn sources(&self, tiling: Tiling) -> [SequenceArg<TileSource>; 2] {
        self.readers(tiling).map(|readers| {
            let mut sources = SequenceArg::new();
            readers.iter().for_each(|reader| sources.push(reader.arg()));
            sources
        })
    }

    pub fn writer(&self, tiling: Tiling, which: usize) -> Option<TileWriter<'a>> {
        let (result, shape) = (Matrices::by_heads(self.results[which]?), tiling.sums(which));
        Some(TileWriter::new(
            result,
            shape,
            Access::Ragged,
            Write::Assign,
        ))
    }

    pub fn tensors(&self) -> impl Iterator<Item = &'a TensorHandle> + use<'a> {
        let results = self.results.into_iter().flatten();
        self.own.iter().copied().chain(self.streamed).chain(results)
    }

    fn readers(&self, tiling: Tiling) -> [Vec<TileReader<'a>>; 2] {
        [
            tiling.readers(self.own, tiling.rows),
            tiling.readers(&self.streamed, tiling.step),
        ]
    }

    /// Which results there are.
    fn wanted(&self) -> impl Iterator<Item = usize> {
        (0..2).filter(|&which| self.results[which].is_some())
    }

    /// A unit that is down to one row can do no better.
    fn fits_registers(&self, tiling: Tiling) -> bool {
        let held = |shape: AccumulatorShape| shape.own_rows() * shape.own_columns();
        let sums: usize = self.wanted().map(|which| held(tiling.sums(which))).sum();
        // There is a tile of scores for each own tensor, and a left factor of halves for each result.
        // Those can take the scores' place, unless products overlap.
        let scores = held(tiling.scores());
        let factors = match (tiling.overlaps, tiling.tiles.kind) {
            (true, _) => self.wanted().count(),
            (false, TileKind::Wgmma) => 0,
            (false, _) => 1,
        };
        let needed = sums + self.own.len() * scores + factors * scores / 2 + OTHER_REGISTERS;
        let fits = needed <= tiling.tiles.registers() || tiling.scores().own_rows() == 1;
        fits && tiling.scores().own_columns() <= MOST_COLUMNS
    }

    /// `tiling` with as many stages as are of use, if it fits `room` bytes of shared memory.
    fn staged(&self, tiling: Tiling, room: usize) -> Option<Tiling> {
        let (scores, sum_size) = (tiling.scores(), accumulator(tiling.tiles.dtype).size());
        let for_result = |which| tiling.sums(which).shared_bytes() + scores.register_tile_bytes();
        let staging = |which| self.writer(tiling, which).map_or(0, |to| to.shared_bytes());
        let stagings = if self.shares_staging() { 1 } else { 2 };
        let fixed = self.wanted().map(for_result).sum::<usize>()
            + self.wanted().take(stagings).map(staging).sum::<usize>()
            + self.own.len() * scores.shared_bytes()
            + scores.row_reduce_slots() * sum_size
            + tiling.tiles.spare_bytes();
        let readers = self.readers(tiling);
        let only_copies = readers.iter().flatten().all(TileReader::only_starts_copies);
        let [own, streamed] =
            readers.map(|readers| readers.iter().map(TileReader::stage_bytes).sum::<usize>());
        let streamed = streamed + tiling.streamed_pairs() * 4 * sum_size;
        let choices: &[[usize; 2]] = match tiling.tiles.loads_ahead() {
            true => &STAGES,
            false => &[[1, 1]],
        };
        let fits = |stages: &&[usize; 2]| fixed + stages[0] * own + stages[1] * streamed <= room;
        choices
            .iter()
            .find(fits)
            .map(|&[own_stages, stages]| Tiling {
                own_stages,
                stages,
                only_copies,
                ..tiling
            })
    }
}
