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

pub(crate) mod radix_sort {
    pub const UNITS: usize = 512;
    /// The entries that a cube ranks at once.
    pub const TILE: usize = 1024;
    /// Keeps the tile of a tiny cube within its registers.
    pub const MAX_ITEMS: usize = 8;
    pub const MAX_RADIX: usize = 256;
    /// A cube's time goes on the counts of all partitions and on its own tiles. The sum is least
    /// with `sqrt(tiles * this)` partitions, if a tile costs this many times what a partition's
    /// counts do.
    pub const TILE_COST: usize = 32;
    /// Up to this many tiles, counting them all in every cube is cheaper than a launch.
    pub const RECOUNTED_TILES: usize = 32;
    /// The loads of keys that a unit issues before it uses any.
    pub const LOADS: usize = 4;
    /// The counts that a unit loads at once. Few cubes run, so only this hides their latency.
    pub const COUNT_LOADS: usize = 8;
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
}

pub(crate) mod reduce_by_key {
    /// The independent loads that a unit issues before it uses any.
    pub const LOADS: usize = 4;
    /// The terms that one unit walks: a multiple of the loads that it has in flight.
    pub const CHUNK: usize = 32;
    /// The most vectors in a block of columns. A narrower block leaves more levels, and so fewer
    /// carries.
    pub const MAX_BREADTH: usize = 32;
}

pub(crate) mod scan {
    /// Where a runtime has no plane ops, this many units stand in for a plane.
    pub const EMULATED_PLANE: usize = 8;
}

pub(crate) mod segments {
    /// Segments of more rows than this are listed, as candidates for splitting across cubes.
    pub const LONG_SEGMENT: usize = 256;
}
