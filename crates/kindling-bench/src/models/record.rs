//! What a worker has found so far. `benches/torch_models.py` writes the same fields.

use serde::{Deserialize, Serialize};

use crate::results::Machine;

/// Where a worker is in its cycle of warming a version up and timing it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// It is compiling and tuning, beside the other workers.
    #[default]
    Warming,
    /// It waits to have the machine to itself.
    Ready,
    /// It has timed a version, and waits to go on.
    Timed,
    /// It has nothing left to do.
    Done,
}

/// All that one worker has to report.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// What the worker is doing.
    pub stage: Stage,
    /// Why the worker as a whole gave out.
    pub error: Option<String>,
    /// A Burn worker's device and settings.
    pub burn: Option<BurnSetting>,
    /// A PyTorch worker's version of PyTorch.
    pub torch: Option<String>,
    /// The versions that the worker is to run, in order.
    pub runs: Vec<Run>,
    /// Only the worker that measures the host's cost has these.
    pub host_cost: Vec<HostCost>,
    /// The coordinator adds this to some of Kindling's records.
    pub first_step_s: Option<FirstStep>,
}

/// The seconds from the start of a process to the end of its first step.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FirstStep {
    /// With nothing cached.
    pub cold: f64,
    /// With what the cold run left in the caches.
    pub cached: f64,
}

/// What a Burn worker ran on.
#[derive(Clone, Serialize, Deserialize)]
pub struct BurnSetting {
    /// Flex has none.
    #[serde(flatten)]
    pub machine: Option<Machine>,
    /// "default", or else the settings that were in force.
    pub tuning: String,
}

/// One version of one contestant.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// The version's name.
    pub version: String,
    /// The loss at each step, with dropout off, from the first weights.
    pub losses: Vec<f64>,
    /// A step's time in each round.
    pub rounds_us: Vec<f64>,
    /// The most memory that training added to what was in use.
    pub peak_bytes: Option<u64>,
    /// Why this version gave out.
    pub error: Option<String>,
}

impl Record {
    /// A record in which nothing is measured yet.
    pub fn of_versions(versions: &[&str]) -> Self {
        let run = |&version: &&str| Run {
            version: version.to_owned(),
            ..Run::default()
        };
        Self {
            runs: versions.iter().map(run).collect(),
            ..Self::default()
        }
    }
}

/// One call of one of our ops, beside the cheapest stock op that launches a kernel of its own.
#[derive(Clone, Serialize, Deserialize)]
pub struct HostCost {
    /// Our op.
    pub op: String,
    /// The stock op.
    pub stock_op: String,
    /// The time of a call.
    pub us: Pair,
    /// The kernels that a call launches.
    pub launches: Pair,
}

/// A figure of ours, beside stock Burn's.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pair {
    /// Ours.
    pub kindling: f64,
    /// Stock Burn's.
    pub burn: f64,
}

/// The middle of an odd number of times, to a hundredth of a microsecond.
pub fn median(microseconds: &[f64]) -> Option<f64> {
    let mut sorted = microseconds.to_vec();
    sorted.sort_by(f64::total_cmp);
    Some((sorted.get(sorted.len() / 2)? * 100.0).round() / 100.0)
}
