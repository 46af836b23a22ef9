//! The result file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use cubecl::prelude::Client;
use kindling_bench::results::{self, HOST_COST, MODELS, Machine};
use kindling_catalogue::{Class, Cost};
use serde::Serialize;
use serde_json::{Map, Value};

use super::Job;

#[derive(Clone, Copy)]
pub struct Figures {
    pub microseconds: f64,
    pub peak_bytes: u64,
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
    copy_gb_per_s: f64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tiny: bool,
    /// PyTorch's version, if the file that this goes on from has its figures.
    #[serde(skip_serializing_if = "Option::is_none")]
    torch: Option<Value>,
    /// As JSON, since the rows of an earlier run have PyTorch's keys too.
    cases: Vec<Value>,
}

impl Report {
    pub fn new(client: &Client, copy_gb_per_s: f64, tiny: bool) -> Self {
        Self {
            machine: Machine::of(client),
            copy_gb_per_s: copy_gb_per_s.round(),
            tiny,
            torch: None,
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
        ensure!(
            earlier
                .get("gpu")
                .is_some_and(|gpu| *gpu == *self.machine.gpu)
                && earlier.contains_key("tiny") == self.tiny,
            "{} has results of another device or size, so these cannot join them",
            path.display()
        );
        (self.cases, self.torch) = (cases, earlier.remove("torch"));
        Ok(())
    }

    pub fn has(&self, job: &Job) -> bool {
        self.cases.iter().any(|row| is_of(row, job))
    }

    /// Puts the job's rows in place of any that it has.
    pub fn add(&mut self, job: &Job, passes: Vec<Pass>) -> Result<()> {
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
                burn_versions: pass
                    .stock
                    .into_iter()
                    .map(|(name, time)| (name, rounded(time)))
                    .collect(),
                wrong: pass.wrong,
                failed: pass.failed,
            })
        };
        let rows: Vec<_> = passes.into_iter().map(row).collect::<Result<_, _>>()?;
        let place = self.cases.iter().take_while(|row| !is_of(row, job)).count();
        self.cases.retain(|row| !is_of(row, job));
        self.cases.splice(place..place, rows);
        Ok(())
    }

    /// Replaces all of the file but the model benchmark's part.
    pub fn write(&self, path: &Path) -> Result<()> {
        let ours: Map<_, _> = serde_json::from_value(serde_json::to_value(self)?)?;
        results::update(path, |fields| {
            fields.retain(|key, _| key == MODELS || key == HOST_COST);
            fields.extend(ours);
        })
    }

    pub fn print(&self) {
        println!(
            "\n{}: a copy runs at {} GB/s",
            self.machine.gpu, self.copy_gb_per_s
        );
        println!("| share | kindling us | burn us | pass | dtype | op | case |");
        for row in &self.cases {
            let [op, case, dtype, pass] =
                ["op", "case", "dtype", "pass"].map(|key| row[key].as_str().unwrap_or(""));
            let ours = row["us"]["kindling"].as_f64().unwrap_or(f64::NAN);
            let floor = row["bytes"]
                .as_f64()
                .map(|bytes| bytes / self.copy_gb_per_s / 1e3);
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

fn is_of(row: &Value, job: &Job) -> bool {
    row["op"] == job.entry.name
        && row["case"] == job.benchmark.name
        && row["dtype"] == job.dtype.name()
}
