//! The size of a product's tiles, and how many are in flight.

use crate::launch::{KernelError, Launcher, TileKind, most_turns};
use crate::primitives::policy::matmul::{
    COOPERATIVE_COLUMNS, CUBES_PER_MULTIPROCESSOR, MMA_COLUMNS, MOST_STAGES, PLAIN_SIDE,
    SHALLOW_DEPTH, SOFTWARE_SIDE, TENSOR_ROWS, TILE_OVERHEAD, WGMMA_COLUMNS, WORKING_REGISTERS,
};
use crate::primitives::tile::{AccumulatorShape, LINE_BYTES, SharedLayout, TileReader, Tiles};

/// What barriers and alignment may take of the shared memory.
const SPARE_BYTES: usize = 2048;
/// The turns that a unit's loops may take before and after its sum.
const SPARE_TURNS: usize = 1024;

/// One cube multiplies `[rows, depth]` by `[depth, columns]` in each step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tiling {
    pub tiles: Tiles,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub stages: usize,
    /// The registers in which a multiplier may keep a backlog of results.
    pub spare_registers: usize,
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
            spare_registers: 0,
        }
    }

    /// Narrows the tile to what wastes least on `columns` results, each the maximum of `pieces`.
    ///
    /// Bulk copies move whole lines, so a tile that has a neighbour is at least one line wide. Its
    /// last line may overlap the one before, unless it must be `in_lines`.
    pub fn narrowed(self, columns: usize, pieces: usize, in_lines: bool) -> Self {
        let cost = |width: &usize| columns.div_ceil(*width) * (width * pieces + TILE_OVERHEAD);
        let widths = self.widths(columns, pieces, in_lines);
        let width = widths.min_by_key(cost);
        Self {
            columns: width.unwrap_or(self.granule(in_lines)) * pieces,
            ..self
        }
    }

    /// Narrower tiles, if a fixed number of rows gives too few of these, with `jobs` for each column
    /// of tiles. The other arguments are those of [`Self::narrowed`].
    pub fn spread(
        self,
        launcher: &Launcher,
        jobs: usize,
        columns: usize,
        pieces: usize,
        in_lines: bool,
    ) -> Option<Self> {
        let is_few = |width: &usize| jobs * columns.div_ceil(*width) <= launcher.multiprocessors();
        let applies = launcher.has_fixed_rows && self.tiles.loads_ahead();
        let narrowest = self.widths(columns, pieces, in_lines).find(is_few);
        narrowest.filter(|_| applies).map(|width| Self {
            columns: width * pieces,
            ..self
        })
    }

    /// Half as tall, on half the multipliers, if there can be so few.
    pub fn halved(self) -> Option<Self> {
        let rows = self.rows / 2;
        (self.tiles.halved()).map(|tiles| Self {
            tiles,
            rows,
            ..self
        })
    }

    /// The widths that a tile's results may have, from the narrowest up to the present one.
    fn widths(self, columns: usize, pieces: usize, in_lines: bool) -> impl Iterator<Item = usize> {
        let (granule, narrowest) = (self.granule(in_lines), self.granule(true).min(columns));
        let widths = (granule..=self.columns / pieces).step_by(granule);
        widths.filter(move |width| *width >= narrowest)
    }

    /// What the width of a tile's results must be a multiple of.
    fn granule(self, in_lines: bool) -> usize {
        match self.tiles.kind {
            TileKind::Wgmma if in_lines => LINE_BYTES / self.tiles.dtype.size(),
            _ => self.tiles.column_granule(),
        }
    }

    /// Keeps a sum of `terms` within the turns that the device lets a unit's loops take.
    ///
    /// A step is one turn, and its product and its column sums are each a loop over the depth. Only
    /// a long sum has those unrolled, since that takes longer to compile.
    pub fn summing(mut self, launcher: &Launcher, terms: usize) -> Result<Self, KernelError> {
        let Some(turns) = most_turns(launcher.client().properties()) else {
            return Ok(self);
        };
        let (steps, turns) = (terms.div_ceil(self.depth), turns - SPARE_TURNS);
        if steps > turns {
            return Err(KernelError::Argument(format!(
                "a sum of {terms} products is longer than the limit of {} on lavapipe, \
                 the software Vulkan driver; use Flex or a GPU",
                turns * self.depth
            )));
        }
        self.tiles.unrolls_depth = steps * (1 + 2 * (self.depth + 1)) > turns;
        Ok(self)
    }

    /// Takes as many stages of `readers` as fit beside `other_bytes` of shared memory. `left` is the
    /// left factor as it is multiplied.
    pub fn staged(
        self,
        launcher: &Launcher,
        readers: [&TileReader; 2],
        left: SharedLayout,
        other_bytes: usize,
    ) -> Self {
        if !self.tiles.loads_ahead() {
            return self;
        }
        let stage: usize = readers.iter().map(|reader| reader.stage_bytes()).sum();
        let room = launcher.shared_bytes() - other_bytes - SPARE_BYTES;
        let tiles = (self.tiles)
            .loading_in_bulk(readers.iter().all(|reader| reader.is_all_in_bulk()))
            .mending(readers.iter().any(|reader| reader.needs_menders()));
        let sums = self.rows * self.columns / tiles.units;
        // Fragments that pass through registers take about as many again for their addresses.
        let fragments = match left.suits_wgmma() {
            true => 0,
            false => 2 * left.bytes() / size_of::<u32>() / tiles.units,
        };
        let registers = match launcher.moves_registers() {
            true => tiles.registers(),
            false => tiles.registers_at_launch(),
        };
        Self {
            tiles,
            stages: (room / stage).min(MOST_STAGES),
            spare_registers: registers.saturating_sub(sums + fragments + WORKING_REGISTERS),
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
