//! Choosing the largest tiles that a device has the registers and the shared memory for.

use std::iter::successors;

use cubecl::prelude::*;

use super::pipeline::by_heads;
use super::policy::{
    MOST_STAGES, OTHER_REGISTERS, PLAIN_SIDE, SHORTEST_FULL_STEP, SOFTWARE_SIDE, STEPS,
};
use crate::launch::{KernelError, Launcher, MatmulPrecision, TensorHandle, accumulator};
use crate::primitives::tile::{
    Access, AccumulatorShape, TileReader, TileSource, TileWriter, Tiles, Write,
};

/// Every kind of tile takes heads that are padded to a multiple of this.
const DIM_GRANULE: usize = 16;

/// A cube owns `rows` slots, and streams `step` at a time past them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tiling {
    pub tiles: Tiles,
    pub rows: usize,
    pub step: usize,
    /// The padded dim of `q` and `k`, and that of `v`.
    pub dims: [usize; 2],
    pub own_stages: usize,
    pub stages: usize,
}

impl Tiling {
    pub fn scores(self) -> AccumulatorShape {
        AccumulatorShape::new(self.tiles, self.rows, self.step)
    }

    /// The sums of a result that has the `which`th of the dims.
    pub fn sums(self, which: usize) -> AccumulatorShape {
        AccumulatorShape::new(self.tiles, self.rows, self.dims[which])
    }

    /// Readers of `rows` slots of each of `tensors`, which have the dims in order.
    fn readers<'a>(self, tensors: &[&'a TensorHandle], rows: usize) -> Vec<TileReader<'a>> {
        let reader = |(&tensor, dim): (&&'a TensorHandle, usize)| {
            TileReader::new(self.tiles, by_heads(tensor), [rows, dim], Access::Ragged)
        };
        tensors.iter().zip(self.dims).map(reader).collect()
    }
}

/// The tensors of one launch. Each list has one with the dim of `q`, and then one with that of `v`.
pub(super) struct Operands<'a> {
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
        let fastest = Some(Tiles::new(&exact, dtype)).filter(|tiles| !tiles.is_plain());
        let shapes = (fastest.into_iter())
            .flat_map(|tiles| on_tensor_cores(tiles, most_rows))
            .chain(plain(launcher, dtype).filter(|&(_, rows, _)| rows <= most_rows));
        let tilings = shapes.map(|(tiles, rows, step)| Tiling {
            tiles,
            rows,
            step,
            dims,
            own_stages: 1,
            stages: 1,
        });
        let mut fitting = tilings
            .filter(|&tiling| self.fits_registers(tiling))
            .filter_map(|tiling| self.staged(tiling, launcher.shared_bytes()));
        fitting.next().ok_or_else(|| {
            KernelError::Argument(format!("the device has no room for heads of dims {dims:?}"))
        })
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
        let (result, shape) = (by_heads(self.results[which]?), tiling.sums(which));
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
        // There is a tile of scores for each own tensor, and one of halves as the next left factor.
        let scores = held(tiling.scores());
        let needed = sums + self.own.len() * scores + scores / 2 + OTHER_REGISTERS;
        needed <= tiling.tiles.registers() || tiling.scores().own_rows() == 1
    }

    /// `tiling` with as many stages as are of use, if it fits `room` bytes of shared memory.
    fn staged(&self, tiling: Tiling, room: usize) -> Option<Tiling> {
        let (scores, sum_size) = (tiling.scores(), accumulator(tiling.tiles.dtype).size());
        let for_result = |which| {
            let staging = self.writer(tiling, which).map_or(0, |to| to.shared_bytes());
            staging + tiling.sums(which).shared_bytes() + scores.register_tile_bytes()
        };
        let fixed = self.wanted().map(for_result).sum::<usize>()
            + self.own.len() * scores.shared_bytes()
            + scores.row_reduce_slots() * sum_size
            + tiling.tiles.spare_bytes();
        let [own, streamed] = (self.readers(tiling))
            .map(|readers| readers.iter().map(TileReader::stage_bytes).sum::<usize>());
        let choices: &[[usize; 2]] = match tiling.tiles.loads_ahead() {
            true => &[[2, MOST_STAGES], [2, 2], [1, MOST_STAGES], [1, 2]],
            false => &[[1, 1]],
        };
        let fits = |stages: &&[usize; 2]| fixed + stages[0] * own + stages[1] * streamed <= room;
        choices
            .iter()
            .find(fits)
            .map(|&[own_stages, stages]| Tiling {
                own_stages,
                stages,
                ..tiling
            })
    }
}

/// The tiles, the rows and the step of each shape to try, best first.
type Shape = (Tiles, usize, usize);

fn on_tensor_cores(full: Tiles, most_rows: usize) -> impl Iterator<Item = Shape> {
    successors(Some(full), |tiles| tiles.halved()).flat_map(move |tiles| {
        let (rows, is_smallest) = (tiles.row_granule(), tiles.halved().is_none());
        let suits =
            move |step: &usize| is_smallest || (rows <= most_rows && *step >= SHORTEST_FULL_STEP);
        STEPS
            .into_iter()
            .filter(suits)
            .map(move |step| (tiles, rows, step))
    })
}

fn plain(launcher: &Launcher, dtype: ElemType) -> impl Iterator<Item = Shape> + use<> {
    let full = Tiles::plain(launcher, dtype);
    let side = match launcher.is_software() {
        true => SOFTWARE_SIDE,
        false => PLAIN_SIDE,
    };
    let halved = |&[rows, step]: &[usize; 2]| match rows >= step {
        true => (rows > 1).then_some([rows / 2, step]),
        false => Some([rows, step / 2]),
    };
    let largest = [side * full.row_granule(), side * full.lanes];
    successors(Some(largest), halved).map(move |[rows, step]| {
        let mut tiles = full;
        tiles.lanes = full.lanes.min(step);
        tiles.units = full.units.min(rows * tiles.lanes);
        (tiles, rows, step)
    })
}
