//! From the workers' records to the rows of the result file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use kindling_bench::results::{self, HOST_COST, MODELS};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::case::Case;
use super::record::{BurnSetting, HostCost, Record, Run, median};

/// How far a loss may be from the reference's at any step, as a share of it. TF32 matmuls round
/// to about 0.1%, and the steps compound that.
const ALLOWED_GAP: f64 = 0.01;

/// One case. A contestant's figures are those of its fastest version whose losses agree.
#[derive(Default, Serialize)]
struct Row<'a> {
    model: &'static str,
    case: String,
    #[serde(flatten)]
    burn: Option<&'a BurnSetting>,
    torch: Option<&'a str>,
    step_us: BTreeMap<&'a str, f64>,
    peak_bytes: BTreeMap<&'a str, u64>,
    losses: BTreeMap<&'a str, &'a [f64]>,
    versions: Vec<Version<'a>>,
}

#[derive(Serialize)]
struct Version<'a> {
    contestant: &'a str,
    version: &'a str,
    step_us: Option<f64>,
    rounds_us: Vec<f64>,
    peak_bytes: Option<u64>,
    /// The largest, from the reference's curve.
    loss_gap: Option<f64>,
    /// Why it does not count.
    error: Option<String>,
}

impl<'a> Version<'a> {
    fn new(record: &Record, run: &'a Run, reference: &[f64]) -> Self {
        let gaps = run.losses.iter().zip(reference);
        let loss_gap = gaps.map(|(a, b)| (a / b - 1.0).abs()).reduce(f64::max);
        let disagrees = loss_gap.filter(|&gap| gap > ALLOWED_GAP);
        let disagrees = disagrees.map(|gap| format!("its losses are {:.1}% off", 100.0 * gap));
        let untimed = record.error.clone().filter(|_| run.rounds_us.is_empty());
        Self {
            contestant: &run.contestant,
            version: &run.version,
            step_us: median(&run.rounds_us),
            rounds_us: run.rounds_us.iter().map(|time| time.round()).collect(),
            peak_bytes: run.peak_bytes,
            loss_gap,
            error: run.error.clone().or(disagrees).or(untimed),
        }
    }
}

impl<'a> Row<'a> {
    fn new(case: &Case, records: &'a [Record]) -> Self {
        let label = case.label();
        let records = || records.iter().filter(|record| record.job == label);
        let runs = || records().flat_map(|record| record.runs.iter().map(move |run| (record, run)));
        // Kindling's curve comes first, unless it failed.
        let reference = runs().map(|(_, run)| &run.losses).find(|c| !c.is_empty());
        let mut row = Self {
            model: case.model(),
            case: case.name(),
            burn: records().find_map(|record| record.burn.as_ref()),
            torch: records().find_map(|record| record.torch.as_deref()),
            ..Self::default()
        };
        for (record, run) in runs() {
            let version = Version::new(record, run, reference.map_or(&[], Vec::as_slice));
            let (name, best) = (version.contestant, row.step_us.get(version.contestant));
            if let (Some(time), None) = (version.step_us, &version.error)
                && best.is_none_or(|&best| time < best)
            {
                row.step_us.insert(name, time);
                row.peak_bytes
                    .extend(run.peak_bytes.map(|peak| (name, peak)));
                row.losses.insert(name, &run.losses);
            }
            row.versions.push(version);
        }
        row
    }
}

#[derive(Serialize)]
struct HostRow<'a> {
    #[serde(flatten)]
    cost: &'a HostCost,
    #[serde(flatten)]
    burn: Option<&'a BurnSetting>,
}

pub struct Summary<'a> {
    records: &'a [Record],
    rows: Vec<Row<'a>>,
    host_rows: Vec<HostRow<'a>>,
}

impl<'a> Summary<'a> {
    pub fn new(cases: &[Case], records: &'a [Record]) -> Self {
        let host_rows = records.iter().flat_map(|record| {
            let burn = record.burn.as_ref();
            let costs = record.host_cost.iter();
            costs.map(move |cost| HostRow { cost, burn })
        });
        Self {
            records,
            rows: cases.iter().map(|case| Row::new(case, records)).collect(),
            host_rows: host_rows.collect(),
        }
    }

    /// Replaces the rows for which there are new times, and leaves the rest of the file.
    pub fn merge_into(&self, path: &Path) -> Result<()> {
        results::update(path, |fields| {
            for row in self.rows.iter().filter(|row| !row.step_us.is_empty()) {
                put_row(fields, MODELS, &["model", "case"], json!(row));
            }
            for row in &self.host_rows {
                put_row(fields, HOST_COST, &["op"], json!(row));
            }
        })
    }

    pub fn print(&self) {
        let show = |value: Option<f64>, decimals: usize| {
            value.map_or(String::new(), |value| format!("{value:.decimals$}"))
        };
        for row in &self.rows {
            println!("\n{}/{}", row.model, row.case);
            println!("|   step us |  peak MB | loss gap | contestant    | version |");
            for v in &row.versions {
                let error = v.error.as_ref().map(|error| format!(": FAILED, {error}"));
                println!(
                    "| {:>9} | {:>8} | {:>8} | {:13} | {}{} |",
                    show(v.step_us, 0),
                    show(v.peak_bytes.map(|bytes| bytes as f64 / 1e6), 1),
                    show(v.loss_gap, 6),
                    v.contestant,
                    v.version,
                    error.unwrap_or_default(),
                );
            }
        }
        if !self.host_rows.is_empty() {
            println!("\n| call us | stock us | ratio | launches | op |");
        }
        for HostRow { cost, .. } in &self.host_rows {
            let (ours, stock, launches) = (cost.us.kindling, cost.us.burn, cost.launches.kindling);
            let (ratio, op) = (ours / stock, &cost.op);
            println!("| {ours:7.1} | {stock:8.1} | {ratio:5.2} | {launches:8} | {op} |");
        }
    }

    /// Each Burn worker that gave out, and each contestant with no version timed and agreeing.
    pub fn failures(&self) -> Vec<String> {
        let in_torch = |record: &Record| record.runs.iter().any(|r| r.contestant.contains("torch"));
        let workers = self.records.iter().filter(|record| !in_torch(record));
        let workers = workers.filter_map(|r| Some(format!("{}: {}", r.job, r.error.as_ref()?)));
        let contestants = self.rows.iter().flat_map(|row| {
            let names = BTreeSet::from_iter(row.versions.iter().map(|v| v.contestant));
            let missing = names.into_iter().filter(|n| !row.step_us.contains_key(n));
            missing
                .map(|name| format!("{}/{}: every version of {name} failed", row.model, row.case))
        });
        workers.chain(contestants).collect()
    }
}

/// Puts `row` in the list under `key`, in place of any that has the same `identity` fields.
fn put_row(fields: &mut Map<String, Value>, key: &str, identity: &[&str], row: Value) {
    let old_rows = fields.get(key).and_then(Value::as_array);
    let mut rows = old_rows.cloned().unwrap_or_default();
    let is_same = |old: &Value| identity.iter().all(|&field| old[field] == row[field]);
    match rows.iter().position(is_same) {
        Some(index) => rows[index] = row,
        None => rows.push(row),
    }
    fields.insert(key.to_owned(), rows.into());
}
