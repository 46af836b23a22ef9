//! An intent classifier: the tagger's model, with mean and max pooling over each text's words.

use std::path::PathBuf;

use anyhow::Result;
use burn_kindling::nn::Pooling;
use clap::Parser;
use kindling_support::input::table::{self, ColumnNames, LabelledText};
use kindling_support::input::{Labels, Source};
use kindling_support::training::{self, Defaults, Sample, TrainingArgs};
use tagger::features::{self, Features};
use tagger::{TextModel, TextModelConfig};

const DEFAULTS: Defaults = Defaults {
    run_dir: "runs/intent",
    epochs: 10,
    batch_size: 2500,
    learning_rate: 5e-3,
    dropout: 0.25,
};

/// Trains a classifier of short texts, and prints its accuracy.
#[derive(Parser)]
#[command(name = "intent")]
struct Args {
    /// Labelled texts to learn from: CSV with a header
    #[arg(long, value_name = "FILE")]
    train: PathBuf,

    /// Labelled texts to score the model on
    #[arg(long, value_name = "FILE")]
    eval: PathBuf,

    #[command(flatten)]
    columns: ColumnNames,

    #[command(flatten)]
    training: TrainingArgs,
}

/// Runs the example.
pub fn main() -> Result<()> {
    let args: Args = DEFAULTS.parse_args();
    let mut train = table::parse(&Source::read(&args.train)?, &args.columns)?;
    let mut eval = table::parse(&Source::read(&args.eval)?, &args.columns)?;
    let labels = args.training.labels(
        train.iter().map(|text| &text.label),
        eval.iter().map(|text| &text.label),
    );
    // A run keeps the tokenizer that it began with.
    if args.training.resumes_other_data(&samples(&train, &labels)) {
        let texts = train.iter_mut().chain(&mut eval);
        texts.for_each(LabelledText::cut_as_version_1);
    }
    let (train, eval) = (samples(&train, &labels), samples(&eval, &labels));

    let config =
        TextModelConfig::new(labels.count()).with_pooling(vec![Pooling::Mean, Pooling::Max]);
    training::fit::<TextModel>(&config, &train, &eval, &args.training)?.print_accuracy(&eval)
}

fn samples(texts: &[LabelledText], labels: &Labels) -> Vec<Sample<Features>> {
    let sample = |text: &LabelledText| Sample {
        tokens: features::of_words(&text.words),
        classes: vec![labels.class_of(&text.label)],
    };
    texts.iter().map(sample).collect()
}
