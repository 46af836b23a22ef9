//! Which slots a cube takes, and how it keeps their sequences apart.
//!
//! The owned slots are cut into equal tiles, and a *job* is one of those for one key head. A cut within
//! a long sequence moves on to where that sequence's own tiles would meet. A job is done in *runs*,
//! each of which streams the spans of some of its slots. Long sequences get a run each, in which all
//! other sequences read as zeros. Short ones share a run, and a mask gives each other's rows a weight
//! of 0.
//!
//! That weight does not stop an infinity or a NaN. So a cube whose shared runs met one makes a second
//! *sweep* over them, with a run for each sequence. Its steps fall where the first sweep's did, so
//! the clean sequences get the very bits that they would have had.

use cubecl::prelude::*;

use super::inputs::AttentionInputs;
use super::pipeline::Slots;
use super::policy::{SHARED_STEPS, SPLIT_WAVES};
use super::queue::{JobQueue, Queue};
use super::spans::{Side, SpanTable, Spans};
use super::tiling::Tiling;
use crate::launch::{Launcher, Optional};
use crate::primitives::tile::{Accumulator, Vote};
use crate::primitives::types::Acc;

/// A [`Job`] passes between units as this many words.
pub(super) const JOB_WORDS: usize = 6;

/// The jobs of one launch.
pub(super) struct Jobs {
    side: Side,
    /// For one key head: the owned slots, and the streamed ones.
    slots: [usize; 2],
    job_slots: usize,
    heads: usize,
    splits: usize,
    pub queue: Option<JobQueue>,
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
        let heads = inputs.key_heads();
        // Sequences that take a run each gain nothing from being in one job. But in self-attention
        // a long one among them does most of the work, and needs whole tiles on a full device.
        let filling = match inputs.keys {
            None => slots[0] * heads * splits / (SPLIT_WAVES * launcher.multiprocessors()),
            Some(_) => 0,
        };
        let enough = slots[0].div_ceil(sequences).max(filling);
        let job_slots = match steps > SHARED_STEPS {
            true => tiling.rows.min(enough.next_multiple_of(own_group)),
            false => tiling.rows,
        };
        let tiles = slots[0].div_ceil(job_slots);
        let count = tiles * heads * splits;
        let queue = (tiling.tiles.loads_ahead())
            .then(|| JobQueue::new(launcher, side, [tiles, job_slots, own_group], count));
        Self {
            side,
            slots,
            job_slots,
            heads,
            splits,
            cubes: match queue {
                Some(_) => count.min(launcher.multiprocessors()),
                None => count,
            },
            queue,
        }
    }

    pub fn arg(&self, spans: &SpanTable, tiling: Tiling) -> ScheduleLaunch {
        let tiles = self.slots[0].div_ceil(self.job_slots);
        ScheduleLaunch::new(
            spans.arg(self.side, tiling.tiles),
            self.queue.as_ref().map(JobQueue::arg),
            self.slots[0],
            self.slots[1],
            self.job_slots,
            tiles,
            self.heads,
            self.splits,
            tiles * self.heads * self.splits,
            tiling.step,
        )
    }
}

/// [`Jobs`] in a kernel.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Schedule {
    pub spans: Spans,
    pub queue: Optional<Queue>,
    pub own_slots: usize,
    pub streamed_slots: usize,
    job_slots: usize,
    pub tiles: usize,
    pub heads: usize,
    pub splits: usize,
    pub jobs: usize,
    #[cube(comptime)]
    step: usize,
}

#[derive(CubeType)]
pub(super) struct Job {
    head: usize,
    pub split: usize,
    /// The slots to do in this sweep, which are all of the job's, or none.
    pub start: usize,
    pub end: usize,
    pub exists: bool,
    is_short: bool,
    is_shared: bool,
}

#[cube]
impl Job {
    pub fn words(&self) -> Array<usize> {
        let mut words = Array::<usize>::new(JOB_WORDS);
        words[0] = self.head;
        words[1] = self.split;
        words[2] = self.start;
        words[3] = self.end;
        words[4] = usize::cast_from(self.exists);
        words[5] = usize::cast_from(self.is_short);
        words
    }

    pub fn from_words(words: &Array<usize>, sweep: u32) -> Job {
        let is_short = words[5] != 0;
        Job {
            head: words[0],
            split: words[1],
            start: words[2],
            end: words[3],
            exists: words[4] != 0,
            is_short,
            is_shared: (sweep == 0) & is_short,
        }
    }
}

#[derive(CubeType)]
pub(super) struct Run {
    /// The slots that it stores.
    pub own: Slots,
    /// The slots that it may load, in a tile that starts with the first step. They go on to the end
    /// of their sequence, because a whole tile moves in bulk.
    pub streamed: Slots,
    /// Where the slots that it sees end.
    pub seen_end: usize,
    pub is_shared: bool,
}

#[cube]
impl Schedule {
    /// The slots from one of a run's steps to its next.
    pub fn stride(&self) -> usize {
        self.splits * comptime!(self.step)
    }

    /// `tile` must be one of the launch's, even for a job that does not exist.
    pub fn job(&self, tile: usize, head: usize, split: usize, exists: bool, sweep: u32) -> Job {
        let (start, end) = (self.cut(tile), self.cut(tile + 1));
        let first = start.min(end - 1);
        let sequences = self.spans.sequences(first, end - 1);
        let seen = self.spans.end(end - 1) - self.spans.start(first);
        let is_short = (sequences > 1) & (seen <= sequences * comptime!(SHARED_STEPS * self.step));
        Job {
            head,
            split,
            start: select(exists & ((sweep == 0) | is_short), start, end),
            end,
            exists,
            is_short,
            is_shared: (sweep == 0) & is_short,
        }
    }

    /// The run of `job` from slot `start` on.
    pub fn run(&self, job: &Job, start: usize) -> Run {
        let side = comptime!(self.spans.side);
        // Given SPIR-V, lavapipe makes a loop's scalar loads once more, after its last turn.
        let start = start.min(job.end - 1);
        let limit = job.end.min(start + self.job_slots);
        let end = select(
            job.is_shared,
            limit,
            self.spans.sequence_end(start).min(limit),
        );
        let first_seen = self.spans.start(start);
        let anchor = select(job.is_short, self.spans.start(job.start), first_seen);
        let mut first_round = first_seen;
        if anchor < first_seen {
            first_round -= (first_seen - anchor) % self.stride();
        }
        Run {
            own: Slots {
                head: job.head,
                group: self.spans.group(side),
                origin: start,
                start,
                end,
            },
            streamed: Slots {
                head: job.head,
                group: self.spans.group(comptime!(side.other())),
                origin: first_round + job.split * comptime!(self.step),
                start: first_seen,
                end: self.spans.end(self.spans.sequence_end(end - 1) - 1),
            },
            seen_end: self.spans.end(end - 1),
            is_shared: job.is_shared,
        }
    }

    /// The first slot of `tile`.
    fn cut(&self, tile: usize) -> usize {
        let even = (tile * self.job_slots).min(self.own_slots);
        let slot = even.min(self.own_slots - 1);
        let (start, end) = (
            self.spans.sequence_start(slot),
            self.spans.sequence_end(slot),
        );
        let moved = (even + start % self.job_slots).min(end);
        select(end - start >= self.job_slots, moved, even)
    }
}

#[cube]
impl Run {
    /// Asks for a second sweep if one sequence may have spoiled another's `sums`. What is not finite
    /// in a streamed tile spoils its whole column, so one row tells.
    pub fn check(&self, sums: &Accumulator, spoiled: &Vote) {
        if self.is_shared {
            let mut total = Acc::from_int(0);
            #[unroll]
            for column in 0..comptime!(sums.shape.own_columns()) {
                total += sums.get(0usize, column);
            }
            // Fast math cannot fold a test of the bits.
            let exponent = u32::reinterpret(f32::cast_from(total)) & 0x7f80_0000;
            if exponent == 0x7f80_0000 {
                spoiled.raise();
            }
        }
    }
}
