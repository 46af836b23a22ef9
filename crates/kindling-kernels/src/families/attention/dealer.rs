//! Handing jobs to cubes.
//!
//! Usually each cube has one job. A cube that loads ahead fills a multiprocessor, which would stand
//! idle between cubes. So it stays, and one of its loaders takes job after job from a [`Queue`].

use cubecl::prelude::*;

use super::policy::BAND;
use super::queue::{Queue, longest_first};
use super::schedule::{JOB_WORDS, Job, Schedule};
use crate::launch::{Optional, OptionalExpand};
use crate::primitives::tile::{Broadcast, Role, Tiles, Vote};

pub(super) const SWEEPS: u32 = 2;

#[derive(CubeType)]
pub(super) struct Dealer {
    /// Whether a shared run has met something that is not finite.
    pub spoiled: Vote,
    /// There is one if there is a queue.
    broadcast: Sequence<Broadcast>,
}

/// How far a unit has come.
#[derive(CubeType)]
pub(super) struct Progress {
    turn: u32,
    /// In the unit that takes tickets, the last of the cube's that the second sweep has yet to see.
    ticket: usize,
    /// Whether this sweep may have a further job.
    pub is_open: bool,
}

#[cube]
impl Progress {
    pub fn new(schedule: &Schedule) -> Progress {
        Progress {
            turn: 0u32,
            ticket: schedule.jobs,
            is_open: true,
        }
    }
}

#[cube]
impl Dealer {
    /// Every unit of the cube must call it, before the roles part.
    pub fn new(#[comptime] tiles: Tiles) -> Dealer {
        let mut broadcast = Sequence::<Broadcast>::new();
        if comptime!(tiles.loads_ahead()) {
            broadcast.push(Broadcast::new(tiles, JOB_WORDS));
        }
        Dealer {
            spoiled: Vote::new(tiles),
            broadcast,
        }
    }

    /// Every unit must call it before each sweep.
    pub fn open(&self, progress: &mut Progress, sweep: u32, #[comptime] role: Role) {
        if sweep > 0 {
            progress.is_open = self.spoiled.outcome(role);
        }
    }

    /// The cube's next job, which may be empty. Every unit must call it.
    pub fn deal(
        &self,
        progress: &mut Progress,
        schedule: &Schedule,
        sweep: u32,
        #[comptime] role: Role,
    ) -> Job {
        #[comptime]
        match &schedule.queue {
            Optional::Some(queue) => {
                let broadcast = &self.broadcast[0usize];
                if broadcast.is_sender(role) {
                    let ticket = next_ticket(progress, queue, schedule.jobs, sweep);
                    let job = redeem(ticket, queue, schedule, sweep);
                    broadcast.send(progress.turn, &job.words());
                }
                let job = Job::from_words(&broadcast.receive(progress.turn), sweep);
                progress.turn += 1;
                progress.is_open = job.exists;
                job
            }
            Optional::None => {
                // A constant that a loop carries round makes CubeCL write invalid SPIR-V.
                progress.is_open = !progress.is_open;
                // Neighbouring jobs stream the same rows, which the cache then holds.
                let (whole, side) = (CUBE_POS / schedule.splits, comptime!(schedule.spans.side));
                schedule.job(
                    longest_first(whole % schedule.tiles, schedule.tiles, side),
                    whole / schedule.tiles,
                    CUBE_POS % schedule.splits,
                    CUBE_POS < schedule.jobs,
                    sweep,
                )
            }
        }
    }
}

/// The tiles are taken a *band* at a time, and a band head by head. So all heads start on their
/// long tiles early, and yet few heads are in the cache at once.
#[cube]
fn redeem(ticket: usize, queue: &Queue, schedule: &Schedule, sweep: u32) -> Job {
    let whole = ticket.min(schedule.jobs - 1) / schedule.splits;
    let first = whole / (schedule.heads * BAND) * BAND;
    let (within, size) = (
        whole - first * schedule.heads,
        (schedule.tiles - first).min(BAND),
    );
    schedule.job(
        queue.tile(first + within % size),
        within / size,
        ticket % schedule.splits,
        ticket < schedule.jobs,
        sweep,
    )
}

/// The first sweep takes new tickets, and the second retraces them. From `jobs` on there is no job.
#[cube]
fn next_ticket(progress: &mut Progress, queue: &Queue, jobs: usize, sweep: u32) -> usize {
    let mut ticket = progress.ticket;
    if sweep == 0 {
        ticket = queue.take_ticket();
        if ticket < jobs {
            queue.link(ticket, progress.ticket);
            progress.ticket = ticket;
        }
    } else if ticket < jobs {
        progress.ticket = queue.earlier(ticket);
    }
    ticket
}
