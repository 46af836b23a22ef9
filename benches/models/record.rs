//! What a worker has found so far. `benches/torch_models.py` writes the same fields.

use kindling_bench::results::Machine;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Not yet holding the lock.
    #[default]
    Starting,
    Warming,
    Waiting,
    Timing,
    Done,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The label of the worker's case.
    pub job: String,
    pub stage: Stage,
    /// Why the worker as a whole gave out.
    pub error: Option<String>,
    pub burn: Option<BurnSetting>,
    /// PyTorch's version.
    pub torch: Option<String>,
    pub runs: Vec<Run>,
    pub host_cost: Vec<HostCost>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BurnSetting {
    #[serde(flatten)]
    pub machine: Machine,
    pub tuning: String,
}

/// One version of one contestant.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub contestant: String,
    pub version: String,
    /// With dropout off, from the first weights.
    pub losses: Vec<f64>,
    /// A step's time in each round.
    pub rounds_us: Vec<f64>,
    pub peak_bytes: Option<u64>,
    pub error: Option<String>,
}

impl Run {
    pub fn new(contestant: &str, version: &str) -> Self {
        Self {
            contestant: contestant.to_owned(),
            version: version.to_owned(),
            ..Self::default()
        }
    }
}

/// One call of one of our ops, beside the cheapest stock op that launches a kernel of its own.
#[derive(Clone, Serialize, Deserialize)]
pub struct HostCost {
    pub op: String,
    pub stock_op: String,
    pub us: Pair,
    pub launches: Pair,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Pair {
    pub kindling: f64,
    pub burn: f64,
}

/// The middle of an odd number of times, to a hundredth of a microsecond.
pub fn median(microseconds: &[f64]) -> Option<f64> {
    let mut sorted = microseconds.to_vec();
    sorted.sort_by(f64::total_cmp);
    Some((sorted.get(sorted.len() / 2)? * 100.0).round() / 100.0)
}
