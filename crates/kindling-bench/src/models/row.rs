//! Which versions of a case count, and which of them each contestant is given.

use std::collections::BTreeMap;

use serde::Serialize;

use super::job::{Contestant, Job};
use super::record::{BurnSetting, FirstStep, Record, Run, median};

/// How far a loss may be from the reference's at any step, as a share of it. TF32 matmuls round
/// to about 0.1%, and the steps compound that.
const ALLOWED_GAP: f64 = 0.01;

/// Raise this when rows stop being comparable with earlier ones. Method 1, which rows did not
/// state, cycled through four batches and had no CUDA graphs.
const METHOD: u32 = 2;

/// One version, judged against the reference's losses.
#[derive(Clone, Serialize)]
pub struct Version<'a> {
    #[serde(skip)]
    pub job: &'a Job,
    #[serde(skip)]
    losses: &'a [f64],
    contestant: Contestant,
    pub version: &'a str,
    tuning: Option<&'a str>,
    pub step_us: Option<f64>,
    rounds_us: Vec<f64>,
    pub peak_bytes: Option<u64>,
    /// The largest, from the reference's curve.
    pub loss_gap: Option<f64>,
    /// Why it does not count.
    pub error: Option<String>,
}

impl<'a> Version<'a> {
    /// Every version of one case. The reference is the first curve, which is Kindling's unless
    /// that has failed or is still to come.
    pub fn all_of(workers: &'a [(Job, Record)]) -> Vec<Self> {
        let runs = || {
            let runs_of = |(job, record): &'a (Job, Record)| {
                record.runs.iter().map(move |run| (job, record, run))
            };
            workers.iter().flat_map(runs_of)
        };
        let reference = runs().map(|(.., run)| &run.losses).find(|c| !c.is_empty());
        let reference = reference.map_or(&[][..], Vec::as_slice);
        Vec::from_iter(runs().map(|(job, record, run)| Self::new(job, record, run, reference)))
    }

    fn new(job: &'a Job, record: &'a Record, run: &'a Run, reference: &[f64]) -> Self {
        let gaps = run.losses.iter().zip(reference);
        let loss_gap = gaps.map(|(a, b)| (a / b - 1.0).abs()).reduce(f64::max);
        let disagrees = loss_gap.filter(|&gap| gap > ALLOWED_GAP);
        let disagrees = disagrees.map(|gap| format!("its losses are {:.1}% off", 100.0 * gap));
        let untimed = record.error.clone().filter(|_| run.rounds_us.is_empty());
        let tuning = record.burn.as_ref().map(|burn| burn.tuning.as_str());
        Self {
            job,
            losses: &run.losses,
            contestant: job.contestant,
            version: &run.version,
            tuning: tuning.or(job.tuning.map(|tuning| tuning.name())),
            step_us: median(&run.rounds_us),
            rounds_us: run.rounds_us.iter().map(|time| time.round()).collect(),
            peak_bytes: run.peak_bytes,
            loss_gap,
            error: run.error.clone().or(disagrees).or(untimed),
        }
    }

    /// The step's time, if this version counts.
    pub fn counted_us(&self) -> Option<f64> {
        self.step_us.filter(|_| self.error.is_none())
    }
}

/// One case, with Kindling under the settings that `burn` names. Each peer has its fastest version
/// under any settings.
#[derive(Serialize)]
pub struct Row<'a> {
    model: &'a str,
    case: &'a str,
    dtype: &'a str,
    method: u32,
    #[serde(flatten)]
    burn: &'a BurnSetting,
    torch: Option<&'a str>,
    pub step_us: BTreeMap<Contestant, f64>,
    peak_bytes: BTreeMap<Contestant, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_step_s: Option<FirstStep>,
    losses: BTreeMap<Contestant, &'a [f64]>,
    versions: Vec<Version<'a>>,
}

impl<'a> Row<'a> {
    /// The row of the Kindling worker that has `ours`, among all the `versions` of its case.
    pub fn new(
        ours: &'a Job,
        burn: &'a BurnSetting,
        first_step_s: Option<FirstStep>,
        torch: Option<&'a str>,
        versions: &[Version<'a>],
    ) -> Self {
        let belongs = |version: &&Version| {
            version.contestant != Contestant::Kindling || version.job.tuning == ours.tuning
        };
        let mut fastest = BTreeMap::<_, (f64, &Version)>::new();
        for version in versions.iter().filter(belongs) {
            let best = fastest.get(&version.contestant);
            if let Some(time) = version.counted_us()
                && best.is_none_or(|&(best, _)| time < best)
            {
                fastest.insert(version.contestant, (time, version));
            }
        }
        let each = || fastest.iter().map(|(&who, &(time, v))| (who, time, v));
        let (model, case) = ours.label.split_once('/').unwrap_or((&ours.label, ""));
        Self {
            model,
            case,
            dtype: &ours.dtype,
            method: METHOD,
            first_step_s,
            burn,
            torch,
            step_us: each().map(|(who, time, _)| (who, time)).collect(),
            peak_bytes: BTreeMap::from_iter(
                each().filter_map(|(who, _, v)| Some((who, v.peak_bytes?))),
            ),
            losses: each().map(|(who, _, v)| (who, v.losses)).collect(),
            versions: versions.iter().filter(belongs).cloned().collect(),
        }
    }
}
