//! Decoding a file into text, once for every format.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Error, Result, anyhow, ensure};
use unicode_normalization::UnicodeNormalization;

/// The largest file that is read.
const MAX_FILE_BYTES: usize = 1 << 30;
/// The longest line that is one sentence or record, in bytes of UTF-8.
const MAX_LINE_BYTES: usize = 1 << 16;
/// The most words in one sentence or text. A sequence cannot be split between batches.
pub const MAX_WORDS: usize = 4096;

/// A file's text, with `\n` ending its lines, and its name for use in messages.
pub struct Source {
    name: String,
    text: String,
}

impl Source {
    /// Reads a file, or standard input if the path is `-`.
    pub fn read(path: &Path) -> Result<Self> {
        static STDIN_IS_SPENT: AtomicBool = AtomicBool::new(false);
        let (name, bytes) = if path == Path::new("-") {
            ensure!(
                !STDIN_IS_SPENT.swap(true, Ordering::Relaxed),
                "only one file can be -, because standard input can be read only once"
            );
            ("standard input".to_owned(), read_to_limit(io::stdin()))
        } else {
            let bytes = File::open(path).and_then(read_to_limit);
            (path.display().to_string(), bytes)
        };
        let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
        ensure!(
            bytes.len() <= MAX_FILE_BYTES,
            "{name}: larger than the limit of {MAX_FILE_BYTES} bytes"
        );
        Self::decode(name, &bytes)
    }

    /// Takes UTF-8, or UTF-16 with a byte-order mark, and any kind of line end.
    pub fn decode(name: impl Into<String>, bytes: &[u8]) -> Result<Self> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        // Files that were joined have a byte-order mark at the start of each part, and may end
        // with Ctrl-Z.
        let text = text
            .trim_end_matches('\u{1a}')
            .replace('\u{feff}', "")
            .replace("\r\n", "\n")
            .replace('\r', "\n");
        // A word must hash alike whether its accents are separate characters or not.
        let text = text.nfc().collect();

        let source = Self {
            name: name.into(),
            text,
        };
        for (number, line) in source.lines() {
            if line.contains('\0') || (malformed && line.contains(char::REPLACEMENT_CHARACTER)) {
                let cause = "a NUL or a byte that does not decode; save the file as UTF-8";
                return Err(source.error_at(number, cause));
            }
        }
        Ok(source)
    }

    /// For the formats in which a line is one sentence or record. A line of a corpus may be a book.
    pub(super) fn ensure_short_lines(&self) -> Result<()> {
        for (number, line) in self.lines() {
            ensure!(
                line.len() <= MAX_LINE_BYTES,
                self.error_at(
                    number,
                    format!("longer than the limit of {MAX_LINE_BYTES} bytes")
                )
            );
        }
        Ok(())
    }

    /// The lines, numbered from 1.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        (1..).zip(self.text.lines())
    }

    /// The whole text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// An error about the whole file.
    pub fn error(&self, cause: impl Display) -> Error {
        anyhow!("{}: {cause}", self.name)
    }

    /// An error about one line.
    pub fn error_at(&self, line: usize, cause: impl Display) -> Error {
        anyhow!("{}:{line}: {cause}", self.name)
    }
}

/// Refuses a sentence or text of more than [`MAX_WORDS`].
pub(super) fn check_word_count(words: usize) -> Result<()> {
    ensure!(
        words <= MAX_WORDS,
        "more than the limit of {MAX_WORDS} words in one sentence or text"
    );
    Ok(())
}

fn read_to_limit(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let one_too_many = MAX_FILE_BYTES as u64 + 1;
    reader.take(one_too_many).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text_of(bytes: &[u8]) -> String {
        Source::decode("f", bytes).unwrap().text
    }

    fn error_of(bytes: &[u8]) -> String {
        Source::decode("f", bytes).err().unwrap().to_string()
    }

    #[test]
    fn byte_order_marks_line_ends_and_composition_make_no_difference() {
        assert_eq!(text_of("e\u{301}".as_bytes()), "é");
        assert_eq!(text_of("\u{feff}é\r\nb\rc".as_bytes()), "é\nb\nc");
        assert_eq!(text_of(b"\xff\xfe\xe9\0\r\0\n\0"), "é\n");
        assert_eq!(text_of("\u{fffd}\n\u{1a}".as_bytes()), "\u{fffd}\n");
        assert_eq!(text_of(b"\xfe\xff\0\xe9\0\n"), "é\n");
    }

    #[test]
    fn other_encodings_are_refused_at_their_line() {
        let expected = "f:2: a NUL or a byte that does not decode; save the file as UTF-8";
        assert_eq!(error_of(b"tea\r\ncaf\xe9"), expected);
        assert_eq!(error_of(b"\na\0b\0"), expected);
        assert_eq!(error_of(b"\xff\xfe\n\0a"), expected);
    }

    #[test]
    fn a_line_may_reach_the_limit_but_not_pass_it() {
        let line = "a".repeat(MAX_LINE_BYTES);
        let check = |text: &str| Source::decode("f", text.as_bytes())?.ensure_short_lines();
        assert!(check(&line).is_ok());
        let error = check(&format!("\n{line}a")).unwrap_err().to_string();
        assert_eq!(error, "f:2: longer than the limit of 65536 bytes");
    }
}
