//! The size of a product's tiles, and how many are in flight.

use crate::launch::{Launcher, TileKind};
use crate::primitives::policy::matmul::{
    COOPERATIVE_COLUMNS, CUBES_PER_MULTIPROCESSOR, MMA_COLUMNS, MOST_STAGES, PLAIN_SIDE,
    SHALLOW_DEPTH, SOFTWARE_SIDE, TENSOR_ROWS, TILE_OVERHEAD, WGMMA_COLUMNS,
};
use crate::primitives::tile::{AccumulatorShape, LINE_BYTES, TileReader, Tiles};

/// What barriers and alignment may take of the shared memory.
const SPARE_BYTES: usize = 2048;

/// One cube multiplies `[rows, depth]` by `[depth, columns]` in each step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tiling {
    pub tiles: Tiles,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub stages: usize,
}

impl Tiling {
    /// The largest tile.
    pub fn widest(launcher: &Launcher, tiles: Tiles) -> Self {
        let side = match launcher.is_software() {
            true => SOFTWARE_SIDE,
            false => PLAIN_SIDE,
        };
        let (rows, columns) = match tiles.kind {
            TileKind::Plain => (side * tiles.row_granule(), side * tiles.lanes),
            TileKind::Cooperative => (2 * tiles.row_granule(), COOPERATIVE_COLUMNS),
            TileKind::Mma => (TENSOR_ROWS, MMA_COLUMNS),
            TileKind::Wgmma => (TENSOR_ROWS, WGMMA_COLUMNS),
        };
        let depth = if tiles.loads_ahead() {
            LINE_BYTES / tiles.dtype.size()
        } else {
            // Padding at most doubles a tile.
            let fitting = launcher.shared_bytes() / (2 * (rows + columns) * tiles.dtype.size());
            SHALLOW_DEPTH.min(1 << fitting.max(tiles.depth_granule()).ilog2())
        };
        Self {
            tiles,
            rows,
            columns,
            depth,
            stages: 1,
        }
    }

    /// Narrows the tile to what wastes least on `columns` results, each the maximum of `pieces`.
    pub fn narrowed(self, columns: usize, pieces: usize) -> Self {
        let granule = match self.tiles.kind {
            // Bulk copies move whole lines.
            TileKind::Wgmma => LINE_BYTES / self.tiles.dtype.size(),
            _ => self.tiles.column_granule(),
        };
        let widths = (granule..=self.columns / pieces).step_by(granule);
        let cost = |width: &usize| columns.div_ceil(*width) * (width * pieces + TILE_OVERHEAD);
        Self {
            columns: widths.min_by_key(cost).unwrap_or(granule) * pieces,
            ..self
        }
    }

    /// Takes as many stages of `readers` as fit beside `other_bytes` of shared memory.
    pub fn staged(
        self,
        launcher: &Launcher,
        readers: [&TileReader; 2],
        other_bytes: usize,
    ) -> Self {
        if !self.tiles.loads_ahead() {
            return self;
        }
        let stage: usize = readers.iter().map(|reader| reader.stage_bytes()).sum();
        let room = launcher.shared_bytes() - other_bytes - SPARE_BYTES;
        let all_in_bulk = readers.iter().all(|reader| reader.is_all_in_bulk());
        Self {
            tiles: self.tiles.loading_in_bulk(all_in_bulk),
            stages: (room / stage).min(MOST_STAGES),
            ..self
        }
    }

    /// The accumulator, or what is left of it after a maxout of `pieces`.
    pub fn shape(self, pieces: usize) -> AccumulatorShape {
        AccumulatorShape::new(self.tiles, self.rows, self.columns / pieces)
    }

    /// The cubes that keep the device busy.
    pub fn resident_cubes(self, launcher: &Launcher) -> usize {
        match self.tiles.loads_ahead() {
            true => launcher.multiprocessors(),
            false => launcher.multiprocessors() * CUBES_PER_MULTIPROCESSOR,
        }
    }

    /// The cubes to launch for `jobs` tiles. Those that load ahead are persistent: they take many
    /// in turn, and load the next while they store the last.
    pub fn cubes(self, launcher: &Launcher, jobs: usize) -> usize {
        match self.tiles.loads_ahead() {
            true => jobs.min(self.resident_cubes(launcher)),
            false => jobs,
        }
    }
}
