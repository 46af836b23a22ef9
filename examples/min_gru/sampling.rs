//! Writing text with a trained model, one character at a time.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use clap::Args;
use fastrand::Rng;
use kindling_support::input::Source;
use kindling_support::training::Predictor;
use kindling_support::training::language::{draw, temperature};

use super::alphabet::Alphabet;
use super::model::CharModel;

#[derive(Args)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingArgs {
    /// What the sample starts with [default: the text's first character]
    #[arg(long, requires = "text")]
    prompt: Option<String>,

    /// Characters to add to the prompt
    #[arg(long, default_value_t = 400, requires = "text")]
    length: usize,

    /// Higher is more random; 0 always takes the likeliest character
    #[arg(long, default_value_t = 0.8, value_parser = temperature, requires = "text")]
    temperature: f64,
}

pub struct Sampler<'a> {
    args: &'a SamplingArgs,
    alphabet: &'a Alphabet,
    prompt: Vec<u32>,
}

impl<'a> Sampler<'a> {
    /// Refuses a prompt that a model of `text` could not read.
    pub fn new(args: &'a SamplingArgs, text: &Source, alphabet: &'a Alphabet) -> Result<Self> {
        let prompt: String = match &args.prompt {
            // Decoded like the text, so that accents and line ends match.
            Some(prompt) => Source::decode("--prompt", prompt.as_bytes())?.text().into(),
            None => text.text().chars().take(1).collect(),
        };
        ensure!(!prompt.is_empty(), "--prompt needs at least one character");
        Ok(Self {
            args,
            alphabet,
            prompt: alphabet.encode(&prompt).context("cannot use --prompt")?,
        })
    }

    /// Writes the prompt, what the model adds to it, and a newline.
    pub fn write(
        &self,
        Predictor { model, device, .. }: &Predictor<CharModel>,
        seed: u64,
        out: &mut impl Write,
    ) -> Result<()> {
        let mut state = model.start();
        let mut feed = |symbol| -> Result<Vec<f32>> {
            write!(out, "{}", self.alphabet.character_of(symbol))?;
            Ok(model.step(symbol, &mut state, device).try_into_vec_as()?)
        };

        let mut logits = Vec::new();
        for &symbol in &self.prompt {
            logits = feed(symbol)?;
        }
        let mut rng = Rng::with_seed(seed);
        for _ in 0..self.args.length {
            logits = feed(draw(&logits, self.args.temperature, &mut rng))?;
        }
        Ok(writeln!(out)?)
    }
}
