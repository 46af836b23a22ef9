//! A language model of bytes, on packed documents, whose mixer is a flag.
//!
//! This file is the command line. The training loop is `kindling_support::training::language`,
//! which `llama` uses too.

mod bigram;
mod mixers;
mod model;
mod text;

use std::f64::consts::LN_2;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use burn::tensor::Device;
use burn_kindling::nn::{GatedDeltaNet, Mamba, Mamba2, PackedAttention};
use clap::{Parser, ValueEnum};
use kindling_support::device::ensure_kernels_ran;
use kindling_support::input::documents::Unit;
use kindling_support::training::language::{self, Continuation, LanguageModel, Score};
use kindling_support::training::{Defaults, TrainingArgs, positive};
use serde::Serialize;
use serde_json::json;

use self::bigram::Bigram;
use self::mixers::{Gru, Mixer};
use self::model::{ByteModel, Sizes};
use self::text::{BOUNDARY, Corpus};

const DEFAULTS: Defaults = Defaults {
    run_dir: "runs/byte_lm",
    epochs: 4,
    batch_size: 8192,
    learning_rate: 3e-3,
    dropout: 0.1,
};

/// Trains a language model on the bytes of a text, and writes a sample. Prints its bits per byte on
/// held-out text, beside those of bigram counts.
#[derive(Parser)]
#[command(name = "byte_lm", mut_args = language::hide_several_devices)]
struct Args {
    /// Plain text to learn from (- for standard input)
    #[arg(long, value_name = "FILE")]
    train: PathBuf,

    /// Plain text to score [default: the last tenth of --train, which is then held out]
    #[arg(long, value_name = "FILE")]
    eval: Option<PathBuf>,

    /// What makes one document of those files
    #[arg(long, value_enum, default_value_t)]
    documents: Unit,

    /// The layer that passes information along each document
    #[arg(long, value_enum, default_value_t = MixerName::Mamba)]
    mixer: MixerName,

    #[command(flatten)]
    sizes: Sizes,

    /// What the sample starts with [default: nothing]
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,

    /// The most bytes to add to the prompt
    #[arg(long, value_name = "BYTES", default_value_t = 200)]
    length: usize,

    /// Higher is more random; 0 always takes the likeliest byte
    #[arg(long, default_value_t = 0.8, value_parser = language::temperature)]
    temperature: f64,

    /// Save a checkpoint after this many steps, and after the last
    #[arg(long, value_name = "STEPS", default_value_t = 500, value_parser = positive())]
    checkpoint_every: usize,

    #[command(flatten)]
    training: TrainingArgs,
}

#[derive(Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
enum MixerName {
    /// Mamba's selective scan
    Mamba,
    /// Mamba-2
    Mamba2,
    /// Gated DeltaNet
    Delta,
    /// The minimal GRU
    Gru,
    /// Causal attention, with a rotary embedding
    Attention,
}

/// Runs the example.
pub fn main() -> Result<()> {
    let args: Args = DEFAULTS.parse_args();
    match args.mixer {
        MixerName::Mamba => run::<Mamba>(&args),
        MixerName::Mamba2 => run::<Mamba2>(&args),
        MixerName::Delta => run::<GatedDeltaNet>(&args),
        MixerName::Gru => run::<Gru>(&args),
        MixerName::Attention => run::<PackedAttention>(&args),
    }
}

fn run<M: Mixer>(args: &Args) -> Result<()> {
    let (training, recipe, sizes) = (&args.training, &args.training.recipe, &args.sizes);
    let device = &language::select_device(training)?;
    sizes.check()?;
    let eval = args.eval.as_deref();
    let Corpus { train, eval } = Corpus::read(&args.train, eval, args.documents, sizes.context)?;
    // Before training, so that a mistake in the prompt costs no time.
    let prompt = text::prompt(args.prompt.as_deref().unwrap_or_default())?;

    device.seed(recipe.seed);
    let model = ByteModel::<M>::new(sizes, recipe, device);
    let mut description = json!(sizes);
    description["mixer"] = json!(args.mixer);
    let every = args.checkpoint_every;
    let model = language::train(model, &description, &train, training, every, device)?;

    let mut out = io::stdout();
    writeln!(out, "{}", sample(&model, prompt, args, device)?)?;
    let score = Score::of(&model, &eval, recipe.batch_size, device)?;
    let baseline = Bigram::count(&train).score(&eval);
    writeln!(out, "bytes: {}", score.tokens)?;
    writeln!(out, "bigram bits per byte: {:.4}", bits_per_byte(baseline))?;
    writeln!(out, "bits per byte: {:.4}", bits_per_byte(score))?;
    ensure_kernels_ran(device)
}

/// The prompt, and what the model adds to it before it ends the document.
fn sample(
    model: &impl LanguageModel,
    mut tokens: Vec<u32>,
    args: &Args,
    device: &Device,
) -> Result<String> {
    let seed = args.training.recipe.seed;
    let mut continuation = Continuation::new(model, &tokens, args.temperature, seed, device);
    for _ in 0..args.length {
        match continuation.next_token()? {
            BOUNDARY => break,
            token => tokens.push(token),
        }
    }
    Ok(text::decode(&tokens))
}

fn bits_per_byte(score: Score) -> f64 {
    score.nats / LN_2 / score.tokens as f64
}
