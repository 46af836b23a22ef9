//! The tuning of scans and recurrences.

/// How much of each tensor a kernel can afford to hold.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub inputs: usize,
    pub units: usize,
    /// The elements that a unit holds, in an innermost scan and in an outer one.
    pub elements: [usize; 2],
    /// Present if a state has several parts or takes much arithmetic, which makes coarsened tiles pay.
    pub coarsening: Option<Coarsening>,
}

/// What a kernel has the registers for, beside the loads of its next tile.
#[derive(Clone, Copy)]
pub(crate) struct Coarsening {
    /// The sequences that a unit takes, of halves and of wider types.
    pub lanes: [usize; 2],
    /// The steps of each that it holds, likewise.
    pub steps: [usize; 2],
    /// The cubes that one multiprocessor holds.
    pub cubes: usize,
}

// The budget of each kernel.

pub const SCAN: Budget = Budget {
    inputs: 1,
    units: 128,
    elements: [32, 32],
    coarsening: None,
};
/// Where planes cannot sync, the exchanges of an innermost scan stall the whole cube.
pub const SCAN_WITH_CUBE_BARRIERS: Budget = Budget {
    units: 64,
    elements: [16, 32],
    ..SCAN
};
pub const SCAN_BACKWARD: Budget = Budget {
    inputs: 2,
    units: 128,
    elements: [32, 32],
    coarsening: None,
};
/// Exponentials take the registers that a longer run would.
pub const LOG_SUM_EXP_BACKWARD: Budget = Budget {
    inputs: 2,
    units: 256,
    elements: [16, 16],
    coarsening: None,
};
/// On halves that kernel waits on arithmetic, so a third cube is worth the registers that it spills.
pub const LOG_SUM_EXP_HALF_CUBES: usize = 3;
pub const RECURRENCE: Budget = Budget {
    inputs: 2,
    units: 256,
    elements: [16, 64],
    coarsening: Some(Coarsening {
        lanes: [2, 2],
        steps: [16, 8],
        cubes: 2,
    }),
};
pub const RECURRENCE_BACKWARD: Budget = Budget {
    inputs: 3,
    units: 256,
    elements: [16, 64],
    coarsening: Some(Coarsening {
        lanes: [2, 2],
        steps: [8, 8],
        cubes: 2,
    }),
};
pub const GATED_RECURRENCE: Budget = Budget {
    elements: [16, 32],
    coarsening: Some(Coarsening {
        lanes: [2, 1],
        steps: [8, 8],
        cubes: 2,
    }),
    ..RECURRENCE
};
pub const GATED_RECURRENCE_BACKWARD: Budget = Budget {
    inputs: 4,
    units: 256,
    elements: [16, 32],
    coarsening: Some(Coarsening {
        lanes: [2, 1],
        steps: [8, 16],
        cubes: 1,
    }),
};
/// Under Vulkan's compiler, coarsened tiles make that kernel slower.
pub const PORTABLE_GATED_RECURRENCE_BACKWARD: Budget = Budget {
    coarsening: None,
    ..GATED_RECURRENCE_BACKWARD
};
/// A processor, or a GPU emulated on one, has no latency to hide, pays dearly for each barrier, and
/// takes seconds to compile a large tile.
pub const SOFTWARE: Budget = Budget {
    inputs: 1,
    units: 32,
    elements: [8, 8],
    coarsening: None,
};

// Tiles.

pub const MOST_ITEMS: usize = 16;
/// The bytes of one step that a cube reads together in an outer scan: a cache line.
pub const LINE_BYTES: usize = 128;
/// In an outer scan each lane is a sequence with a state to exchange, so wider vectors lose.
pub const OUTER_WIDTH: usize = 4;
/// Running prefixes must give each multiprocessor this many units, or it would often stand idle.
pub const RUNNING_PREFIX_UNITS: usize = 384;
/// A unit for each lane needs this fraction of the units that fill the device.
pub const SERIAL_OCCUPANCY: usize = 4;
/// The units of a coarsened tile, in which each takes a word or two of each of many steps.
pub const COARSENED_UNITS: usize = 256;
/// Coarsened cubes narrow until they fill the device, but read at least a sector of each step.
pub const SECTOR_BYTES: usize = 32;
/// So it takes this much in each step to give every multiprocessor of a large GPU a cube.
pub const COARSENED_STEP_BYTES: usize = 8 << 10;
/// A last few idle multiprocessors cost less than narrower cubes would. This many eighths must work.
pub const BUSY_EIGHTHS: usize = 7;

/// The steps that a unit takes in a scan under a user's operator. The backward pass keeps the state
/// before each.
pub const CUSTOM_RUN: usize = 16;
/// Where a run is contiguous it is one sector, or those of all resident units would not fit
/// the first-level cache.
pub const CUSTOM_RUN_BYTES: usize = SECTOR_BYTES;

// Halos.

/// A halo is read twice, so a partition is at least this many times as long, and at most this many.
/// On CUDA a look-back costs no more than those reads, and halos are not used.
pub const PARTITION_HALOS: [usize; 2] = [4, 16];

// The decoupled look-back.

/// The input that one cube of a look-back takes, in an innermost scan and in an outer one, whose
/// descriptors are larger. What all resident cubes take must fit the cache.
pub const PARTITION_BYTES: [usize; 2] = [16 << 10, 32 << 10];
/// The same in an innermost scan off CUDA, where a look-back takes longer.
pub const PORTABLE_PARTITION_BYTES: usize = 48 << 10;
/// The same where an outer scan has few chains, so that fewer partitions of each wait on each other.
pub const FEW_CHAINS_PARTITION_BYTES: usize = 64 << 10;
/// A look-back is bound by how much data waits on each descriptor, so where the operator leaves
/// registers free its tiles are larger. These are the units of such a tile.
pub const LARGE_TILE_UNITS: usize = 128;
/// The elements that each unit holds in an innermost scan.
pub const LARGE_INNERMOST_ELEMENTS: usize = 64;
/// The same in an outer scan, of halves and of words.
pub const LARGE_OUTER_ELEMENTS: [usize; 2] = [32, 64];
/// A forced look-back has partitions of this many tiles, so that small tests reach every part of
/// it.
pub const FORCED_PARTITION_TILES: usize = 2;
/// With so few chains in an outer scan, many partitions of each are in flight, and wait on each
/// other.
pub const FEW_CHAINS: usize = 4;
/// They need the longer window of a larger cube, on CUDA and off it.
pub const FEW_CHAINS_UNITS: [usize; 2] = [256, 512];
pub const FEW_CHAINS_ELEMENTS: usize = 32;
/// There each unit polls a word for each of its lanes. So vectors narrow, as far as one word, while
/// the window still has this many partitions.
pub const FEW_CHAINS_WINDOW: usize = 32;
/// How far ahead of the cubes that are starting a look-back prefetches.
pub const PREFETCH_DISTANCE_BYTES: usize = 2 << 20;
/// The polls after which a cube stops waiting for a descriptor and computes it itself.
pub const MAX_POLLS: u32 = 1024;
