//! How segments are cut into chunks and tiles, and which chunk a cube takes.
//!
//! Chunks and tiles start where their segment does, so no state crosses a boundary. Each has a
//! [slot](crate::families::recurrent::slots).

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::Selective;
use crate::families::recurrent::policy::selective::{
    BATCH, FEWEST_CHUNK_TILES, FEWEST_UNITS, FILLING_UNITS, MOST_HELD_STATES, ROLLED_BATCH,
    ROW_COST, SHORT_TILE, SOFTWARE_TILE, SOFTWARE_UNITS, STAGED_BYTES, STAGED_STATES, TILE_BYTES,
    UNITS,
};
use crate::families::recurrent::slots::segment_of_slot;
use crate::launch::{Launcher, accumulator};
use crate::primitives::segments::{Boundaries, DeviceSegments};

/// The numbers that a unit reads of shared memory at once.
pub(super) const QUAD: usize = 4;

/// What kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Form {
    pub units: usize,
    /// The rows of a tile: a power of two.
    pub tile: usize,
    pub states: usize,
    pub softplus: bool,
    /// Whether a plane's barrier serves the units that add up each other's terms.
    pub shares_within_planes: bool,
    /// Whether loops over the states are unrolled, which lets a walk keep them in registers.
    pub unrolls: bool,
    /// Whether the backward pass has room for its [stashes](super::stash) in shared memory.
    pub stashes: bool,
    /// The rows whose `b` and `c` a walk has in shared memory at once: a power of two.
    pub staged_rows: usize,
}

impl Form {
    pub fn staged_states(&self) -> usize {
        self.states.min(STAGED_STATES)
    }

    pub fn quads(&self) -> usize {
        self.states.div_ceil(QUAD)
    }

    /// The rows that a walk loads at once.
    pub fn batch(&self) -> usize {
        let most = if self.unrolls { BATCH } else { ROLLED_BATCH };
        most.min(self.tile).min(self.staged_rows)
    }

    /// The numbers that the backward pass, which has the most, keeps in shared memory.
    fn shared_numbers(&self) -> usize {
        let projections = 2 * self.staged_states() * self.tile.next_multiple_of(QUAD);
        projections + self.channel_sums_len() + SPARE
    }
}

/// The backward pass's stashes that have a number for each state, and for each row of a tile.
const STASHES: [usize; 2] = [4, 3];
/// The numbers by which a cube agrees on its segment.
const PUBLISHED: usize = 3;
/// Room for those, and for aligning the rest.
const SPARE: usize = 32;

/// How a launch divides rows that have elements.
pub(super) struct Plan<'a> {
    pub segments: &'a DeviceSegments,
    pub form: Form,
    pub width: usize,
    /// The cubes that share each chunk's channels.
    pub blocks: usize,
    /// The rows of a chunk.
    pub chunk: usize,
}

impl<'a> Plan<'a> {
    pub fn new(launcher: &Launcher, scan: &Selective, segments: &'a DeviceSegments) -> Self {
        let (rows, width) = (scan.x.shape()[0], scan.x.shape()[1]);
        let number = accumulator(scan.x.dtype).size();
        let units = width.next_power_of_two().clamp(FEWEST_UNITS, UNITS);
        let (units, tile) = if launcher.is_software() {
            (SOFTWARE_UNITS, SOFTWARE_TILE)
        } else if rows <= SHORT_TILE * segments.counts.segments() {
            (units, SHORT_TILE)
        } else {
            (units, TILE_BYTES / number)
        };
        let mut form = Form {
            units: launcher.units_up_to(units),
            tile,
            states: scan.a.shape()[1],
            softplus: scan.softplus,
            shares_within_planes: false,
            stashes: false,
            staged_rows: 1,
            unrolls: !launcher.is_software() && scan.a.shape()[1] <= MOST_HELD_STATES,
        };
        while form.units > 1 && form.shared_numbers() * number > launcher.shared_bytes() {
            form.units /= 2;
        }
        form.shares_within_planes =
            launcher.plane() >= Some(form.span()) && launcher.syncs_planes();
        let stashed = (STASHES[0] * form.states + STASHES[1] * tile) * form.units;
        let bytes = (form.shared_numbers() + stashed) * number;
        // A multiprocessor must still hold two cubes.
        form.stashes = form.unrolls && 2 * bytes <= launcher.shared_bytes();
        let fitting = STAGED_BYTES / (form.quads() * QUAD * number);
        form.staged_rows = (1 << fitting.ilog2()).min(FEWEST_CHUNK_TILES * tile);
        let filling = (rows * width).div_ceil(launcher.multiprocessors() * FILLING_UNITS);
        let chunk = filling
            .max((rows / ROW_COST).isqrt())
            .max(FEWEST_CHUNK_TILES * tile);
        Self {
            blocks: width.div_ceil(form.units),
            chunk: chunk.next_multiple_of(tile),
            segments,
            form,
            width,
        }
    }

    /// The slots that all segments take, if each is cut into pieces of `rows` rows.
    pub fn slots(&self, rows: usize) -> usize {
        self.segments.counts.rows() / rows + self.segments.counts.segments()
    }

    pub fn cubes(&self) -> usize {
        self.slots(self.chunk) * self.blocks
    }

    pub fn arg(&self) -> ChunksLaunch {
        ChunksLaunch::new(
            self.segments.arg(),
            self.segments.counts.segments(),
            self.width,
            self.blocks,
            self.chunk,
            self.slots(self.chunk),
            self.form,
        )
    }
}

/// A [`Plan`] on the device.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Chunks {
    pub segments: Boundaries,
    pub segment_count: usize,
    pub width: usize,
    by_blocks: FastDivmod<usize>,
    pub rows: usize,
    pub slots: usize,
    #[cube(comptime)]
    pub form: Form,
}

/// A unit's channel of a cube's chunk.
#[derive(CubeType)]
pub(super) struct Chunk {
    pub slot: usize,
    pub block: usize,
    pub segment: usize,
    pub first: usize,
    pub end: usize,
    /// The slot of its first tile, among those of all tiles.
    pub first_tile: usize,
    /// False for a spare slot, which has no rows either.
    pub exists: bool,
    /// Whether it is the first of its segment, and whether it is the last.
    pub opens: bool,
    pub closes: bool,
    /// A unit past the width is not `live`. It reads the last channel, and writes nothing.
    pub channel: usize,
    pub live: bool,
}

#[cube]
impl Chunks {
    pub fn first_slot(&self, segment: usize) -> usize {
        self.segments.start(segment) / self.rows + segment
    }

    /// Every unit of the cube must call it.
    pub fn own(&self) -> Chunk {
        let (slot, block) = self.by_blocks.div_mod(CUBE_POS);
        let mut found = Shared::<[usize]>::new_slice(PUBLISHED);
        if UNIT_POS == 0 {
            let segment = segment_of_slot(&self.segments, self.segment_count, self.rows, slot);
            found[0] = segment;
            found[1] = self.segments.start(segment);
            found[2] = self.segments.end(segment);
        }
        // These decide which barriers are reached.
        let segment = workgroup_uniform_load(&found[0]);
        let start = workgroup_uniform_load(&found[1]);
        let segment_end = workgroup_uniform_load(&found[2]);

        let number = slot - start / self.rows - segment;
        let skipped = number.min((segment_end - start) / self.rows + 1) * self.rows;
        let first = (start + skipped).min(segment_end);
        let end = (first + self.rows).min(segment_end);
        let channel = block * comptime!(self.form.units) + UNIT_POS as usize;
        Chunk {
            slot,
            block,
            segment,
            first,
            end,
            first_tile: first / comptime!(self.form.tile) + segment,
            exists: (number == 0) | (first < end),
            opens: number == 0,
            closes: end == segment_end,
            channel: channel.min(self.width - 1),
            live: channel < self.width,
        }
    }
}
