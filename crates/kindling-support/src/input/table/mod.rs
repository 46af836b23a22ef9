//! Labelled texts in CSV, or its semicolon, tab or bar variety, under a header line.

mod header;
#[cfg(test)]
mod tests;

use anyhow::{Result, bail, ensure};
use csv::StringRecord;

pub use self::header::ColumnNames;
use self::header::{COMMENT_MARK, Header, bare, filled_width, is_blank};
use super::source::{Source, check_word_count};
use crate::tokenizer::tokenize;

/// One row.
#[derive(Debug, PartialEq)]
pub struct LabelledText {
    /// The text's words; never none.
    pub words: Vec<String>,
    /// Its class's name.
    pub label: String,
}

/// The file's rows, of which there must be one at least.
pub fn parse(source: &Source, columns: &ColumnNames) -> Result<Vec<LabelledText>> {
    let header = Header::find(source, columns)?;
    let body = source.text().splitn(header.line + 1, '\n').nth(header.line);
    let body = body.unwrap_or_default();

    let mut reader = header::reader(body, header.delimiter);
    let mut record = StringRecord::new();
    let mut rows = Vec::new();
    let mut start = 0;
    while reader.read_record(&mut record)? {
        let end = reader.position().byte() as usize;
        let raw = body[start..end].trim_start_matches('\n');
        // The reader's own line number is that of any blank lines before the record.
        let line = || header.line + 1 + body[..end - raw.len()].matches('\n').count();
        let row = read_row(&record, raw, &header).map_err(|cause| source.error_at(line(), cause));
        rows.extend(row?);
        start = end;
    }
    ensure!(
        !rows.is_empty(),
        source.error("has no rows under its header")
    );
    Ok(rows)
}

/// The row in `record`, which was read from `raw`. Blank lines, comments and the repeated header
/// of joined files hold none.
fn read_row(record: &StringRecord, raw: &str, header: &Header) -> Result<Option<LabelledText>> {
    check_quotes(record, raw)?;
    let (width, filled) = (header.names.len(), filled_width(record));
    if filled == 0 || header.is_repeated_by(record)? || is_comment(record, raw, width)? {
        return Ok(None);
    }

    let (text, label) = (
        record.get(header.text_column),
        record.get(header.label_column),
    );
    let (Some(text), Some(label)) = (text, label) else {
        bail!("expected {width} fields, found {}", record.len());
    };
    ensure!(
        filled <= width,
        "expected {width} fields, found {filled}; a text that holds {:?} needs quotes, and a \
         last column needs a name",
        char::from(header.delimiter),
    );
    ensure!(!is_blank(text), "the text is empty");
    ensure!(!is_blank(label), "the label is empty");

    let words = tokenize(bare(text));
    check_word_count(words.len())?;
    Ok(Some(LabelledText {
        words,
        label: bare(label).to_owned(),
    }))
}

/// The csv crate lets a stray quote swallow the rows after it without a word. A field that truly
/// spans lines stands in the file between quotes, with its own quotes doubled.
fn check_quotes(record: &StringRecord, raw: &str) -> Result<()> {
    for field in record.iter().filter(|field| field.contains('\n')) {
        let quoted = format!("\"{}\"", field.replace('"', "\"\""));
        ensure!(
            raw.contains(&quoted),
            "a quote opens here and is not closed"
        );
    }
    Ok(())
}

/// A text may start with `#` too, as a hashtag does. A spreadsheet pads a comment with empty
/// fields.
fn is_comment(record: &StringRecord, raw: &str, width: usize) -> Result<bool> {
    let raw = raw.trim_start_matches(' ');
    let has_comment_mark = raw.starts_with(COMMENT_MARK);
    let could_be_row = record.len() >= width && (2..=width).contains(&filled_width(record));
    ensure!(
        !(has_comment_mark && could_be_row),
        "this could be a comment or a row; remove it, or put its first field in quotes"
    );
    Ok(has_comment_mark || (raw.starts_with('#') && record.len() == 1))
}
