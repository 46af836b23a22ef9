//! Starting the workers, watching them, and stopping any that would hold up the rest.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use kindling_bench::results;

use super::case::Case;
use super::record::{Record, Run, Stage};
use super::{Args, turns};

const POLL: Duration = Duration::from_millis(200);
/// A turn that takes this much longer than its rounds should is taken to have hung.
const TURN_GRACE: Duration = Duration::from_secs(120);
/// More rounds of `--millis` than any turn has.
const MOST_ROUNDS: u32 = 20;

pub struct Crew<'a> {
    args: &'a Args,
    folder: &'a Path,
    workers: Vec<Worker>,
    /// Held until every worker holds its own, or the first to warm up would be timed too soon.
    lock: Option<File>,
}

impl<'a> Crew<'a> {
    pub fn new(args: &'a Args, folder: &'a Path) -> Result<Self> {
        Ok(Self {
            args,
            folder,
            workers: Vec::new(),
            lock: Some(turns::hold_off_timing(folder)?),
        })
    }

    /// Runs this program again, with the same flags, as the worker for `job`.
    pub fn start_burn(&mut self, job: &str) -> Result<()> {
        // By the name that it was called as, which is how the multi-call binary picks a program.
        let mut flags = env::args_os();
        let mut command = Command::new(flags.next().context("this program has no name")?);
        command.args(["--job", job, "--record"]);
        command.arg(self.next_record()).args(flags);
        self.start(command, job, Vec::new())
    }

    /// Starts a process for each PyTorch version, since each compiles on one core.
    pub fn start_torch(&mut self, case: &Case) -> Result<()> {
        let script = results::root().join("benches/torch_models.py");
        let shown = script.display();
        ensure!(
            script.exists(),
            "{shown} is missing; run from the repository's root"
        );
        for (contestant, versions) in case.torch_versions() {
            for version in versions {
                let mut command = Command::new(&self.args.python);
                command.arg(&script).arg(case.inputs(self.folder).folder());
                command.args([contestant, version, "--device", &self.args.torch_device]);
                command.arg("--record").arg(self.next_record());
                self.start(command, &case.label(), vec![Run::new(contestant, version)])?;
            }
        }
        Ok(())
    }

    /// Waits for every worker to finish or fail, and gives `keep` the records as they grow.
    pub fn supervise(
        mut self,
        mut keep: impl FnMut(&[Record]) -> Result<()>,
    ) -> Result<Vec<Record>> {
        let warm_up_limit = Duration::from_secs(self.args.warm_up_limit as u64);
        let turn_limit = TURN_GRACE + Duration::from_millis(self.args.millis as u64) * MOST_ROUNDS;
        loop {
            thread::sleep(POLL);
            let mut changed = false;
            for worker in &mut self.workers {
                changed |= worker.check(warm_up_limit, turn_limit)?;
            }
            if !changed {
                continue;
            }
            let records = Vec::from_iter(self.workers.iter().map(|w| w.record.clone()));
            keep(&records)?;
            if records.iter().all(|r| r.stage != Stage::Starting) {
                self.lock.take();
            }
            if records.iter().all(|r| r.stage == Stage::Done) {
                return Ok(records);
            }
        }
    }

    fn next_record(&self) -> PathBuf {
        self.folder.join(format!("{}.json", self.workers.len()))
    }

    fn start(&mut self, mut command: Command, job: &str, runs: Vec<Run>) -> Result<()> {
        let process = command.stdin(Stdio::piped()).spawn();
        let program = command.get_program().display();
        self.workers.push(Worker {
            process: process.with_context(|| format!("cannot run {program}"))?,
            path: self.next_record(),
            json: Vec::new(),
            record: Record {
                job: job.to_owned(),
                runs,
                ..Record::default()
            },
            since: Instant::now(),
        });
        Ok(())
    }
}

impl Drop for Crew<'_> {
    fn drop(&mut self) {
        for worker in &mut self.workers {
            // A finished worker leaves when its input closes.
            worker.process.stdin.take();
            if worker.record.stage != Stage::Done {
                worker.process.kill().ok();
            }
        }
        for worker in &mut self.workers {
            worker.process.wait().ok();
        }
    }
}

struct Worker {
    process: Child,
    path: PathBuf,
    /// The file at `path`, as last read.
    json: Vec<u8>,
    record: Record,
    /// When the warm-up began, and later the turn.
    since: Instant,
}

impl Worker {
    /// Reads the worker's record, stops it if it is late, and says whether anything has changed.
    fn check(&mut self, warm_up_limit: Duration, turn_limit: Duration) -> Result<bool> {
        if self.record.stage == Stage::Done {
            return Ok(false);
        }
        // Before reading, so that a worker's last words are not missed.
        let status = self.process.try_wait()?;
        let changed = self.read()?;
        let spent = self.since.elapsed();
        let error = match (self.record.stage, status) {
            (Stage::Done, _) => return Ok(changed),
            (_, Some(status)) => format!("its process ended early, with {status}"),
            (Stage::Starting | Stage::Warming, _) if spent > warm_up_limit => {
                "its process was still warming up at --warm-up-limit".to_owned()
            }
            (Stage::Timing, _) if spent > turn_limit => "its turn did not end".to_owned(),
            _ => return Ok(changed),
        };
        self.process.kill()?;
        (self.record.stage, self.record.error) = (Stage::Done, Some(error));
        Ok(true)
    }

    fn read(&mut self) -> Result<bool> {
        let Some(json) = fs::read(&self.path).ok().filter(|json| *json != self.json) else {
            return Ok(false);
        };
        let record = Record {
            job: self.record.job.clone(),
            ..serde_json::from_slice(&json)?
        };
        if record.stage == Stage::Timing && self.record.stage != Stage::Timing {
            self.since = Instant::now();
        }
        (self.record, self.json) = (record, json);
        Ok(true)
    }
}
