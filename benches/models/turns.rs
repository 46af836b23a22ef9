//! A worker's side of sharing the machine: all warm up together, then each is timed alone.
//! `benches/torch_models.py` does the same.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kindling_bench::results;

use super::record::{Record, Stage};

/// Takes the lock of the run in `folder`, shared. Nothing is timed while it is held.
pub fn hold_off_timing(folder: &Path) -> Result<File> {
    let lock = File::create(folder.join("lock"))?;
    lock.lock_shared().context("cannot take the run's lock")?;
    Ok(lock)
}

/// A worker's place in the run.
pub struct Seat {
    pub record: Record,
    path: PathBuf,
    lock: File,
}

impl Seat {
    /// Begins the warm-up. The record at `path` lies in the run's folder.
    pub fn take(path: &Path) -> Result<Self> {
        let mut seat = Self {
            record: Record::default(),
            path: path.to_owned(),
            lock: hold_off_timing(path.parent().context("--record needs a folder")?)?,
        };
        seat.enter(Stage::Warming)?;
        Ok(seat)
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().expect("checked on taking the seat")
    }

    pub fn save(&self) -> Result<()> {
        results::write(&self.path, &self.record)
    }

    /// Waits until no other worker is warming up or being timed.
    pub fn wait_for_turn(&mut self) -> Result<()> {
        self.enter(Stage::Waiting)?;
        self.lock.unlock()?;
        self.lock.lock()?;
        self.enter(Stage::Timing)
    }

    /// Ends the turn, and idles until the run closes standard input: leaving the GPU is work
    /// that would disturb the next worker.
    pub fn leave(mut self) -> Result<()> {
        self.enter(Stage::Done)?;
        self.lock.unlock()?;
        io::copy(&mut io::stdin(), &mut io::sink())?;
        Ok(())
    }

    fn enter(&mut self, stage: Stage) -> Result<()> {
        self.record.stage = stage;
        self.save()
    }
}
