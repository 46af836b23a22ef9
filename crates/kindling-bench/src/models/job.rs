//! What one worker process is to measure.

use serde::{Deserialize, Serialize};

/// One contestant on one case. Burn's settings are fixed for a whole process, so each
/// [`Tuning`] is a job of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// The case, as `model/case`.
    pub label: String,
    /// The type of the activations.
    pub dtype: String,
    /// Whose versions the worker runs.
    pub contestant: Contestant,
    /// PyTorch has none.
    pub tuning: Option<Tuning>,
}

/// Who is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Contestant {
    /// Burn with Kindling's ops and layers.
    Kindling,
    /// Stock Burn.
    Burn,
    /// PyTorch, one op at a time.
    TorchEager,
    /// PyTorch under `torch.compile`.
    TorchCompile,
    /// PyTorch under `torch.compile`, with the whole step in a CUDA graph.
    TorchGraphs,
}

impl Contestant {
    /// As the result file spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kindling => "kindling",
            Self::Burn => "burn",
            Self::TorchEager => "torch_eager",
            Self::TorchCompile => "torch_compile",
            Self::TorchGraphs => "torch_graphs",
        }
    }
}

/// The settings under which Burn chooses its matmuls and reductions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Tuning {
    /// Burn's own settings, which a user gets without asking
    Default,
    /// No matmul fuser, no short circuit in the tuner, and the minimal tuning level
    Tuned,
}

impl Tuning {
    /// As `--tuning` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::Tuned => "tuned",
        }
    }
}

impl Job {
    /// The case and the contestant, for a message.
    pub fn title(&self) -> String {
        let tuning = self
            .tuning
            .map(|tuning| format!(", {} settings", tuning.name()));
        let (label, contestant) = (&self.label, self.contestant.name());
        format!("{label}: {contestant}{}", tuning.unwrap_or_default())
    }
}
