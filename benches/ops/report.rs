//! The result file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use kindling_bench::results::{self, HOST_COST, MODELS, Machine};
use kindling_catalogue::{Class, Cost};
use serde::Serialize;
use serde_json::{Map, Value};

use super::Job;

#[derive(Clone, Copy)]
pub struct Figures {
    pub microseconds: f64,
    pub peak_bytes: u64,
    /// The GPU's core clock just after the timing, under the same load.
    pub clock_mhz: Option<u32>,
}

/// What was measured of one pass of one case.
pub struct Pass {
    pub name: &'static str,
    cost: Cost,
    kindling: Figures,
    pub fastest_stock: Option<Figures>,
    /// Each stock version's time.
    pub stock: BTreeMap<String, f64>,
    /// The stock versions whose values were wrong.
    pub wrong: Vec<String>,
    /// The stock versions that panicked.
    pub failed: Vec<String>,
}

impl Pass {
    pub fn new(name: &'static str, cost: Cost, kindling: Figures) -> Self {
        Self {
            name,
            cost,
            kindling,
            fastest_stock: None,
            stock: BTreeMap::new(),
            wrong: Vec::new(),
            failed: Vec::new(),
        }
    }
}

#[derive(Serialize)]
struct Row<'a> {
    op: &'a str,
    case: &'a str,
    class: Class,
    dtype: &'a str,
    pass: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<usize>,
    flops: usize,
    /// `burn` is the fastest of `burn_versions`.
    us: BTreeMap<&'a str, f64>,
    peak_bytes: BTreeMap<&'a str, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    clock_mhz: BTreeMap<&'a str, u32>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    burn_versions: BTreeMap<String, f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    wrong: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failed: Vec<String>,
}

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    machine: Machine,
    /// Flex has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy_gb_per_s: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tiny: bool,
    /// PyTorch's version, if the file that this goes on from has its figures.
    #[serde(skip_serializing_if = "Option::is_none")]
    torch: Option<Value>,
    /// The commit at which the peers were timed, if some rows keep them from an earlier run.
    #[serde(skip_serializing_if = "Option::is_none")]
    peers_commit: Option<Value>,
    /// The commit of the file that this goes on from.
    #[serde(skip)]
    earlier_commit: Option<Value>,
    /// As JSON, since the rows of an earlier run have PyTorch's keys too.
    cases: Vec<Value>,
}

impl Report {
    pub fn new(machine: Machine, tiny: bool) -> Self {
        Self {
            machine,
            copy_gb_per_s: None,
            tiny,
            torch: None,
            peers_commit: None,
            earlier_commit: None,
            cases: Vec::new(),
        }
    }

    /// Goes on from the rows in the file, if there is one. They must be of this device and size.
    pub fn adopt(&mut self, path: &Path) -> Result<()> {
        let mut earlier = Map::new();
        results::update(path, |fields| earlier.clone_from(fields))?;
        let Some(Value::Array(cases)) = earlier.remove("cases") else {
            return Ok(());
        };
        let is_on_wgpu = |compiler: &str| compiler.starts_with("wgpu");
        let compiler = earlier.get("compiler").and_then(Value::as_str);
        ensure!(
            earlier
                .get("gpu")
                .is_some_and(|gpu| *gpu == *self.machine.gpu)
                && compiler.is_some_and(is_on_wgpu) == is_on_wgpu(&self.machine.compiler)
                && earlier.contains_key("tiny") == self.tiny,
            "{} has results of another device, runtime or size, so these cannot join them",
            path.display()
        );
        (self.cases, self.torch) = (cases, earlier.remove("torch"));
        self.peers_commit = earlier.remove("peers_commit");
        self.earlier_commit = earlier.remove("commit");
        self.copy_gb_per_s = earlier.get("copy_gb_per_s").and_then(Value::as_f64);
        Ok(())
    }

    pub fn has(&self, job: &Job) -> bool {
        self.cases.iter().any(|row| is_of(row, job))
    }

    /// Puts the job's rows in place of any that it has, whose peers' figures it may keep.
    pub fn add(&mut self, job: &Job, passes: Vec<Pass>, keeps_peers: bool) -> Result<()> {
        let rounded = |microseconds: f64| (microseconds * 10.0).round() / 10.0;
        let row = |pass: Pass| {
            let stock = pass.fastest_stock.map(|figures| ("burn", figures));
            let both = || [("kindling", pass.kindling)].into_iter().chain(stock);
            serde_json::to_value(Row {
                op: job.entry.name,
                case: &job.benchmark.name,
                class: job.benchmark.class,
                dtype: job.dtype.name(),
                pass: pass.name,
                bytes: (pass.cost.bytes > 0).then_some(pass.cost.bytes),
                flops: pass.cost.flops,
                us: both()
                    .map(|(name, figures)| (name, rounded(figures.microseconds)))
                    .collect(),
                peak_bytes: both()
                    .map(|(name, figures)| (name, figures.peak_bytes))
                    .collect(),
                clock_mhz: both()
                    .filter_map(|(name, figures)| Some((name, figures.clock_mhz?)))
                    .collect(),
                burn_versions: pass
                    .stock
                    .into_iter()
                    .map(|(name, time)| (name, rounded(time)))
                    .collect(),
                wrong: pass.wrong,
                failed: pass.failed,
            })
        };
        let mut rows: Vec<_> = passes.into_iter().map(row).collect::<Result<_, _>>()?;
        for row in rows.iter_mut().filter(|_| keeps_peers) {
            let is_same = |earlier: &&Value| is_of(earlier, job) && earlier["pass"] == row["pass"];
            if let Some(earlier) = self.cases.iter().find(is_same) {
                fill_in(row, earlier);
                self.peers_commit = self.peers_commit.take().or(self.earlier_commit.clone());
            }
        }
        let place = self.cases.iter().take_while(|row| !is_of(row, job)).count();
        self.cases.retain(|row| !is_of(row, job));
        self.cases.splice(place..place, rows);
        Ok(())
    }

    /// Replaces all of the file but the model benchmark's part.
    pub fn write(&self, path: &Path) -> Result<()> {
        let ours: Map<_, _> = serde_json::from_value(serde_json::to_value(self)?)?;
        results::update(path, |fields| {
            remove_op_results(fields);
            fields.extend(ours);
        })
    }

    /// Prints the rows of `jobs`.
    pub fn print(&self, jobs: &[Job]) {
        let copy = self
            .copy_gb_per_s
            .map(|speed| format!(": a copy runs at {speed} GB/s"));
        println!("\n{}{}", self.machine.gpu, copy.unwrap_or_default());
        println!("| share | kindling us | burn us | pass | dtype | op | case |");
        let is_wanted = |row: &&Value| jobs.iter().any(|job| is_of(row, job));
        for row in self.cases.iter().filter(is_wanted) {
            let [op, case, dtype, pass] =
                ["op", "case", "dtype", "pass"].map(|key| row[key].as_str().unwrap_or(""));
            let ours = row["us"]["kindling"].as_f64().unwrap_or(f64::NAN);
            let floor = row["bytes"]
                .as_f64()
                .zip(self.copy_gb_per_s)
                .map(|(bytes, speed)| bytes / speed / 1e3);
            let share = floor.map_or(String::new(), |floor| format!("{:.2}", floor / ours));
            let burn = row["us"]
                .get("burn")
                .map_or(String::new(), Value::to_string);
            println!(
                "| {share:4} | {ours:7.1} | {burn:>8} | {pass:8} | {dtype:4} | {op} | {case} |"
            );
        }
    }
}

/// Leaves only the model benchmark's part in the file.
pub fn clear(path: &Path) -> Result<()> {
    results::update(path, remove_op_results)
}

/// Whether the file has the rows of `job`.
pub fn file_has(path: &Path, job: &Job) -> Result<bool> {
    let mut found = false;
    results::update(path, |fields| {
        let rows = fields.get("cases").and_then(Value::as_array);
        found = rows.is_some_and(|rows| rows.iter().any(|row| is_of(row, job)));
    })?;
    Ok(found)
}

fn remove_op_results(fields: &mut Map<String, Value>) {
    fields.retain(|key, _| key == MODELS || key == HOST_COST);
}

/// Adds the keys of `earlier` that `row` lacks, at any depth.
fn fill_in(row: &mut Value, earlier: &Value) {
    if let (Some(fields), Some(earlier)) = (row.as_object_mut(), earlier.as_object()) {
        for (key, value) in earlier {
            fill_in(fields.entry(key).or_insert_with(|| value.clone()), value);
        }
    }
}

fn is_of(row: &Value, job: &Job) -> bool {
    row["op"] == job.entry.name
        && row["case"] == job.benchmark.name
        && row["dtype"] == job.dtype.name()
}
