//! Sharing the machine between the workers.
//!
//! Warming up is minutes of compiling on one core, so all workers do it at once. As soon as a
//! version is warm, the other workers are suspended and it is timed alone. No figure waits for a
//! slower version, or is lost with it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use kindling_bench::models::job::Job;
use kindling_bench::models::record::{Record, Stage};

use super::process::WorkerProcess;

const POLL: Duration = Duration::from_millis(100);
/// Only one worker is watched while it is timed, and all the others wait for it.
const POLL_WHILE_TIMING: Duration = Duration::from_millis(20);
/// How long the GPU gets to finish what the suspended workers had queued.
const DRAIN: Duration = Duration::from_millis(150);

pub struct WorkerPool {
    folder: PathBuf,
    workers: Vec<WorkerProcess>,
}

impl WorkerPool {
    /// The workers' records go in `folder`.
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            workers: Vec::new(),
        }
    }

    /// Starts a worker that is to run `versions`. `command` is given the path of its record.
    pub fn start(
        &mut self,
        job: Job,
        versions: &[&str],
        command: impl FnOnce(&Path) -> Result<Command>,
    ) -> Result<()> {
        let path = self.folder.join(format!("{}.json", self.workers.len()));
        let record = Record::of_versions(versions);
        let worker = WorkerProcess::start(command(&path)?, job, record, path)?;
        self.workers.push(worker);
        Ok(())
    }

    /// Runs every worker to its end, and gives `keep` the records whenever they grow.
    pub fn run(
        &mut self,
        warm_up_limit: Duration,
        timing_limit: Duration,
        mut keep: impl FnMut(&[(Job, Record)]) -> Result<()>,
    ) -> Result<()> {
        let started = Instant::now();
        while self.in_stage(Stage::Done).len() < self.workers.len() {
            thread::sleep(POLL);
            let mut changed = false;
            for worker in &mut self.workers {
                changed |= worker.refresh()?;
                if worker.record.stage == Stage::Warming && started.elapsed() > warm_up_limit {
                    worker.fail("it was not yet warm at --warm-up-limit".to_owned());
                    changed = true;
                }
            }
            // Leaving the GPU is work too, which must be over before anything is timed.
            self.workers.iter_mut().for_each(WorkerProcess::reap);
            if changed {
                keep(&self.records())?;
            }
            self.time_the_ready(timing_limit, &mut keep)?;
        }
        Ok(())
    }

    fn time_the_ready(
        &mut self,
        limit: Duration,
        keep: &mut impl FnMut(&[(Job, Record)]) -> Result<()>,
    ) -> Result<()> {
        let (ready, warming) = (self.in_stage(Stage::Ready), self.in_stage(Stage::Warming));
        if ready.is_empty() {
            return Ok(());
        }
        warming.iter().for_each(|&i| self.workers[i].suspend());
        thread::sleep(DRAIN);
        for &index in &ready {
            time(&mut self.workers[index], limit)?;
            keep(&self.records())?;
        }
        warming.iter().for_each(|&i| self.workers[i].resume());
        for index in self.in_stage(Stage::Timed) {
            self.workers[index].record.stage = Stage::Warming;
            self.workers[index].proceed();
        }
        Ok(())
    }

    fn in_stage(&self, stage: Stage) -> Vec<usize> {
        let indices = 0..self.workers.len();
        Vec::from_iter(indices.filter(|&index| self.workers[index].record.stage == stage))
    }

    pub fn records(&self) -> Vec<(Job, Record)> {
        let copy = |worker: &WorkerProcess| (worker.job.clone(), worker.record.clone());
        self.workers.iter().map(copy).collect()
    }
}

fn time(worker: &mut WorkerProcess, limit: Duration) -> Result<()> {
    let started = Instant::now();
    worker.proceed();
    while worker.record.stage == Stage::Ready {
        thread::sleep(POLL_WHILE_TIMING);
        worker.refresh()?;
        if worker.record.stage == Stage::Ready && started.elapsed() > limit {
            worker.fail("its timing did not end".to_owned());
        }
    }
    worker.reap();
    Ok(())
}
