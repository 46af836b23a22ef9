//! Which slots a cube takes, and how it keeps their sequences apart.
//!
//! A *job* is a tile of owned slots for one key head. It is done in *runs*, each of which streams the
//! spans of some of those slots. Long sequences get a run each, in which all other sequences read as
//! zeros. Short ones share one run, and a mask gives each other's rows a weight of 0.
//!
//! That weight does not stop an infinity or a NaN. So a cube whose shared runs met one makes a second
//! *sweep* over them, with a run for each sequence. Its steps fall where the first sweep's did, so
//! the clean sequences get the very bits that they would have had.

use cubecl::prelude::*;

use super::inputs::AttentionInputs;
use super::pipeline::Slots;
use super::policy::{SHARED_STEPS, STEPS_PER_CUBE, WAVES};
use super::spans::{Side, SpanTable, Spans};
use super::tiling::Tiling;
use crate::launch::Launcher;
use crate::primitives::tile::{Accumulator, Role, Vote};
use crate::primitives::types::Acc;

pub(super) const SWEEPS: u32 = 2;

/// The jobs of one launch.
pub(super) struct Jobs {
    side: Side,
    /// For one key head: the owned slots, and the streamed ones.
    slots: [usize; 2],
    job_slots: usize,
    splits: usize,
    count: usize,
    pub cubes: usize,
}

impl Jobs {
    /// Each job is done `splits` times over, for a share of its steps each time.
    pub fn new(
        launcher: &Launcher,
        inputs: &AttentionInputs,
        side: Side,
        tiling: Tiling,
        splits: usize,
    ) -> Self {
        let (group, sequences) = (inputs.group(), inputs.queries.counts.segments());
        let [query_rows, key_rows] = [inputs.q, inputs.k].map(|tensor| tensor.shape()[0]);
        let (slots, own_group) = match side {
            Side::Queries => ([query_rows * group, key_rows], group),
            Side::Keys => ([key_rows, query_rows * group], 1),
        };
        let steps = (slots[1] / sequences).div_ceil(tiling.step);
        // Sequences that take a run each gain nothing from being in one job.
        let job_slots = match steps > SHARED_STEPS {
            true => tiling
                .rows
                .min(slots[0].div_ceil(sequences).next_multiple_of(own_group)),
            false => tiling.rows,
        };
        let count = slots[0].div_ceil(job_slots) * inputs.key_heads() * splits;
        let fewest = match tiling.tiles.loads_ahead() {
            true => count * (steps + 1) / STEPS_PER_CUBE,
            false => count,
        };
        Self {
            side,
            slots,
            job_slots,
            splits,
            count,
            cubes: fewest.max(WAVES * launcher.multiprocessors()).min(count),
        }
    }

    pub fn arg(&self, spans: &SpanTable, tiling: Tiling) -> ScheduleLaunch {
        ScheduleLaunch::new(
            spans.arg(self.side),
            self.slots[0],
            self.slots[1],
            self.job_slots,
            self.splits,
            self.count,
            tiling.step,
        )
    }
}

/// [`Jobs`] in a kernel.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Schedule {
    pub spans: Spans,
    pub own_slots: usize,
    pub streamed_slots: usize,
    job_slots: usize,
    splits: usize,
    jobs: usize,
    #[cube(comptime)]
    step: usize,
}

#[derive(CubeType)]
pub(super) struct Job {
    head: usize,
    pub split: usize,
    origin: usize,
    /// The slots to do in this sweep, which are all those from `origin` on, or none.
    pub start: usize,
    pub end: usize,
    is_short: bool,
    is_shared: bool,
}

#[derive(CubeType)]
pub(super) struct Run {
    /// The slots that it stores, in a tile that starts with the job.
    pub own: Slots,
    /// The slots that any of those see, in a tile that starts with the first step.
    pub seen: Slots,
    pub is_shared: bool,
}

#[cube]
impl Schedule {
    /// The jobs to look at in `sweep`. Every unit must call it, in its `role`.
    pub fn jobs(&self, sweep: u32, spoiled: &Vote, #[comptime] role: Role) -> usize {
        let mut jobs = self.jobs;
        if sweep > 0 {
            jobs = select(spoiled.outcome(role), jobs, 0usize);
        }
        jobs
    }

    /// The slots from one of a run's steps to its next.
    pub fn stride(&self) -> usize {
        self.splits * comptime!(self.step)
    }

    /// Neighbouring jobs stream the same rows, which the cache then holds. Under a causal mask the
    /// last queries and the first keys take longest, so those start first.
    pub fn job(&self, index: usize, sweep: u32) -> Job {
        let tiles = (self.own_slots + self.job_slots - 1) / self.job_slots;
        let mut tile = index / self.splits % tiles;
        if comptime!(self.spans.side == Side::Queries) {
            tile = tiles - 1 - tile;
        }
        let origin = tile * self.job_slots;
        let end = (origin + self.job_slots).min(self.own_slots);
        let sequences = self.spans.sequences(origin, end - 1);
        let seen = self.spans.end(end - 1) - self.spans.start(origin);
        let is_short = (sequences > 1) & (seen <= sequences * comptime!(SHARED_STEPS * self.step));
        Job {
            head: index / self.splits / tiles,
            split: index % self.splits,
            origin,
            start: select((sweep == 0) | is_short, origin, end),
            end,
            is_short,
            is_shared: (sweep == 0) & is_short,
        }
    }

    /// The run of `job` from slot `start` on.
    pub fn run(&self, job: &Job, start: usize) -> Run {
        let side = comptime!(self.spans.side);
        let end = select(
            job.is_shared,
            job.end,
            self.spans.sequence_end(start).min(job.end),
        );
        let first_seen = self.spans.start(start);
        let anchor = select(job.is_short, self.spans.start(job.origin), first_seen);
        let first_round = first_seen - (first_seen - anchor) % self.stride();
        Run {
            own: Slots {
                head: job.head,
                group: self.spans.group(side),
                origin: job.origin,
                start,
                end,
            },
            seen: Slots {
                head: job.head,
                group: self.spans.group(comptime!(side.other())),
                origin: first_round + job.split * comptime!(self.step),
                start: first_seen,
                end: self.spans.end(end - 1),
            },
            is_shared: job.is_shared,
        }
    }
}

#[cube]
impl Run {
    /// Asks for a second sweep if one sequence may have spoiled another's `sums`. What is not finite
    /// in a streamed tile spoils its whole column, so one row tells.
    pub fn check(&self, sums: &Accumulator, spoiled: &Vote) {
        let mut total = Acc::from_int(0);
        #[unroll]
        for column in 0..comptime!(sums.shape.own_columns()) {
            total += sums.get(0usize, column);
        }
        // Fast math cannot fold a test of the bits.
        let exponent = u32::reinterpret(f32::cast_from(total)) & 0x7f80_0000;
        if self.is_shared & (exponent == 0x7f80_0000) {
            spoiled.raise();
        }
    }
}
