//! CoNLL-U, the format of Universal Dependencies: one word a line, in ten tab-separated columns,
//! and a blank line after each sentence. Only ID, FORM and UPOS are used.

use std::io::{self, Write};
use std::mem;

use anyhow::{Result, bail, ensure};

use super::invisible::{is_blank, label_in};
use super::source::{Source, check_word_count};

const COLUMNS: usize = 10;

/// Words, and a part-of-speech tag for each.
#[derive(Debug, Default, PartialEq)]
pub struct Sentence {
    /// The FORM column.
    pub words: Vec<String>,
    /// The UPOS column.
    pub tags: Vec<String>,
}

impl Sentence {
    /// Writes the sentence and its closing blank line, with `_` in the columns that it lacks.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        for (id, (word, tag)) in (1..).zip(self.words.iter().zip(&self.tags)) {
            writeln!(out, "{id}\t{word}\t_\t{tag}\t_\t_\t_\t_\t_\t_")?;
        }
        writeln!(out)
    }

    fn read_line(&mut self, line: &str) -> Result<()> {
        let columns: Vec<&str> = line
            .trim_matches(is_blank)
            .split('\t')
            .map(str::trim)
            .collect();
        let Ok([id, word, _lemma, tag, ..]) = <[&str; COLUMNS]>::try_from(columns.as_slice())
        else {
            bail!(why_not_ten_columns(line, columns.len()));
        };
        if is_multi_word_token_or_empty_node(id) {
            return Ok(());
        }

        let next_id = self.words.len() + 1;
        ensure!(
            id.parse() == Ok(next_id),
            "expected word {next_id}, found the ID {id:?}; a blank line, and nothing else, \
             restarts the count"
        );
        ensure!(!word.is_empty(), "the FORM column is empty");
        let tag = label_in(tag)?;
        ensure!(!matches!(&*tag, "" | "_"), "{word:?} has no UPOS tag");
        check_word_count(next_id)?;
        self.words.push(word.to_owned());
        self.tags.push(tag);
        Ok(())
    }
}

/// The file's sentences, of which there must be one at least.
pub fn parse(source: &Source) -> Result<Vec<Sentence>> {
    source.ensure_short_lines()?;
    let mut sentences = Vec::new();
    let mut sentence = Sentence::default();
    for (number, line) in source.lines() {
        let content = line.trim_matches(is_blank);
        if content.is_empty() {
            sentences.push(mem::take(&mut sentence));
        } else if !content.starts_with('#') {
            let read = sentence.read_line(line);
            read.map_err(|cause| source.error_at(number, cause))?;
        }
    }
    sentences.push(sentence);
    sentences.retain(|sentence| !sentence.words.is_empty());
    ensure!(!sentences.is_empty(), source.error("has no sentences"));
    Ok(sentences)
}

/// Whether the line has the columns of a CoNLL-U word.
pub(super) fn is_word_line(line: &str) -> bool {
    line.starts_with("1\t") && line.split('\t').count() == COLUMNS
}

/// `found` is the count in the trimmed line, which has lost any empty columns at its ends.
fn why_not_ten_columns(line: &str, found: usize) -> String {
    let columns: Vec<&str> = line.split('\t').map(str::trim).collect();
    match columns.iter().position(|column| column.is_empty()) {
        Some(index) if found < COLUMNS && columns.len() >= COLUMNS => {
            format!(
                "column {} is empty, which CoNLL-U does not allow",
                index + 1
            )
        }
        _ => format!("expected {COLUMNS} tab-separated columns, found {found}"),
    }
}

/// IDs such as `3-4` and `5.1` mark lines that are not words.
fn is_multi_word_token_or_empty_node(id: &str) -> bool {
    id.split_once(['-', '.'])
        .is_some_and(|(a, b)| a.parse::<u32>().is_ok() && b.parse::<u32>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::source::MAX_WORDS;

    fn line(id: &str, word: &str, tag: &str) -> String {
        format!("{id}\t{word}\t_\t{tag}\t_\t_\t_\t_\t_\t_")
    }

    fn parse_lines(lines: &[String]) -> Result<Vec<Sentence>> {
        parse(&Source::decode("f", lines.join("\n").as_bytes())?)
    }

    fn error_of(lines: &[String]) -> String {
        parse_lines(lines).unwrap_err().to_string()
    }

    #[test]
    fn keeps_only_words() {
        let sentences = parse_lines(&[
            "# text = Don't".into(),
            line("1-2", "Don't", "_"),
            line("1", "Do", "AUX"),
            line("2", "n't", "PART"),
            line("2.1", "go", "VERB"),
            " \t".into(),
            String::new(),
            line("1", "#", "SYM"),
            line("2", "10 000", "NUM") + "\t",
        ])
        .unwrap();
        assert_eq!(sentences.len(), 2);
        assert_eq!(sentences[0].words, ["Do", "n't"]);
        assert_eq!(sentences[0].tags, ["AUX", "PART"]);
        assert_eq!(sentences[1].words, ["#", "10 000"]);
    }

    #[test]
    fn invisible_characters_are_no_part_of_a_tag_or_a_line() {
        let go = |tag| line("1", "Go", tag);
        let marked = [
            go("VERB\u{200b}"),
            "\u{200b}".into(),
            format!("\u{200e}{}\n\u{1a}", go("VERB")),
        ];
        let clean = [go("VERB"), String::new(), go("VERB")];
        assert_eq!(parse_lines(&marked).unwrap(), parse_lines(&clean).unwrap());
    }

    #[test]
    fn reads_back_what_it_writes() {
        let sentences = parse_lines(&[line("1", "Go", "VERB"), line("2", "!", "PUNCT")]).unwrap();
        let mut written = Vec::new();
        sentences[0].write(&mut written).unwrap();
        let source = Source::decode("f", &written).unwrap();
        assert_eq!(parse(&source).unwrap(), sentences);
    }

    #[test]
    fn errors_give_the_line_and_cause() {
        let go = line("1", "Go", "VERB");
        assert_eq!(
            error_of(&["#".into(), go.replace('\t', " ")]),
            "f:2: expected 10 tab-separated columns, found 1"
        );
        assert_eq!(
            error_of(&[go.trim_end_matches('_').into()]),
            "f:1: column 10 is empty, which CoNLL-U does not allow"
        );
        assert_eq!(
            error_of(&[line("", "Go", "VERB")]),
            "f:1: column 1 is empty, which CoNLL-U does not allow"
        );
        assert!(
            error_of(&[go.clone(), go]).starts_with("f:2: expected word 2, found the ID \"1\"")
        );
        assert_eq!(
            error_of(&[line("1", "Go", "_")]),
            "f:1: \"Go\" has no UPOS tag"
        );
        assert_eq!(
            error_of(&[line("1", "", "X")]),
            "f:1: the FORM column is empty"
        );
        assert_eq!(error_of(&["# nothing".into()]), "f: has no sentences");
    }

    #[test]
    fn a_sentence_may_reach_the_limit_but_not_pass_it() {
        let word = |id: usize| line(&id.to_string(), "a", "X");
        let lines: Vec<String> = (1..=MAX_WORDS + 1).map(word).collect();
        assert_eq!(parse_lines(&lines[..MAX_WORDS]).unwrap().len(), 1);
        assert!(error_of(&lines).starts_with("f:4097: more than the limit of 4096 words"));
    }
}
