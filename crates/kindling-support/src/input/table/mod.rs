//! Labelled texts in CSV, or its semicolon, tab or bar variety, under a header line.

mod ambiguity;
pub(super) mod columns;
mod header;
mod record;
#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};

use self::ambiguity::Evidence;
pub use self::header::ColumnNames;
use self::header::{COMMENT_MARK, Header, repeats_header};
use self::record::Record;
use super::invisible::{is_blank, label_in};
use super::source::{Source, check_word_count};
use super::tokenizer::{tokenize, tokenize_as_version_1};

/// One row.
#[derive(Debug, PartialEq)]
pub struct LabelledText {
    text: String,
    /// The text's words; never none.
    pub words: Vec<String>,
    /// Its class's name.
    pub label: String,
}

impl LabelledText {
    /// Cuts the text into the words that a run of format version 1 would have had.
    pub fn cut_as_version_1(&mut self) {
        self.words = tokenize_as_version_1(&self.text);
    }
}

/// The file's rows, of which there must be one at least.
pub fn parse(source: &Source, columns: &ColumnNames) -> Result<Vec<LabelledText>> {
    source.ensure_short_lines()?;
    let header = Header::find(source, columns)?;
    let mut records = record::read_below(source, header.line, header.delimiter)?;
    records.retain(|record| !is_decoration(record, header.line));
    let evidence = Evidence::gather(&header, &records);

    let mut rows = Vec::new();
    for record in &records {
        let row = read_row(record, &header, &evidence);
        rows.extend(row.map_err(|cause| source.error_at(record.line, cause))?);
    }
    ensure!(
        !rows.is_empty(),
        source.error("has no rows under its header")
    );
    Ok(rows)
}

/// The row in `record`. A comment holds none, nor does the repeated header of joined files.
fn read_row(record: &Record, header: &Header, evidence: &Evidence) -> Result<Option<LabelledText>> {
    if repeats_header(record, &header.names, header.line)? {
        return Ok(None);
    }
    if is_comment(record) {
        evidence.check_comment(record)?;
        return Ok(None);
    }
    evidence.check_row(record)?;
    ensure!(record.is_filled(header.text_column), "the text is empty");
    ensure!(record.is_filled(header.label_column), "the label is empty");

    let text = record.fields[header.text_column].to_string();
    let words = tokenize(&text);
    check_word_count(words.len())?;
    let label = label_in(&record.fields[header.label_column])?;
    Ok(Some(LabelledText { text, words, label }))
}

/// Whether the record is blank, a rule such as Markdown's `|---|:-:|`, or a code fence. Below the
/// header's own rule, a lone `-` may well be a label.
fn is_decoration(record: &Record, header_line: usize) -> bool {
    let shortest_rule = if record.line == header_line + 1 { 1 } else { 3 };
    let is_rule = |cell: &str| {
        let is_drawn = |c| matches!(c, '-' | '=' | ':' | '+');
        cell.len() >= shortest_rule && cell.contains(['-', '=']) && cell.chars().all(is_drawn)
    };
    let cells = record
        .fields
        .iter()
        .map(|field| field.trim_matches(is_blank));
    let is_fence = record.fields.len() == 1 && record.raw.starts_with("```");
    is_fence || cells.filter(|cell| !cell.is_empty()).all(is_rule)
}

/// A text may start with `#` too, as a hashtag does.
fn is_comment(record: &Record) -> bool {
    let raw = record.raw.trim_start_matches(' ');
    raw.starts_with(COMMENT_MARK) || (raw.starts_with('#') && record.fields.len() == 1)
}
