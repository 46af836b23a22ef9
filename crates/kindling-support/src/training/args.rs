//! The flags that every example takes.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Args, Command, Parser};
use serde::Serialize;

use super::settings::Settings;
use super::{Placement, Precision, RunFolder, Sample};
use crate::input::Labels;
use crate::output::end_with_the_reader;

/// Where and how to train.
#[derive(Args, Debug)]
#[command(about = None, long_about = None)]
pub struct TrainingArgs {
    /// The flags that say where to run.
    #[command(flatten)]
    pub placement: Placement,

    /// Folder for checkpoints, logs and the saved model
    #[arg(long, value_name = "DIR")]
    pub run_dir: PathBuf,

    /// Go on from the last checkpoint in the run's folder
    #[arg(long)]
    pub resume: bool,

    /// Record one training step and replay it on every batch, which pays with small batches
    #[arg(long)]
    pub capture: bool,

    /// The flags that decide what is learnt.
    #[command(flatten)]
    pub recipe: Recipe,
}

impl TrainingArgs {
    /// The classes to learn: the labels of the training data. One that only the evaluation data has
    /// draws a warning, and counts as a mistake wherever it occurs.
    pub fn labels<'a>(
        &self,
        train: impl Iterator<Item = &'a String> + Clone,
        eval: impl Iterator<Item = &'a String>,
    ) -> Labels {
        let of_both = Labels::collect(train.clone(), eval);
        // A run that began in format version 1 has classes for the evaluation data's labels too.
        match self.resumed() {
            Some(saved) if *saved.get("classes") == of_both.count() => of_both,
            _ => Labels::from_iter(train),
        }
    }

    /// Whether `--resume` names a run that was trained on other samples than these.
    pub fn resumes_other_data(&self, train: &[Sample<impl AsRef<[u32]>>]) -> bool {
        self.resumed().is_some_and(|saved| !saved.is_of(train))
    }

    fn resumed(&self) -> Option<Settings> {
        RunFolder::saved_settings(&self.run_dir).filter(|_| self.resume)
    }
}

/// The flags that decide what is learnt, which a resumed run must repeat.
#[derive(Args, Clone, Debug, Serialize)]
#[command(about = None, long_about = None, next_help_heading = "Training")]
pub struct Recipe {
    /// Passes over the training data
    #[arg(long, value_parser = positive())]
    pub epochs: usize,

    /// Tokens in a batch, roughly
    #[arg(long, value_name = "TOKENS", value_parser = positive())]
    pub batch_size: usize,

    /// The peak rate, reached after a tenth of the steps
    #[arg(long, value_name = "RATE", value_parser = learning_rate)]
    pub learning_rate: f64,

    /// The share of activations dropped while training
    #[arg(long, value_name = "SHARE", value_parser = dropout)]
    pub dropout: f64,

    /// Seeds the weights, the dropout and the order of the data
    #[arg(long, default_value_t = 0)]
    pub seed: u64,

    /// The type of the activations; the weights stay f32
    #[arg(long, value_enum, default_value_t)]
    pub precision: Precision,
}

/// One example's default values for the flags of the same names.
#[allow(missing_docs)]
pub struct Defaults {
    pub run_dir: &'static str,
    pub epochs: usize,
    pub batch_size: usize,
    pub learning_rate: f64,
    pub dropout: f64,
}

impl Defaults {
    /// Parses the command line into an `A` that flattens [`TrainingArgs`], or exits with help. It
    /// also calls [`end_with_the_reader`].
    pub fn parse_args<A: Parser>(&self) -> A {
        end_with_the_reader();
        let command = [
            ("run_dir", self.run_dir.to_string()),
            ("epochs", self.epochs.to_string()),
            ("batch_size", self.batch_size.to_string()),
            ("learning_rate", self.learning_rate.to_string()),
            ("dropout", self.dropout.to_string()),
        ]
        .into_iter()
        .fold(A::command(), set_default);
        A::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
    }
}

fn set_default(command: Command, (flag, value): (&str, String)) -> Command {
    // clap keeps only static strings.
    let value: &'static str = value.leak();
    command.mut_arg(flag, |arg| arg.required(false).default_value(value))
}

/// Parses a flag that counts something, from 1.
pub fn positive() -> RangedU64ValueParser<usize> {
    up_to(u32::MAX)
}

/// Parses a flag that counts something, from 1 to `limit`.
pub fn up_to(limit: u32) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=u64::from(limit))
}

fn learning_rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|&r| 0.0 < r && r <= 1.0);
    rate.ok_or("expected a number above 0 and at most 1")
}

fn dropout(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|s| (0.0..1.0).contains(s));
    share.ok_or("expected a number from 0 up to, but not including, 1")
}
