//! A character model made of minimal GRUs. It trains on whole sequences, each layer being one scan,
//! and then writes text one step at a time.

mod alphabet;
mod model;
mod recall;
mod sampling;
mod text;

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;
use kindling_support::input::Source;
use kindling_support::training::{self, Defaults, TrainingArgs, up_to};

use self::alphabet::Alphabet;
use self::model::{CharModel, CharModelConfig};
use self::sampling::{Sampler, SamplingArgs};

const DEFAULTS: Defaults = Defaults {
    run_dir: "runs/min_gru",
    epochs: 4,
    batch_size: 3072,
    learning_rate: 2e-2,
    dropout: 0.0,
};

/// Trains a character model on a text and samples from it; without --text, trains it to recall a
/// key after hundreds of distractors. Prints its accuracy on held-out data.
#[derive(Parser)]
#[command(name = "min_gru")]
struct Args {
    /// Plain text to learn from (- for standard input); its last tenth is held out
    #[arg(long, value_name = "FILE")]
    text: Option<PathBuf>,

    /// The width of the text model's layers
    #[arg(long, default_value_t = 96, value_parser = up_to(65_536), requires = "text")]
    width: usize,

    /// How many layers the text model has
    #[arg(long, default_value_t = 2, value_parser = up_to(65_536), requires = "text")]
    depth: usize,

    #[command(flatten)]
    training: TrainingArgs,

    #[command(flatten)]
    sampling: SamplingArgs,
}

/// Runs the example.
pub fn main() -> Result<()> {
    let args: Args = DEFAULTS.parse_args();
    match &args.text {
        Some(path) => learn_text(path, &args),
        None => learn_recall(&args.training),
    }
}

fn learn_text(path: &Path, args: &Args) -> Result<()> {
    let source = Source::read(path)?;
    let alphabet = Alphabet::of(source.text());
    let (train, eval) = text::split(&source, &alphabet)?;
    // Before training, so that a mistake in the prompt costs no time.
    let sampler = Sampler::new(&args.sampling, &source, &alphabet)?;

    let config = CharModelConfig::new(alphabet.count(), args.width, args.depth, text::WINDOW);
    let trained = training::fit::<CharModel>(&config, &train, &eval, &args.training)?;
    sampler.write(&trained, args.training.recipe.seed, &mut io::stdout())?;
    trained.print_accuracy(&eval)
}

fn learn_recall(args: &TrainingArgs) -> Result<()> {
    let (train, eval) = recall::split(args.recipe.seed);
    training::fit::<CharModel>(&recall::model(), &train, &eval, args)?.print_accuracy(&eval)
}
