//! The tuning of the primitives.

pub(crate) mod activation {
    /// Up to this many pieces of a maxout, a unit holds all the groups of one output vector in
    /// registers.
    pub const FEW_PIECES: usize = 8;
}

pub(crate) mod cross_entropy {
    /// The vectors of logits that a unit has in flight. They share one rescaling of its sum.
    pub const LOADS: usize = 4;
    /// A row has more than a plane of units only where each would still make this many rounds of
    /// loads, which is what pays for the barriers.
    pub const ROUNDS: usize = 2;
    /// One cube sums the rows' losses. It is bound by latency, so it takes all the units it can.
    pub const REDUCING_UNITS: usize = 1024;
}

pub(crate) mod exchange {
    /// One spare vector after every this many keeps both arrangements free of bank conflicts.
    pub const VECTORS_IN_BANKS: usize = 8;
}

pub(crate) mod groups {
    /// Where CPU threads stand in for units, each one adds to the cost of every barrier.
    pub const SOFTWARE_UNITS: usize = 32;
    /// On a GPU whose planes cannot be used, this many units of a row still load whole cache lines.
    pub const COALESCED_UNITS: usize = 32;
}

pub(crate) mod prefix_sums {
    /// The consecutive terms that a unit adds up: a sector's worth.
    pub const ITEMS: usize = 8;
}

pub(crate) mod matmul {
    /// Two warpgroups of 64 rows. While one waits for its product, the other keeps the cores busy.
    pub const TENSOR_ROWS: usize = 128;
    /// The most that one `wgmma` makes. It takes 128 registers of each unit.
    pub const WGMMA_COLUMNS: usize = 256;
    /// `mma` passes both factors through registers, and older cards have less shared memory.
    pub const MMA_COLUMNS: usize = 128;
    pub const COOPERATIVE_COLUMNS: usize = 64;
    /// The rows, and the most columns, that one unit of a plain tile holds.
    pub const PLAIN_SIDE: usize = 8;
    /// The same on a software device, which takes longer to compile a kernel than to run it.
    pub const SOFTWARE_SIDE: usize = 4;
    /// The depth of one step, where shared memory is scarce and nothing is loaded ahead.
    pub const SHALLOW_DEPTH: usize = 16;
    /// What a tile costs whatever its width, in columns: mostly the loading of its left factor.
    pub const TILE_OVERHEAD: usize = 32;
    /// The registers that a multiplier needs for addresses and counters.
    pub const WORKING_REGISTERS: usize = 40;
    /// Bulk copies load windows a tap at a time, unless padding each tap to whole tiles would
    /// multiply the work by more than this.
    pub const MOST_TAP_PADDING: usize = 2;
    /// More stages than this hide no more latency.
    pub const MOST_STAGES: usize = 6;
    /// Successive cubes go down this many rows of tiles, so that the cache holds both factors.
    pub const BAND: usize = 16;
    /// Where cubes are not persistent, this many on each multiprocessor hide each other's loads.
    pub const CUBES_PER_MULTIPROCESSOR: usize = 2;
    /// Split-K takes the fewest waves of cubes that keep this many percent of the device busy.
    pub const BUSY_PERCENT: usize = 85;
    /// A shorter split writes more than it saves.
    pub const SHORTEST_SPLIT: usize = 256;
    /// The same where menders turn a factor, which makes each row take twice as long.
    pub const SHORTEST_TURNED_SPLIT: usize = 128;
    /// The partial sums that a unit has in flight.
    pub const LOADS: usize = 8;
    /// The side of the square that a cube repacks.
    pub const REPACK_SIDE: usize = 32;
}

pub(crate) mod radix_sort {
    /// Twice as many units with half the entries each take 8% longer, since they scan more counters.
    pub const UNITS: usize = 256;
    /// A unit's entries. In a tile of 4,096, the run of one digit is a cache line on average.
    pub const ITEMS: usize = 16;
    /// Without votes, each entry takes three barriers, and the masks need shared memory.
    pub const PORTABLE_ITEMS: usize = 4;
    pub const MAX_RADIX: usize = 256;
    /// Bounds what each unit of a tiny cube scans.
    pub const DIGITS_PER_UNIT: usize = 8;
    /// Up to this many tiles, counting them all in every cube is cheaper than a launch.
    pub const RECOUNTED_TILES: usize = 8;
    /// Up to this many tiles in a row, so is adding up their counts in every cube.
    pub const SUMMED_TILES: usize = 160;
    /// Few cubes scan the counts, so they are large.
    pub const SCANNING_UNITS: usize = 1024;
    /// The digits whose counts one cube scans: a sector's worth.
    pub const SCANNED_DIGITS: usize = 8;
    /// The keys or counts that a unit has in flight.
    pub const LOADS: usize = 8;
}

pub(crate) mod reduce {
    /// Where channels are adjacent in memory, a cube of `sum_partials` finishes a sector's worth.
    pub const ADJACENT_CHANNELS: usize = 8;
    /// A channel with a short sum has a cube this small, so that all the cubes are resident
    /// together.
    pub const SMALLEST_CUBE: usize = 64;
    pub const LARGEST_CUBE: usize = 1024;
    /// The loads that a unit has in flight.
    pub const LOADS: usize = 8;
    /// The most slots that every unit of a group rakes for itself: one for each plane of a large
    /// cube. Past that, a barrier costs less than the loads that it saves.
    pub const LONGEST_RAKE: usize = 32;
    /// The terms in a block of a unit's sum. A norm's widest row is then as many blocks.
    pub const SUMMED_BLOCK: usize = 256;
}

pub(crate) mod reduce_by_key {
    /// The independent loads that a unit issues before it uses any.
    pub const LOADS: usize = 4;
    /// The terms that one unit walks: a multiple of the loads that it has in flight.
    pub const CHUNK: usize = 32;
    /// The same in blocks of up to [`NARROW_BREADTH`] vectors, whose many levels make a long tile.
    pub const NARROW_CHUNK: usize = 16;
    pub const NARROW_BREADTH: usize = 2;
    /// The most vectors in a block of columns. A narrower block leaves fewer carries, and more of its
    /// gathers hit the cache. But each block reads the keys again.
    pub const BLOCK: usize = 16;
    pub const WIDE_BLOCK: usize = 32;
}

pub(crate) mod scan {
    /// Where a runtime has no plane ops, this many units stand in for a plane.
    pub const EMULATED_PLANE: usize = 8;
    /// From this many planes up, a barrier costs less than every unit's combining all their totals.
    pub const RAKED_ONCE: usize = 8;
}

pub(crate) mod segments {
    /// Segments of more rows than this are listed, as candidates for splitting across cubes.
    pub const LONG_SEGMENT: usize = 256;
}

pub(crate) mod tile {
    /// Two warpgroups.
    pub const NVIDIA_UNITS: usize = 256;
    pub const COOPERATIVE_PLANES: usize = 4;
    /// Each unit adds to the cost of a software device's barriers.
    pub const SOFTWARE_UNITS: usize = 64;
    /// The loads that a unit has in flight.
    pub const LOADS: usize = 8;
    /// The registers of a loader and of a multiplier, where the one only starts bulk copies and
    /// where it moves data itself. A loader and two multipliers must come to 504.
    pub const BULK_REGISTERS: [usize; 2] = [40, 232];
    pub const MANUAL_REGISTERS: [usize; 2] = [88, 208];
    /// A mender holds a column of the square that it turns.
    pub const MENDING_REGISTERS: [usize; 2] = [72, 216];
    /// What a unit of any other kind may use. GPUs allow about 256, but then keep too few units
    /// resident to hide their loads.
    pub const PORTABLE_REGISTERS: usize = 192;
}
