//! The tuning of the recurrences with a state, which was done on Hopper.

pub(super) mod causal_conv {
    #[derive(Clone, Copy)]
    pub struct Tuning {
        /// The most weights and channels that a unit holds, which limit its vectors.
        pub weights: usize,
        pub channels: usize,
        /// The most rows and bytes that a unit loads of an input at once. It holds that twice.
        pub loads: usize,
        pub batch_bytes: usize,
        /// Runs are so long that there is a unit for one in this many that the device could hold.
        pub occupancy: usize,
        /// But a unit takes no more of an input than this, unless its window needs a longer run.
        pub run_bytes: usize,
    }

    /// Short runs keep the rows that are in flight close together in memory, which is faster.
    pub const FORWARD: Tuning = Tuning {
        weights: 32,
        channels: 4,
        loads: 8,
        batch_bytes: 128,
        occupancy: 2,
        run_bytes: 256,
    };
    /// A unit also holds the weights' gradients and a window of the rows' gradients. Each run leaves
    /// partial sums, so there is only one wave.
    pub const BACKWARD: Tuning = Tuning {
        weights: 16,
        channels: 8,
        loads: 4,
        batch_bytes: 32,
        occupancy: 4,
        run_bytes: usize::MAX,
    };
    /// Left to itself, the backward kernel takes a few registers too many for a second cube.
    pub const BACKWARD_CUBES: usize = 2;
    /// A software device has no latency to hide, and compiles slowly.
    pub const SOFTWARE_LOADS: usize = 2;
    /// The rows of a run. A short one spends its time on the weights and on the rows before it, and
    /// a long one adds up rounding errors in the weights' gradients.
    pub const SHORTEST_RUN: usize = 16;
    pub const LONGEST_RUN: usize = 256;
    /// A run may always be this many windows long, since it loads one window more than it writes.
    pub const RUN_WINDOWS: usize = 4;
}

pub(super) mod selective {
    /// The channels of a cube, which share each row's `b` and `c`.
    pub const UNITS: usize = 128;
    pub const FEWEST_UNITS: usize = 32;
    /// What a unit holds of each quantity in a tile. The backward pass has ten in registers.
    pub const TILE_BYTES: usize = 64;
    /// The rows of a tile where segments have about one row each, as they do in generation.
    pub const SHORT_TILE: usize = 2;
    /// A software device pays dearly for each unit at a barrier, and compiles slowly.
    pub const SOFTWARE_UNITS: usize = 16;
    pub const SOFTWARE_TILE: usize = 4;
    /// The most states that a walk holds in registers. The backward pass's has five numbers of each.
    pub const MOST_HELD_STATES: usize = 32;
    /// The rows that a walk loads at once, where it holds the states in registers and elsewhere.
    pub const BATCH: usize = 4;
    pub const ROLLED_BATCH: usize = 2;
    /// What a walk has of `b`, and of `c`, in shared memory. Each refill stalls the cube.
    pub const STAGED_BYTES: usize = 2 << 10;
    /// The states whose `b` and `c` the backward pass has in shared memory at once.
    pub const STAGED_STATES: usize = 16;
    /// Chunks are so long that each multiprocessor gets about this many units, which is a few waves.
    /// Shorter ones spend more on the carry, and longer ones on the last wave.
    pub const FILLING_UNITS: usize = 1536;
    /// A chunk's summary is as large as a tile's checkpoint, so it should stand for several.
    pub const FEWEST_CHUNK_TILES: usize = 4;
    /// A row of a chunk takes about as long as this many steps of the carry between chunks. Both
    /// are serial, so their sum is least for chunks of `sqrt(rows / this)` rows.
    pub const ROW_COST: usize = 4;
    /// The summaries that the carry loads at once, forward and backward. One at a time, it takes at
    /// least twice as long.
    pub const CARRIED: [usize; 2] = [12, 16];
    /// The neighbouring channels that the carry takes together: one line of memory. With a sector,
    /// it takes nearly twice as long.
    pub const CARRY_CHANNELS: usize = 32;
}

pub(super) mod chunked {
    /// The rows of a chunk, where tensor cores multiply: what one warpgroup takes at once.
    pub const TENSOR_CORE_SIDE: usize = 64;
    /// Without them, the products within a chunk cost more than a longer chunk saves.
    pub const PLAIN_SIDE: usize = 32;
    /// A software device compiles slowly, the more so the more sums each unit owns.
    pub const SOFTWARE_SIDE: usize = 16;
    pub const SMALLEST_SIDE: usize = 8;
    /// The carry cuts states into strips as narrow as this, if it would otherwise leave
    /// multiprocessors with fewer than `CARRY_CUBES` cubes.
    pub const NARROWEST_STRIP: usize = 16;
    pub const CARRY_CUBES: usize = 2;
    /// The chunks of a segment that one launch of the carry takes on a software device. lavapipe
    /// silently ends a unit's loops after 65,535 turns in all, and a chunk can take over a thousand.
    pub const SOFTWARE_LEG: usize = 32;
    /// The rows that a unit solves at once for its column of the feedback. They share each load of
    /// the rows before them.
    pub const SOLVED_ROWS: usize = 8;
    pub const FUSED_SOLVED_ROWS: usize = 16;
    pub const SOFTWARE_SOLVED_ROWS: usize = 2;
    /// The most heads of a group whose gradients one cube of the fused kernels adds up. More leave
    /// fewer partial sums, and fewer cubes to fill the device.
    pub const HEADS_PER_TILE: usize = 8;
    /// The cubes that find the weights on one multiprocessor, as many as its shared memory holds.
    pub const WEIGHING_CUBES: usize = 4;
    /// A sweep starts its long segments first if the longest is over one part in this many of a
    /// multiprocessor's share. That launches twice the cubes, half of which end at once.
    pub const LONG_SHARE: usize = 8;
    /// The chunks that a sweep has in shared memory: one that it works on, and one on its way.
    pub const SWEEP_STAGES: usize = 2;
    /// The warpgroups of a sweep that a multiprocessor's shared memory holds.
    pub const SWEEPING_WARPGROUPS: usize = 2;
    /// Segments are cut only if the longest has this many spans. That takes two or three sweeps for
    /// one, and on a full device a sweep takes about 2.5 times as long over each chunk.
    pub const FEWEST_SPANS: usize = 6;
    /// They are not cut if there are enough to fill the device this many times, since each segment
    /// then takes room for another state, and goes through it several times.
    pub const MOST_CUT_WAVES: usize = 4;
    /// The columns of a state that a cube passes from span to span: a sector of memory.
    pub const LINKED_COLUMNS: usize = 8;
    /// The entries of a span's transition that a unit loads at once.
    pub const LINK_LOADS: usize = 32;
    /// The vectors of a line that a unit takes, where a plane's units do not cover it.
    pub const LINE_VECTORS: usize = 4;
    /// Segments of at most this many rows are run a row at a time.
    pub const MOST_STEPS: usize = 2;
    /// The units that then share a column of a state. Side by side, they cover a sector of memory.
    pub const STEP_LANES: usize = 8;
}
