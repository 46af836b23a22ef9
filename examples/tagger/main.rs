//! A part-of-speech tagger: a window encoder over hashed word features, with no padding anywhere.
//!
//! This file is the command line. Start at `lib.rs` to see how the model is built.

mod saved;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use burn_kindling::nn::Activation;
use clap::{Arg, ArgGroup, Parser, ValueEnum};
use kindling_support::input::conllu::{self, Sentence};
use kindling_support::input::{Labels, Source, plain};
use kindling_support::training::{self, Defaults, Network, Predictor, Sample, TrainingArgs};
use tagger::features::{self, Features};
use tagger::{TextModel, TextModelConfig};

const DEFAULTS: Defaults = Defaults {
    run_dir: "runs/tagger",
    epochs: 10,
    batch_size: 3000,
    learning_rate: 5e-3,
    dropout: 0.2,
};

/// Trains and saves a part-of-speech tagger; without --train, uses the one saved in --run-dir.
#[derive(Parser)]
#[command(name = "tagger", group(ArgGroup::new("task").args(["eval", "tag"]).required(true)))]
#[command(mut_args = training_needs_data)]
struct Args {
    /// CoNLL-U sentences to learn from
    #[arg(long, value_name = "FILE", requires = "eval")]
    train: Option<PathBuf>,

    /// CoNLL-U sentences to score the tagger on
    #[arg(long, value_name = "FILE")]
    eval: Option<PathBuf>,

    /// Plain text to tag, one sentence a line (- for standard input); prints CoNLL-U
    #[arg(long, value_name = "FILE", conflicts_with = "train")]
    tag: Option<PathBuf>,

    /// The encoder's activation
    #[arg(long, value_enum, default_value_t)]
    activation: ActivationChoice,

    #[command(flatten)]
    training: TrainingArgs,
}

/// Refuses the flags that would do nothing to a saved tagger.
fn training_needs_data(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        // clap waives `requires` when what is required conflicts with a flag that was given.
        "activation" | "epochs" | "learning_rate" | "dropout" | "seed" | "resume" | "capture" => {
            flag.requires("train").conflicts_with("tag")
        }
        _ => flag,
    }
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum ActivationChoice {
    #[default]
    Maxout,
    Mish,
}

/// Runs the example.
pub fn main() -> Result<()> {
    let args: Args = DEFAULTS.parse_args();
    match (&args.train, &args.eval, &args.tag) {
        (Some(train), Some(eval), _) => train_and_save(train, eval, &args),
        (None, Some(eval), _) => score_saved(eval, &args.training),
        (_, None, Some(text)) => tag_with_saved(text, &args.training),
        (_, None, None) => unreachable!("clap requires --eval or --tag"),
    }
}

fn train_and_save(train: &Path, eval: &Path, args: &Args) -> Result<()> {
    let train = conllu::parse(&Source::read(train)?)?;
    let eval = conllu::parse(&Source::read(eval)?)?;
    let tags = args.training.labels(
        train.iter().flat_map(|sentence| &sentence.tags),
        eval.iter().flat_map(|sentence| &sentence.tags),
    );
    let (train, eval) = (samples(&train, &tags), samples(&eval, &tags));

    let config = TextModelConfig::new(tags.count()).with_activation(match args.activation {
        ActivationChoice::Maxout => Activation::Maxout { pieces: 3 },
        ActivationChoice::Mish => Activation::Mish,
    });
    let tagger = training::fit::<TextModel>(&config, &train, &eval, &args.training)?;
    saved::save(&args.training.run_dir, &tagger.model, config, tags)?;
    tagger.print_accuracy(&eval)
}

fn score_saved(eval: &Path, args: &TrainingArgs) -> Result<()> {
    let eval = conllu::parse(&Source::read(eval)?)?;
    let (tagger, tags) = load(args)?;
    tags.warn_of_others(eval.iter().flat_map(|sentence| &sentence.tags));
    tagger.print_accuracy(&samples(&eval, &tags))
}

fn tag_with_saved(text: &Path, args: &TrainingArgs) -> Result<()> {
    let sentences = plain::parse(&Source::read(text)?)?;
    let (tagger, tags) = load(args)?;
    let untagged = |words: &Vec<String>| Sample {
        tokens: features::of_words(words),
        classes: Vec::new(),
    };
    let predictions = tagger.predict(&Vec::from_iter(sentences.iter().map(untagged)))?;

    let mut out = BufWriter::new(io::stdout().lock());
    for (words, classes) in sentences.into_iter().zip(predictions) {
        let tags = classes.iter().map(|&c| tags.name_of(c).into()).collect();
        Sentence { words, tags }.write(&mut out)?;
    }
    Ok(out.flush()?)
}

fn load(args: &TrainingArgs) -> Result<(Predictor<TextModel>, Labels)> {
    let device = args.placement.select()?.swap_remove(0);
    let precision = args.recipe.precision;
    precision.ensure_supported(&device)?;
    let (model, tags) = saved::load(&args.run_dir, &device)?;
    let tagger = Predictor {
        model: model.in_precision(precision.dtype()),
        device,
        batch_size: args.recipe.batch_size,
    };
    Ok((tagger, tags))
}

fn samples(sentences: &[Sentence], tags: &Labels) -> Vec<Sample<Features>> {
    let sample = |sentence| features::of_sentence(sentence, tags);
    sentences.iter().map(sample).collect()
}
