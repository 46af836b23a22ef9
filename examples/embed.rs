//! A vector for each sentence of a file, from a BERT in a Hugging Face folder. The sentences of a
//! batch lie end to end, so none is padded to the length of another.
//!
//! This file is the command line. The model is `kindling_support::pretrained::bert`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use burn_kindling::{MatmulPrecision, set_matmul_precision};
use clap::Parser;
use kindling_support::device::{self, DeviceChoice};
use kindling_support::hub::{ModelFolder, Tokenizer, Weights};
use kindling_support::input::Source;
use kindling_support::input::documents::{self, Document, Unit};
use kindling_support::output::end_with_the_reader;
use kindling_support::pretrained::bert::{BertConfig, SentenceConfig};
use kindling_support::training::{Precision, positive};
use serde::Serialize;

/// Prints a line of JSON for each sentence, with its line number, its text and its embedding.
#[derive(Parser)]
#[command(name = "embed")]
struct Args {
    /// Plain text with one sentence a line (- for standard input)
    #[arg(value_name = "FILE")]
    sentences: PathBuf,

    /// A Hugging Face folder, or a model on the Hub
    #[arg(
        long,
        value_name = "DIR|OWNER/NAME",
        default_value = "sentence-transformers/all-MiniLM-L6-v2"
    )]
    model: String,

    /// Where to run
    #[arg(long, value_enum, default_value_t)]
    device: DeviceChoice,

    /// The type of the activations
    #[arg(long, value_enum, default_value_t)]
    precision: Precision,

    /// The most tokens in a batch, unless one sentence has more
    #[arg(long, value_name = "TOKENS", default_value_t = 16_384, value_parser = positive())]
    batch_size: usize,
}

#[derive(Serialize)]
struct Output<'a> {
    line: usize,
    text: &'a str,
    embedding: &'a [f32],
}

/// Runs the example.
pub fn main() -> Result<()> {
    end_with_the_reader();
    let args = Args::parse();
    let source = Source::read(&args.sentences)?;
    let sentences = documents::parse(&source, Unit::Lines)?;
    let device = device::select_for_models(args.device)?;
    args.precision.ensure_supported(&device)?;
    // As in `transformers`, f32 means all of its bits, and not TF32.
    set_matmul_precision(MatmulPrecision::Exact);

    let folder = ModelFolder::open(&args.model)?;
    let bert = BertConfig::read(&folder)?;
    let config = SentenceConfig::read(&folder, &bert)?;
    let tokenizer = Tokenizer::read(&folder, bert.vocab_size)?;
    let tokens = tokenize(&sentences, &source, &tokenizer, &config)?;
    let model = bert
        .init(args.precision.dtype(), &device)?
        .load(Weights::open(&folder)?)?;

    let mut out = BufWriter::new(io::stdout().lock());
    let mut sentences = sentences.iter();
    for batch in batches(&tokens, args.batch_size) {
        let (rows, segments) = model.forward(batch)?;
        let vectors = config.pool(rows, &segments);
        let [_, width] = vectors.dims();
        let vectors: Vec<f32> = vectors.try_into_vec_as()?;
        for (embedding, Document { line, text }) in vectors.chunks(width).zip(&mut sentences) {
            ensure!(
                embedding.iter().all(|value| value.is_finite()),
                source.error_at(*line, "the embedding is not finite")
            );
            let output = Output {
                line: *line,
                text,
                embedding,
            };
            writeln!(out, "{}", serde_json::to_string(&output)?)?;
        }
    }
    out.flush()?;
    device::ensure_kernels_ran(&device)
}

/// A sentence that is too long is cut short, as `sentence-transformers` does, but with a warning.
fn tokenize(
    sentences: &[Document],
    source: &Source,
    tokenizer: &Tokenizer,
    config: &SentenceConfig,
) -> Result<Vec<Vec<u32>>> {
    let texts = Vec::from_iter(sentences.iter().map(|sentence| match config.lower_case {
        true => sentence.text.trim_start().to_lowercase(),
        false => sentence.text.trim_start().to_owned(),
    }));
    let texts = Vec::from_iter(texts.iter().map(String::as_str));
    let mut tokens = tokenizer.encode(&texts, None)?;
    for ((tokens, text), sentence) in tokens.iter_mut().zip(texts).zip(sentences) {
        let (count, longest) = (tokens.len(), config.longest);
        if count > longest {
            let cause = format!("the model reads only the first {longest} of its {count} tokens");
            eprintln!("warning: {}", source.error_at(sentence.line, cause));
            *tokens = tokenizer.encode(&[text], Some(longest))?.concat();
        }
    }
    Ok(tokens)
}

/// Runs of sentences with at most `size` tokens, in the file's order. Nothing is padded, so nothing
/// would be gained by sorting them by length.
fn batches(mut rest: &[Vec<u32>], size: usize) -> impl Iterator<Item = &[Vec<u32>]> {
    std::iter::from_fn(move || {
        let mut tokens = 0;
        let fitting = rest.iter().take_while(|sentence| {
            tokens += sentence.len();
            tokens <= size
        });
        let count = fitting.count().max(1);
        rest.split_off(..count)
    })
}
