//! A model's own tokenizer.

use anyhow::{Context, Error, Result, ensure};
use tokenizers::{DecodeOptions, EncodeOptions, TruncationParams};

use super::ModelFolder;

/// The file that holds a model's tokenizer.
pub const TOKENIZER_FILE: &str = "tokenizer.json";

/// Turns text into a model's tokens, and back. Whatever its file asks for, it never pads, and it
/// cuts a text short only when told to.
pub struct Tokenizer(tokenizers::Tokenizer);

impl Tokenizer {
    /// Refuses a tokenizer that has a token past the model's `vocabulary`.
    pub fn read(folder: &ModelFolder, vocabulary: usize) -> Result<Self> {
        let shown = folder.show(TOKENIZER_FILE);
        let tokenizer = tokenizers::from_file(folder.file(TOKENIZER_FILE)?)
            .map_err(Error::from_boxed)
            .with_context(|| format!("cannot read {shown}"))?;
        let last = tokenizer
            .get_vocab(true)
            .map(|(_, id)| id)
            .max()
            .unwrap_or(0);
        ensure!(
            (last as usize) < vocabulary,
            "{shown} has the token {last}, but the model has only {vocabulary} tokens"
        );
        Ok(Self(tokenizer))
    }

    /// The tokens of each text, with those that the model expects around one, and at most `limit`
    /// in all. A text that spells out a special token, such as `[SEP]`, stays text.
    pub fn encode(&self, texts: &[&str], limit: Option<usize>) -> Result<Vec<Vec<u32>>> {
        let options = whole().with_encode_special_tokens(true);
        let options = match limit {
            Some(limit) => options.with_truncation(TruncationParams::new(limit)),
            None => options,
        };
        self.run(texts, &options)
    }

    /// The tokens of a prompt, in which special tokens may be spelt out, as chat models need.
    pub fn encode_prompt(&self, prompt: &str) -> Result<Vec<u32>> {
        Ok(self.run(&[prompt], &whole())?.concat())
    }

    /// A function from each token after `prompt` to the text that it completes, which is empty
    /// while a character still lacks some of its bytes.
    pub fn decoder(&self, prompt: &[u32]) -> impl FnMut(u32) -> Result<String> + use<> {
        let mut stream = self
            .0
            .decode_stream(prompt.to_vec(), DecodeOptions::default());
        move |token| {
            Ok(stream
                .step(&[token])
                .map_err(Error::from_boxed)?
                .unwrap_or_default())
        }
    }

    fn run(&self, texts: &[&str], options: &EncodeOptions) -> Result<Vec<Vec<u32>>> {
        let encodings = self
            .0
            .encode(texts, options)
            .wait()
            .map_err(Error::from_boxed)?;
        Ok(encodings.iter().map(|text| text.ids().to_vec()).collect())
    }
}

fn whole() -> EncodeOptions {
    EncodeOptions::default()
        .without_padding()
        .without_truncation()
}
