//! The tuning of the ops on ragged sequences.

pub(super) mod gather {
    /// The vectors that each unit takes, where each is one load. At most 32.
    pub const ITEMS: usize = 4;
}

pub(super) mod seq2col {
    /// The vectors that each unit of the forward pass takes, where each is one load.
    pub const FORWARD_ITEMS: usize = 2;
    /// Up to this window, the backward pass has the loads of all slots in flight together.
    pub const UNROLLED_WINDOW: usize = 3;
    /// From this width up, neighbouring units of the tiled backward pass use whole sectors.
    pub const FEWEST_TILED_COLUMNS: usize = 32;
    /// The rows in a unit's tile. With the window on both sides, they must fit one word of head
    /// flags.
    pub const TILE_ROWS: usize = 8;
}

pub(super) mod pool {
    /// The units in a cube, without long segments and with them. Smaller cubes finish closer
    /// together, but leave a chunk's group less depth.
    pub const UNITS: [usize; 2] = [128, 256];
    /// The most vectors of a row that one group takes, unless rows are folded.
    pub const MAX_BREADTH: usize = 64;
    /// A group deepens when its units would otherwise take more steps than this on average.
    pub const MAX_STEPS: usize = 32;
    /// A group deepens to fill the device only while its units keep this many steps.
    pub const MIN_STEPS: usize = 4;
    /// How much deeper a chunk's group is than a short segment's.
    pub const CHUNK_DEEPENING: usize = 8;

    /// The loads that a unit has in flight. The more work each takes, the more it needs.
    pub fn loads(element_bytes: usize, has_winner: bool) -> usize {
        match (element_bytes, has_winner) {
            (2, _) => 11,
            (_, true) => 8,
            (_, false) => 4,
        }
    }

    /// The columns that one cube merges: a sector's worth, which leaves the most units for depth.
    pub const MERGE_BREADTH: usize = 8;
    /// The loads that a unit has in flight while merging.
    pub const MERGE_LOADS: usize = 8;

    /// Rows of at most one sector are narrow.
    pub const NARROW_BYTES: usize = 32;
    /// The vectors that each unit copies for one window of narrow rows.
    pub const NARROW_LOADS: usize = 6;
    /// The elements that a unit reads from that window between tests for the end.
    pub const NARROW_UNROLL: usize = 4;

    /// The vectors that each unit of the backward pass takes.
    pub const BACKWARD_ITEMS: usize = 2;
    /// The cubes in a period of the batched prefetch. What they write must not push the prefetched
    /// rows out of the cache.
    pub const PERIOD: usize = 2048;
    /// A batch of prefetches is for the rows from this many cubes on, as earlier ones have started
    /// already.
    pub const LEAD: usize = PERIOD / 4;
    /// With shorter segments, reads are too large a part of the traffic to gather into batches.
    pub const SHORTEST_MEAN: usize = 8;
}

pub(super) mod softmax {
    /// The units in a cube. Larger cubes wait longer at their barriers.
    pub const UNITS: usize = 128;
    /// The most bytes of a row that one group takes: a cache line.
    pub const BLOCK_BYTES: usize = 128;
    /// The same for the log sums of short segments. A broader group is less deep, and so has fewer
    /// units idle at a segment's end.
    pub const LOG_SUM_BLOCK_BYTES: usize = 512;
    /// The rows in a tile, forward and backward.
    pub const TILE_ROWS: [usize; 2] = [8, 4];
    /// The same for vectors of one or two lanes, which take few registers and need more in flight.
    pub const NARROW_TILE_ROWS: [usize; 2] = [10, 10];
    /// The forward pass of a log sum keeps no tile, so of narrow rows a unit takes this many tiles of
    /// a segment of mean length. Fewer units then stand idle, and fewer totals are merged.
    pub const LOG_SUM_TILES: usize = 2;
    /// The backward pass keeps three totals for each lane, which wider vectors have no registers
    /// for.
    pub const BACKWARD_WIDTH: usize = 4;
    /// How much deeper a chunk's group is than that of a segment of mean length.
    pub const CHUNK_DEEPENING: usize = 8;
    /// The least rows that each unit has of a chunk.
    pub const CHUNK_ROWS_A_UNIT: usize = 16;

    /// The units in a cube of the kernel for one column.
    pub const COLUMN_UNITS: usize = 128;
    /// The same forward where planes cannot sync, so that each exchange stalls the whole cube.
    pub const COLUMN_UNITS_WITH_CUBE_BARRIERS: usize = 64;
    /// The cubes of it that a multiprocessor holds, forward and backward. With one more, it spills.
    pub const COLUMN_CUBES: [usize; 2] = [5, 4];
    /// The size of a unit's run in that kernel. It has at most 32 rows, as each has a bit in one
    /// word.
    pub const RUN_BYTES: usize = 64;
}
