//! Plain text, cut into the documents that a language model reads.

use anyhow::{Result, ensure};
use clap::ValueEnum;

use super::invisible::is_blank;
use super::source::Source;

/// What makes one document of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Unit {
    /// Each line
    Lines,
    /// The lines up to a blank line
    #[default]
    Paragraphs,
    /// The whole file
    Whole,
}

/// Some lines of a file.
#[derive(Debug, PartialEq)]
pub struct Document {
    /// The number of its first line, from 1.
    pub line: usize,
    /// Its lines, without the blanks at their ends, which no reader can see.
    pub text: String,
}

/// The documents of a file. None starts or ends with a blank line.
pub fn parse(source: &Source, unit: Unit) -> Result<Vec<Document>> {
    let mut documents: Vec<Document> = Vec::new();
    let mut previous = 0;
    for (number, line) in source.lines() {
        let line = line.trim_end_matches(is_blank);
        if line.is_empty() {
            continue;
        }
        let breaks = number - previous;
        let goes_on = unit == Unit::Whole || (unit == Unit::Paragraphs && breaks == 1);
        match documents.last_mut().filter(|_| goes_on) {
            Some(document) => document.text.extend(["\n".repeat(breaks).as_str(), line]),
            None => documents.push(Document {
                line: number,
                text: line.to_owned(),
            }),
        }
        previous = number;
    }
    ensure!(!documents.is_empty(), source.error("has no text"));
    Ok(documents)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn documents(text: &str, unit: Unit) -> Vec<(usize, String)> {
        let documents = parse(&Source::decode("f", text.as_bytes()).unwrap(), unit).unwrap();
        documents
            .into_iter()
            .map(|document| (document.line, document.text))
            .collect()
    }

    #[test]
    fn blanks_that_cannot_be_seen_make_no_difference() {
        let owned = |(line, text): (usize, &str)| (line, text.to_owned());
        for text in [
            "\na\n  b\n\n\nc",
            "\u{feff} \r\na\t\r\n  b\u{a0}\r\n\u{200b}\r\n \r\nc\r\n\r\n",
        ] {
            assert_eq!(
                documents(text, Unit::Lines),
                [(2, "a"), (3, "  b"), (6, "c")].map(owned)
            );
            assert_eq!(
                documents(text, Unit::Paragraphs),
                [(2, "a\n  b"), (6, "c")].map(owned)
            );
            assert_eq!(
                documents(text, Unit::Whole),
                [(2, "a\n  b\n\n\nc")].map(owned)
            );
        }
    }
}
