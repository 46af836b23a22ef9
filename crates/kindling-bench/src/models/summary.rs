//! From the workers' records to the result file, the terminal and the run's verdict.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::job::{Contestant, Job};
use super::kept::with_peers;
use super::record::{BurnSetting, FirstStep, HostCost, Record};
use super::row::{Row, Version};
use crate::results::{self, HOST_COST, MODELS};

#[derive(Serialize)]
struct HostRow<'a> {
    #[serde(flatten)]
    cost: &'a HostCost,
    #[serde(flatten)]
    burn: &'a BurnSetting,
}

/// All that a run has measured so far.
pub struct Summary<'a> {
    workers: &'a [(Job, Record)],
    versions: Vec<Version<'a>>,
    rows: Vec<Row<'a>>,
    host_rows: Vec<HostRow<'a>>,
}

impl<'a> Summary<'a> {
    /// A case's workers must be next to one another, with Kindling's first.
    pub fn new(workers: &'a [(Job, Record)]) -> Self {
        let mut summary = Self {
            workers,
            versions: Vec::new(),
            rows: Vec::new(),
            host_rows: Vec::new(),
        };
        for case in workers.chunk_by(|(a, _), (b, _)| a.label == b.label) {
            let versions = Version::all_of(case);
            let torch = case.iter().find_map(|(_, record)| record.torch.as_deref());
            for (job, record) in case {
                if let (Contestant::Kindling, Some(burn)) = (job.contestant, &record.burn) {
                    let row = Row::new(job, burn, record.first_step_s, torch, &versions);
                    let costs = record.host_cost.iter().map(|cost| HostRow { cost, burn });
                    summary
                        .rows
                        .extend((!row.step_us.is_empty()).then_some(row));
                    summary.host_rows.extend(costs);
                }
            }
            summary.versions.extend(versions);
        }
        summary
    }

    /// Replaces the rows for which there are new times, and leaves the rest of the file. A new row
    /// takes the figures of the `kept` contestants from the one that it replaces.
    pub fn merge_into(&self, path: &Path, kept: &[Contestant]) -> Result<()> {
        results::update(path, |fields| {
            for row in &self.rows {
                let identity = ["model", "case", "dtype", "tuning"];
                put_row(fields, MODELS, &identity, json!(row), kept);
            }
            for row in &self.host_rows {
                put_row(fields, HOST_COST, &["op", "tuning"], json!(row), &[]);
            }
        })
    }

    /// Prints a table for each case, and one for the host's cost.
    pub fn print(&self) {
        let show = |value: Option<f64>, decimals: usize| {
            value.map_or(String::new(), |value| format!("{value:.decimals$}"))
        };
        for case in self.versions.chunk_by(|a, b| a.job.label == b.job.label) {
            println!("\n{}", case[0].job.label);
            println!("|   step us |  peak MB | loss gap | contestant    | settings | version |");
            for v in case {
                let error = v.error.as_ref().map(|error| format!(": FAILED, {error}"));
                println!(
                    "| {:>9} | {:>8} | {:>8} | {:13} | {:8} | {}{} |",
                    show(v.step_us, 0),
                    show(v.peak_bytes.map(|bytes| bytes as f64 / 1e6), 1),
                    show(v.loss_gap, 6),
                    v.job.contestant.name(),
                    v.job.tuning.map_or("", |tuning| tuning.name()),
                    v.version,
                    error.unwrap_or_default(),
                );
            }
        }
        for (job, record) in self.workers {
            if let Some(FirstStep { cold, cached }) = record.first_step_s {
                println!(
                    "\n{}: the first step ends after {cold} s cold, and {cached} s cached",
                    job.label
                );
            }
        }
        if !self.host_rows.is_empty() {
            println!("\n| call us | stock us | ratio | launches | op | settings |");
        }
        for HostRow { cost, burn } in &self.host_rows {
            let (ours, stock, launches) = (cost.us.kindling, cost.us.burn, cost.launches.kindling);
            let (ratio, op, tuning) = (ours / stock, &cost.op, &burn.tuning);
            println!("| {ours:7.1} | {stock:8.1} | {ratio:5.2} | {launches:8} | {op} | {tuning} |");
        }
    }

    /// Each Kindling worker that gave out or has a version with no figure, and each peer that has no figure from
    /// any of its workers.
    pub fn failures(&self) -> Vec<String> {
        let mut failures = Vec::new();
        for (job, record) in self.workers {
            let is_ours = job.contestant == Contestant::Kindling;
            let stands_in = |other: &Job| {
                (&other.label, other.contestant) == (&job.label, job.contestant)
                    && (!is_ours || other.tuning == job.tuning)
            };
            let mut counted = self.versions.iter().filter(|v| v.counted_us().is_some());
            let has_figure = !record.host_cost.is_empty() || counted.any(|v| stands_in(v.job));
            if !has_figure || (is_ours && record.error.is_some()) {
                let cause = record.error.as_deref().unwrap_or("every version failed");
                failures.push(format!("{}: {cause}", job.title()));
            } else if is_ours {
                let own = self
                    .versions
                    .iter()
                    .filter(|version| stands_in(version.job));
                let failed =
                    own.filter_map(|version| Some((version.version, version.error.as_ref()?)));
                failures.extend(
                    failed.map(|(name, cause)| format!("{} ({name}): {cause}", job.title())),
                );
            }
        }
        failures.dedup();
        failures
    }
}

/// Puts `row` in the list under `key`, in place of any that has the same `identity` fields. A row
/// of the first release has no `dtype`, so a field that a row lacks matches.
fn put_row(
    fields: &mut Map<String, Value>,
    key: &str,
    identity: &[&str],
    row: Value,
    kept: &[Contestant],
) {
    let old_rows = fields.get(key).and_then(Value::as_array);
    let mut rows = old_rows.cloned().unwrap_or_default();
    let agrees = |old: &Value, field: &str| old.get(field).is_none_or(|old| *old == row[field]);
    let is_same = |old: &Value| identity.iter().all(|field| agrees(old, field));
    match rows.iter().position(is_same) {
        Some(index) => rows[index] = with_peers(row, &rows[index], kept),
        None => rows.push(row),
    }
    fields.insert(key.to_owned(), rows.into());
}

#[cfg(test)]
mod tests {
    use super::super::job::Tuning;
    use super::*;

    fn worker(contestant: Contestant, tuning: Tuning, step_us: f64, loss: f64) -> (Job, Record) {
        let job = Job {
            label: "tagger/small".to_owned(),
            dtype: "f32".to_owned(),
            contestant,
            tuning: Some(tuning),
        };
        let record = json!({
            "burn": {"tuning": tuning.name()},
            "runs": [{"version": "plain", "losses": [loss], "rounds_us": [step_us]}],
        });
        (job, serde_json::from_value(record).unwrap())
    }

    fn workers() -> Vec<(Job, Record)> {
        vec![
            worker(Contestant::Kindling, Tuning::Default, 12.0, 1.0),
            worker(Contestant::Kindling, Tuning::Tuned, 9.0, 1.0),
            worker(Contestant::Burn, Tuning::Default, 30.0, 1.0),
            worker(Contestant::Burn, Tuning::Tuned, 23.0, 1.0),
        ]
    }

    /// The tuning and the step times of each row, once `workers` are merged into `old_rows`.
    fn merged(workers: &[(Job, Record)], old_rows: Value) -> Value {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("results.json");
        results::write(&path, &json!({"models": old_rows})).unwrap();
        Summary::new(workers).merge_into(&path, &[]).unwrap();
        let file: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let rows = file["models"].as_array().unwrap().iter();
        rows.map(|r| json!([r["tuning"], r["step_us"]])).collect()
    }

    #[test]
    fn kindling_keeps_its_settings_and_stock_gets_its_faster() {
        let expected = json!([
            ["default", {"kindling": 12.0, "burn": 23.0}],
            ["tuned", {"kindling": 9.0, "burn": 23.0}],
        ]);
        assert_eq!(merged(&workers(), json!([])), expected);
    }

    #[test]
    fn a_version_with_other_losses_does_not_count() {
        let mut workers = workers();
        workers[3].1.runs[0].losses = vec![1.02];
        assert_eq!(merged(&workers, json!([]))[0][1]["burn"], 30.0);
        assert!(Summary::new(&workers).failures().is_empty());
    }

    #[test]
    fn the_tuned_step_never_stands_in_for_the_default() {
        let mut workers = workers();
        workers[0].1.runs[0].rounds_us.clear();
        workers[0].1.error = Some("late".to_owned());
        assert_eq!(merged(&workers, json!([]))[0][1], json!({"burn": 23.0}));
        let failure = "tagger/small: kindling, default settings: late";
        assert_eq!(Summary::new(&workers).failures(), [failure]);
    }

    #[test]
    fn a_plain_step_does_not_hide_a_captured_one_that_failed() {
        let mut workers = workers();
        let captured = json!({"version": "captured", "error": "it ran uncaptured"});
        workers[0]
            .1
            .runs
            .push(serde_json::from_value(captured).unwrap());
        let failure = "tagger/small: kindling, default settings (captured): it ran uncaptured";
        assert_eq!(Summary::new(&workers).failures(), [failure]);
    }

    #[test]
    fn a_row_with_no_dtype_is_replaced_and_another_type_is_kept() {
        let old = json!([
            {"model": "tagger", "case": "small", "tuning": "tuned", "dtype": "bf16"},
            {"model": "tagger", "case": "small", "tuning": "tuned"},
        ]);
        let expected = json!([["tuned", null], ["tuned", {"kindling": 9.0}]]);
        assert_eq!(merged(&workers()[1..2], old), expected);
    }
}
