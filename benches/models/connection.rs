//! A worker's connection to the coordinator. `benches/torch_models.py` has the same.
//!
//! The worker reports through its record's file, and a line on standard input tells it to go on.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::{io, process, thread};

use anyhow::Result;
use kindling_bench::models::record::{Record, Stage};
use kindling_bench::results;

pub struct Connection {
    pub record: Record,
    path: PathBuf,
    go_ahead: Receiver<()>,
}

impl Connection {
    /// Writes `record` at `path`, and starts a thread that ends this process with the coordinator.
    pub fn open(record: Record, path: &Path) -> Result<Self> {
        let (sender, go_ahead) = mpsc::channel();
        thread::spawn(move || {
            for _ in io::stdin().lines().map_while(Result::ok) {
                sender.send(()).ok();
            }
            process::exit(1);
        });
        let mut connection = Self {
            record,
            path: path.to_owned(),
            go_ahead,
        };
        connection.report(Stage::Warming)?;
        Ok(connection)
    }

    /// Runs `measure` while no other worker runs.
    pub fn alone<T>(&mut self, measure: impl FnOnce(&mut Record) -> T) -> Result<T> {
        self.wait_in(Stage::Ready)?;
        let outcome = measure(&mut self.record);
        self.wait_in(Stage::Timed)?;
        Ok(outcome)
    }

    pub fn report(&mut self, stage: Stage) -> Result<()> {
        self.record.stage = stage;
        results::write(&self.path, &self.record)
    }

    /// Waits for the coordinator to end this process, which it does when that disturbs no timing.
    pub fn close(mut self) -> Result<()> {
        self.wait_in(Stage::Done)
    }

    fn wait_in(&mut self, stage: Stage) -> Result<()> {
        self.report(stage)?;
        Ok(self.go_ahead.recv()?)
    }
}
