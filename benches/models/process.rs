//! The coordinator's handle on one worker process.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use kindling_bench::models::job::Job;
use kindling_bench::models::record::{Record, Stage};

pub struct WorkerProcess {
    pub job: Job,
    pub record: Record,
    /// It leads a process group, so that a signal reaches the compilers that it starts too.
    child: Option<Child>,
    path: PathBuf,
    /// The file at `path`, as last read.
    json: Vec<u8>,
}

impl WorkerProcess {
    /// `record` stands until the worker writes its own at `path`.
    pub fn start(mut command: Command, job: Job, record: Record, path: PathBuf) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).process_group(0).spawn();
        let program = command.get_program().display();
        Ok(Self {
            job,
            record,
            child: Some(child.with_context(|| format!("cannot run {program}"))?),
            path,
            json: Vec::new(),
        })
    }

    /// Reads the worker's record, notices if it has died, and says whether anything has changed.
    pub fn refresh(&mut self) -> Result<bool> {
        let Some(child) = &mut self.child else {
            return Ok(false);
        };
        // Before reading, so that a worker's last words are not missed.
        let status = child.try_wait()?;
        let json = fs::read(&self.path).ok().filter(|json| *json != self.json);
        let changed = json.is_some() || status.is_some();
        if let Some(json) = json {
            (self.record, self.json) = (serde_json::from_slice(&json)?, json);
        }
        if let Some(status) = status {
            self.child = None;
            if self.record.stage != Stage::Done {
                self.fail(format!("its process ended early, with {status}"));
            }
        }
        if self.record.stage == Stage::Done {
            self.signal(libc::SIGKILL);
        }
        Ok(changed)
    }

    /// Ends the worker. The versions that it has timed keep their figures.
    pub fn fail(&mut self, error: String) {
        eprintln!("{}: {error}", self.job.title());
        (self.record.stage, self.record.error) = (Stage::Done, Some(error));
        self.signal(libc::SIGKILL);
    }

    /// If the worker is done, waits until its process has gone.
    pub fn reap(&mut self) {
        let is_done = self.record.stage == Stage::Done;
        if let Some(mut child) = self.child.take_if(|_| is_done) {
            child.wait().ok();
        }
    }

    /// Lets a waiting worker go on. If it has died instead, [`Self::refresh`] finds that.
    pub fn proceed(&mut self) {
        if let Some(input) = self.child.as_mut().and_then(|child| child.stdin.as_mut()) {
            writeln!(input).ok();
        }
    }

    pub fn suspend(&self) {
        self.signal(libc::SIGSTOP);
    }

    pub fn resume(&self) {
        self.signal(libc::SIGCONT);
    }

    fn signal(&self, signal: libc::c_int) {
        if let Some(child) = &self.child {
            // SAFETY: this touches no memory. The child is not reaped, so the id is still its own.
            unsafe { libc::killpg(child.id() as libc::pid_t, signal) };
        }
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        self.record.stage = Stage::Done;
        self.signal(libc::SIGKILL);
        self.reap();
    }
}
