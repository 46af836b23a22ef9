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
    /// Without `eval`, the last tenth of `train` is held out.
    pub fn read(train: &Path, eval: Option<&Path>, unit: Unit, context: usize) -> Result<Self> {
        let source = Source::read(train)?;
        let mut train = windows(&source, unit, context)?;
        let eval = match eval {
            Some(path) => windows(&Source::read(path)?, unit, context)?,
            None => hold_out(&mut train),
        };
        ensure!(
            !eval.is_empty(),
            source.error("has one short document, so nothing can be held out; give --eval")
        );
        Ok(Self { train, eval })
    }
}

/// Takes the fewest windows off the end that hold a tenth of the bytes, but never the first.
fn hold_out(windows: &mut Vec<Window>) -> Vec<Window> {
    let total: usize = windows.iter().map(|window| window.tokens.len()).sum();
    let (mut start, mut held) = (windows.len(), 0);
    while start > 1 && held * HELD_OUT_ONE_IN < total {
        start -= 1;
        held += windows[start].tokens.len();
    }
    windows.split_off(start)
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

/// The text of a prompt and of the tokens after it, which need not be valid UTF-8. A model that
/// has learnt little also draws control characters, which a terminal would obey.
pub fn decode(tokens: &[u32]) -> String {
    let bytes = tokens.iter().filter(|&&token| token != BOUNDARY);
    let bytes = Vec::from_iter(bytes.map(|&byte| byte as u8));
    let is_command = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    String::from_utf8_lossy(&bytes).replace(is_command, "\u{fffd}")
}
