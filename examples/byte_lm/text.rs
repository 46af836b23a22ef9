//! Documents as tokens, each of which is a byte of UTF-8.

use std::iter;
use std::path::Path;

use anyhow::{Result, ensure};
use kindling_support::input::Source;
use kindling_support::input::documents::{self, Unit};
use kindling_support::training::language::{self, Window};

pub const VOCABULARY: usize = 256;
/// Stands before and after each document. `Source` refuses a text that has this byte.
pub const BOUNDARY: u32 = 0;

const HELD_OUT_ONE_IN: usize = 10;

/// Windows in which each byte of a document, and then its end, is predicted once.
pub struct Corpus {
    pub train: Vec<Window>,
    pub eval: Vec<Window>,
}

impl Corpus {
    /// Without `eval`, the last tenth of the windows of `train` is held out.
    pub fn read(train: &Path, eval: Option<&Path>, unit: Unit, context: usize) -> Result<Self> {
        let source = Source::read(train)?;
        let mut train = windows(&source, unit, context)?;
        let eval = match eval {
            Some(path) => windows(&Source::read(path)?, unit, context)?,
            None => train.split_off(train.len() - train.len().div_ceil(HELD_OUT_ONE_IN)),
        };
        ensure!(
            !train.is_empty(),
            source.error("has one short document, so nothing can be held out; give --eval")
        );
        Ok(Self { train, eval })
    }
}

fn windows(source: &Source, unit: Unit, context: usize) -> Result<Vec<Window>> {
    let documents = documents::parse(source, unit)?;
    let tokens = documents
        .iter()
        .map(|document| Vec::from_iter(start_of_document(&document.text).chain([BOUNDARY])));
    Ok(language::windows(&Vec::from_iter(tokens), context))
}

pub fn prompt(text: &str) -> Result<Vec<u32>> {
    // Decoded like a file, so that accents and line ends match.
    let source = Source::decode("--prompt", text.as_bytes())?;
    Ok(start_of_document(source.text()).collect())
}

fn start_of_document(text: &str) -> impl Iterator<Item = u32> {
    iter::once(BOUNDARY).chain(text.bytes().map(u32::from))
}

/// The text of a prompt and of the tokens after it, which need not be valid UTF-8.
pub fn decode(tokens: &[u32]) -> String {
    let bytes = tokens.iter().filter(|&&token| token != BOUNDARY);
    String::from_utf8_lossy(&Vec::from_iter(bytes.map(|&byte| byte as u8))).into_owned()
}
