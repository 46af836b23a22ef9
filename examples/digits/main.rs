//! Handwritten digits, as ragged sequences of inked pixels or as whole images.

mod conv;
mod data;
mod votes;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use kindling_support::training::{self, Defaults, Network, Sample, TrainingArgs};

use self::conv::{ConvNet, ConvNetConfig};
use self::data::{CLASSES, Image};
use self::votes::{PixelVotes, PixelVotesConfig};

const DEFAULTS: Defaults = Defaults {
    run_dir: "runs/digits",
    epochs: 8,
    batch_size: 1500,
    learning_rate: 1e-2,
    dropout: 0.0,
};

/// Trains on the UCI digits, which need no download, and prints the accuracy on a held-out fifth.
#[derive(Parser)]
#[command(name = "digits")]
struct Args {
    /// The network to train
    #[arg(long, value_enum, default_value_t)]
    model: Model,

    #[command(flatten)]
    training: TrainingArgs,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Model {
    /// Inked pixels vote for templates; quick to start on any device
    #[default]
    Votes,
    /// Two convolutions, built from im2col and matmul; more accurate
    Conv,
}

/// Runs the example.
pub fn main() -> Result<()> {
    let args: Args = DEFAULTS.parse_args();
    match args.model {
        Model::Votes => learn::<PixelVotes>(&PixelVotesConfig::new(CLASSES), votes::sample, &args),
        Model::Conv => learn::<ConvNet>(&ConvNetConfig::new(CLASSES), conv::sample, &args),
    }
}

fn learn<N: Network>(
    config: &N::Config,
    sample: fn(&Image) -> Sample<N::Token>,
    args: &Args,
) -> Result<()> {
    let (train, eval) = data::split()?;
    let [train, eval] = [train, eval].map(|images| Vec::from_iter(images.iter().map(sample)));
    training::fit::<N>(config, &train, &eval, &args.training)?.print_accuracy(&eval)
}
