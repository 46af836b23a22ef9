//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use kindling_bench::models::job::{Contestant, Tuning};
use kindling_support::device::DeviceChoice;
use kindling_support::training::{Precision, positive};

/// Times whole training steps in Kindling, stock Burn and PyTorch, and the host's cost of a call.
#[derive(Parser)]
#[command(name = "models")]
pub struct Args {
    /// Run only the cases whose "model/case" contains one of these; "host cost" is one too
    filters: Vec<String>,
    /// CoNLL-U sentences for the tagger's batches
    #[arg(long, value_name = "FILE")]
    pub train: Option<PathBuf>,
    /// Where Burn runs
    #[arg(long, value_enum, default_value_t)]
    pub device: DeviceChoice,
    /// The type of every contestant's activations, f32 or bf16; the weights stay f32
    #[arg(long, default_value = "f32", value_parser = precision)]
    pub precision: Precision,
    /// Merge the results into this JSON file
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Also print where the time of Kindling's step goes
    #[arg(long)]
    pub profile: bool,
    /// Leave out stock Burn's models and PyTorch
    #[arg(long)]
    no_peers: bool,
    /// Leave out stock Burn's models, which take minutes to tune
    #[arg(long)]
    no_stock: bool,
    /// Leave out PyTorch
    #[arg(long)]
    no_torch: bool,
    /// Keep the file's figures for the peers that are left out
    #[arg(long, requires = "out")]
    keep_peers: bool,
    /// Run Burn under only these settings [default: both]
    #[arg(long, value_enum)]
    tuning: Option<Tuning>,
    /// The same as --tuning default
    #[arg(long, conflicts_with = "tuning")]
    full_tuning: bool,
    /// Run one tiny case of each model instead, to check the benchmark itself
    #[arg(long)]
    pub tiny: bool,
    /// A Python that has torch and safetensors
    #[arg(long, value_name = "PROGRAM", default_value = "python3")]
    pub python: PathBuf,
    /// Where PyTorch runs
    #[arg(long, value_name = "DEVICE", default_value = "cuda")]
    pub torch_device: String,
    /// Milliseconds to spend on each round of timing
    #[arg(long, default_value_t = 250, value_parser = positive())]
    pub millis: usize,
    /// Give up on the versions that are still warming up this long after the start
    #[arg(long, value_name = "SECONDS", default_value_t = 420, value_parser = positive())]
    pub warm_up_limit: usize,
    /// Makes this process the worker that is to write this file
    #[arg(long, hide = true, requires = "job")]
    pub record: Option<PathBuf>,
    /// Makes this process take one step, on the inputs in this folder
    #[arg(long, hide = true, requires = "job")]
    pub first_step_in: Option<PathBuf>,
    /// A worker's job, as JSON
    #[arg(long, hide = true)]
    pub job: Option<String>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

/// Not f16, for which the peers have no loss scaling.
fn precision(text: &str) -> Result<Precision, &'static str> {
    let precision = Precision::from_str(text, true).ok();
    precision
        .filter(|&precision| precision != Precision::F16)
        .ok_or("expected f32 or bf16")
}

impl Args {
    pub fn wants(&self, label: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|part| label.contains(part))
    }

    pub fn includes(&self, contestant: Contestant) -> bool {
        match contestant {
            Contestant::Kindling => true,
            Contestant::Burn => !self.no_peers && !self.no_stock,
            Contestant::TorchEager | Contestant::TorchCompile | Contestant::TorchGraphs => {
                !self.no_peers && !self.no_torch
            }
        }
    }

    /// The peers whose figures come from the result file.
    pub fn kept(&self) -> Vec<Contestant> {
        use Contestant::{Burn, TorchCompile, TorchEager, TorchGraphs};

        let peers = [Burn, TorchEager, TorchCompile, TorchGraphs].into_iter();
        Vec::from_iter(peers.filter(|&peer| self.keep_peers && !self.includes(peer)))
    }

    pub fn tunings(&self) -> Vec<Tuning> {
        let only = self.tuning.or(self.full_tuning.then_some(Tuning::Default));
        only.map_or(Tuning::value_variants().to_vec(), |only| vec![only])
    }
}
