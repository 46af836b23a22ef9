//! A Llama from a Hugging Face folder: its perplexity on a text, generation, and fine-tuning.
//!
//! This file is the command line. The model is `kindling_support::pretrained::llama`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use burn::tensor::Device;
use burn_kindling::{MatmulPrecision, set_matmul_precision};
use clap::{Arg, ArgGroup, Parser};
use kindling_support::device::ensure_kernels_ran;
use kindling_support::hub::{ModelFolder, Tokenizer, Weights};
use kindling_support::input::Source;
use kindling_support::input::documents::{self, Unit};
use kindling_support::pretrained::llama::{Export, Llama, LlamaConfig};
use kindling_support::training::language::{self, Continuation, Score, Window};
use kindling_support::training::{Defaults, TrainingArgs, positive};
use serde_json::json;

const DEFAULTS: Defaults = Defaults {
    run_dir: "runs/llama",
    epochs: 1,
    batch_size: 8192,
    learning_rate: 1e-4,
    dropout: 0.0,
};
const DEFAULT_CONTEXT: usize = 2048;

/// Runs a Llama. Give any of --train, --prompt and --eval; they happen in that order.
#[derive(Parser)]
#[command(name = "llama", mut_args = for_one_device_and_task)]
#[command(group(ArgGroup::new("task").args(["train", "prompt", "eval"]).required(true).multiple(true)))]
struct Args {
    /// A Hugging Face folder, or a model on the Hub
    #[arg(
        long,
        value_name = "DIR|OWNER/NAME",
        default_value = "HuggingFaceTB/SmolLM2-135M"
    )]
    model: String,

    /// Plain text to fine-tune on; the tuned model is saved in the run's folder, as `model`
    #[arg(long, value_name = "FILE")]
    train: Option<PathBuf>,

    /// Plain text to print the perplexity of (- for standard input)
    #[arg(long, value_name = "FILE")]
    eval: Option<PathBuf>,

    /// What makes one document of those files
    #[arg(long, value_enum, default_value_t)]
    documents: Unit,

    /// A longer document is cut into pieces of this many tokens [default: 2048, or the model's limit]
    #[arg(long, value_name = "TOKENS", value_parser = positive())]
    context: Option<usize>,

    /// A text for the model to continue
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,

    /// The most tokens to add to the prompt
    #[arg(long, value_name = "TOKENS", default_value_t = 64, value_parser = positive(), requires = "prompt")]
    length: usize,

    /// Higher is more random; 0 always takes the likeliest token
    #[arg(long, default_value_t = 0.8, value_parser = language::temperature, requires = "prompt")]
    temperature: f64,

    /// Save a checkpoint after this many steps, and after the last
    #[arg(long, value_name = "STEPS", default_value_t = 500, value_parser = positive())]
    checkpoint_every: usize,

    #[command(flatten)]
    training: TrainingArgs,
}

/// Refuses the flags that would do nothing without training, and hides those for several devices.
fn for_one_device_and_task(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "checkpoint_every" | "run_dir" | "resume" | "capture" | "epochs" | "learning_rate"
        | "dropout" => flag.requires("train"),
        _ => language::hide_several_devices(flag),
    }
}

/// Runs the example.
pub fn main() -> Result<()> {
    let args: Args = DEFAULTS.parse_args();
    let recipe = &args.training.recipe;
    let device = &language::select_device(&args.training)?;
    // As in `transformers`, f32 means all of its bits, and not TF32.
    set_matmul_precision(MatmulPrecision::Exact);

    // All the input is checked before the weights are fetched, so that a mistake costs no time.
    let folder = ModelFolder::open(&args.model)?;
    let config = LlamaConfig::read(&folder)?;
    let text = Text::new(&args, &folder, &config)?;
    let train = args
        .train
        .as_deref()
        .map(|path| text.windows(path, text.end_tokens.first()));
    let eval = args.eval.as_deref().map(|path| text.windows(path, None));
    let prompt = args
        .prompt
        .as_deref()
        .map(|prompt| text.prompt(prompt, args.length));
    let (train, eval, prompt) = (train.transpose()?, eval.transpose()?, prompt.transpose()?);

    let weights = Weights::open(&folder)?;
    let model = config.init(recipe.precision.dtype(), recipe.dropout, device)?;
    let model = match train {
        None => model.load(weights)?,
        Some(windows) => {
            let export = Export::prepare(&folder, args.training.run_dir.join("model"))?;
            let description = json!({
                "model_config": config,
                "model_checksums": weights.checksums()?,
                "context": text.context,
            });
            let (model, every) = (model.load(weights)?, args.checkpoint_every);
            let tuned =
                language::train(model, &description, &windows, &args.training, every, device)?;
            export.write(&tuned)?;
            eprintln!("saved the tuned model in {}", export.folder.display());
            tuned
        }
    };
    if let Some(prompt) = prompt {
        generate(&model, &prompt, &text, &args, device)?;
    }
    if let Some(windows) = eval {
        let score = Score::of(&model, &windows, recipe.batch_size, device)?;
        println!(
            "tokens: {}\nperplexity: {:.4}",
            score.tokens,
            score.perplexity()
        );
    }
    ensure_kernels_ran(device)
}

/// How the model reads text.
struct Text {
    tokenizer: Tokenizer,
    end_tokens: Vec<u32>,
    unit: Unit,
    context: usize,
    /// The most tokens that the model is meant for.
    limit: usize,
}

struct Prompt {
    text: String,
    tokens: Vec<u32>,
}

impl Text {
    fn new(args: &Args, folder: &ModelFolder, config: &LlamaConfig) -> Result<Self> {
        let limit = config.max_position_embeddings;
        let context = args.context.unwrap_or(DEFAULT_CONTEXT.min(limit));
        ensure!(
            context <= limit,
            "--context is {context}, and the model's limit is {limit}"
        );
        Ok(Self {
            tokenizer: Tokenizer::read(folder, config.vocab_size)?,
            end_tokens: config.end_tokens(folder)?,
            unit: args.documents,
            context,
            limit,
        })
    }

    /// The windows of a file. With `end` after each document, training teaches the model to stop.
    fn windows(&self, path: &Path, end: Option<&u32>) -> Result<Vec<Window>> {
        let source = Source::read(path)?;
        let documents = documents::parse(&source, self.unit)?;
        let texts = Vec::from_iter(documents.iter().map(|document| document.text.as_str()));
        let mut documents = self.tokenizer.encode(&texts, None)?;
        documents.iter_mut().for_each(|tokens| tokens.extend(end));
        let windows = language::windows(&documents, self.context);
        ensure!(
            !windows.is_empty(),
            source.error("no document has two tokens, so there is nothing to predict")
        );
        Ok(windows)
    }

    fn prompt(&self, prompt: &str, length: usize) -> Result<Prompt> {
        // Decoded like a file, so that accents and line ends match.
        let text = Source::decode("--prompt", prompt.as_bytes())?
            .text()
            .to_owned();
        let tokens = self.tokenizer.encode_prompt(&text)?;
        let (count, limit) = (tokens.len(), self.limit);
        ensure!(count > 0, "--prompt needs at least one token");
        ensure!(
            count + length <= limit,
            "--prompt has {count} tokens and --length adds {length}, but the model's limit is {limit}"
        );
        Ok(Prompt { text, tokens })
    }
}

/// Prints the prompt, each piece that the model adds as soon as it is known, and a newline.
fn generate(
    model: &Llama,
    prompt: &Prompt,
    text: &Text,
    args: &Args,
    device: &Device,
) -> Result<()> {
    let seed = args.training.recipe.seed;
    let mut continuation = Continuation::new(model, &prompt.tokens, args.temperature, seed, device);
    let mut decode = text.tokenizer.decoder(&prompt.tokens);
    let mut out = io::stdout().lock();
    write!(out, "{}", prompt.text)?;
    for _ in 0..args.length {
        out.flush()?;
        let token = continuation.next_token()?;
        if text.end_tokens.contains(&token) {
            break;
        }
        write!(out, "{}", decode(token)?)?;
    }
    Ok(writeln!(out)?)
}
