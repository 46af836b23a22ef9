//! The result file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use cubecl::prelude::Client;
use kindling_bench::results::{self, HOST_COST, MODELS, Machine};
use serde::Serialize;
use serde_json::Map;

use super::case::Case;

#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub microseconds: f64,
    pub peak_bytes: u64,
}

/// What was measured of one pass of one case.
pub struct Pass {
    name: &'static str,
    bytes: Option<usize>,
    pub kindling: Figures,
    pub stock: BTreeMap<&'static str, Figures>,
    /// The stock versions whose values were wrong.
    pub wrong: Vec<&'static str>,
}

impl Pass {
    pub fn new(name: &'static str, bytes: Option<usize>) -> Self {
        Self {
            name,
            bytes,
            kindling: Figures::default(),
            stock: BTreeMap::new(),
            wrong: Vec::new(),
        }
    }
}

#[derive(Serialize)]
struct Row {
    op: String,
    case: String,
    class: String,
    dtype: &'static str,
    pass: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<usize>,
    /// `burn` is the fastest of `burn_versions`.
    us: BTreeMap<&'static str, f64>,
    peak_bytes: BTreeMap<&'static str, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    burn_versions: BTreeMap<&'static str, f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    wrong: Vec<&'static str>,
}

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    machine: Machine,
    copy_gb_per_s: f64,
    cases: Vec<Row>,
}

impl Report {
    pub fn new(client: &Client, copy_gb_per_s: f64) -> Self {
        Self {
            machine: Machine::of(client),
            copy_gb_per_s: copy_gb_per_s.round(),
            cases: Vec::new(),
        }
    }

    pub fn add(&mut self, case: &Case, dtype: &'static str, passes: Vec<Pass>) {
        let rounded = |figures: &Figures| (figures.microseconds * 10.0).round() / 10.0;
        for pass in passes {
            let fastest = pass
                .stock
                .values()
                .min_by(|a, b| a.microseconds.total_cmp(&b.microseconds));
            let contestants = || {
                [("kindling", &pass.kindling)]
                    .into_iter()
                    .chain(fastest.map(|best| ("burn", best)))
            };
            self.cases.push(Row {
                op: case.op.clone(),
                case: case.case.clone(),
                class: case.class.clone(),
                dtype,
                pass: pass.name,
                bytes: pass.bytes,
                us: contestants()
                    .map(|(name, figures)| (name, rounded(figures)))
                    .collect(),
                peak_bytes: contestants()
                    .map(|(name, figures)| (name, figures.peak_bytes))
                    .collect(),
                burn_versions: pass
                    .stock
                    .iter()
                    .map(|(&name, figures)| (name, rounded(figures)))
                    .collect(),
                wrong: pass.wrong,
            });
        }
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
        for Row {
            op,
            case,
            dtype,
            pass,
            bytes,
            us,
            ..
        } in &self.cases
        {
            let floor = bytes.map(|bytes| bytes as f64 / self.copy_gb_per_s / 1e3);
            let share = floor.map_or(String::new(), |floor| {
                format!("{:.2}", floor / us["kindling"])
            });
            let burn = us.get("burn").map_or(String::new(), f64::to_string);
            println!(
                "| {share:4} | {:7.1} | {burn:>8} | {pass:8} | {dtype:4} | {op} | {case} |",
                us["kindling"]
            );
        }
    }
}
