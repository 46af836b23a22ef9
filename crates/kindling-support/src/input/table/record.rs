//! Splitting a table's text into fields.
//!
//! The csv crate accepts any quote anywhere, and drops the ones that it cannot make sense of. So
//! each record that it gives is compared with the text that it came from.

use anyhow::{Result, ensure};
use csv::{Reader, ReaderBuilder, StringRecord};

use crate::input::Source;
use crate::input::invisible::is_blank;

/// A line of a table, or several if a quoted field spans them.
pub struct Record<'a> {
    /// The number of its first line.
    pub line: usize,
    /// The record as it stands in the file.
    pub raw: &'a str,
    /// Without their quotes, but with any spaces around them.
    pub fields: Vec<String>,
}

impl<'a> Record<'a> {
    /// The first record in `raw`.
    pub fn parse(line: usize, raw: &'a str, delimiter: u8) -> Result<Self> {
        let fields = as_typed(first_record(raw, delimiter)?, raw, delimiter)?;
        Ok(Self { line, raw, fields })
    }

    /// How many fields there are, less the empty ones with which a spreadsheet pads a line.
    pub fn filled_width(&self) -> usize {
        let last = (0..self.fields.len()).rfind(|&column| self.is_filled(column));
        last.map_or(0, |column| column + 1)
    }

    pub fn is_filled(&self, column: usize) -> bool {
        let field = self.fields.get(column);
        field.is_some_and(|field| !field.chars().all(is_blank))
    }

    /// Whether a space follows the delimiter before `column`, as it follows a comma in prose.
    pub fn has_space_before(&self, column: usize) -> bool {
        let field = self.fields.get(column);
        field.is_some_and(|field| field.starts_with(' '))
    }
}

/// The records below the line `header_line`.
pub fn read_below(source: &Source, header_line: usize, delimiter: u8) -> Result<Vec<Record<'_>>> {
    let body = source.text().splitn(header_line + 1, '\n').nth(header_line);
    let body = body.unwrap_or_default();
    let mut reader = reader(body, delimiter);
    let mut records = Vec::new();
    let (mut parsed, mut start, mut next_line) = (StringRecord::new(), 0, header_line + 1);
    while reader.read_record(&mut parsed)? {
        let end = reader.position().byte() as usize;
        // The reader takes the blank lines before a record as part of it.
        let raw = body[start..end].trim_start_matches('\n');
        let line = next_line + (end - start - raw.len());
        let fields = as_typed(parsed.clone(), raw, delimiter);
        let fields = fields.map_err(|cause| source.error_at(line, cause))?;
        records.push(Record { line, raw, fields });
        (start, next_line) = (end, line + raw.matches('\n').count());
    }
    Ok(records)
}

/// The fields that the csv crate `parsed` from `raw`, put right in two ways. Quotes that do not
/// enclose a whole field stay in its text, and a space may come before a field's opening quote.
fn as_typed(mut parsed: StringRecord, mut raw: &str, delimiter: u8) -> Result<Vec<String>> {
    let mut fields = Vec::new();
    let mut column = 0;
    while let Some(field) = parsed.get(column) {
        let unindented = raw.trim_start_matches(' ');
        if unindented.starts_with('"') && unindented.len() < raw.len() {
            (parsed, raw, column) = (first_record(unindented, delimiter)?, unindented, 0);
            continue;
        }
        let (text, length) = match quoted_length(field, raw) {
            Some(length) => (field, length),
            None => {
                let text = unquoted(field, raw, delimiter.into())?;
                (text, text.len())
            }
        };
        fields.push(text.to_owned());
        raw = raw.get(length + 1..).unwrap_or_default();
        column += 1;
    }
    Ok(fields)
}

/// The bytes that `field` takes at the start of `raw`, if it stands there between quotes with its
/// own quotes doubled. Spaces may follow the closing quote.
fn quoted_length(field: &str, raw: &str) -> Option<usize> {
    let rest = raw.strip_prefix('"')?;
    [field, field.trim_end()].into_iter().find_map(|inner| {
        let spelling = format!("{}\"{}", inner.replace('"', "\"\""), &field[inner.len()..]);
        rest.starts_with(&spelling).then_some(1 + spelling.len())
    })
}

/// The text at the start of `raw` of a field that is not quoted as a whole.
fn unquoted<'a>(field: &str, raw: &'a str, delimiter: char) -> Result<&'a str> {
    let text = raw.split([delimiter, '\n']).next().unwrap_or_default();
    let is_open = text.starts_with('"') && !raw[1..].contains('"');
    ensure!(
        !is_open && !field.contains('\n'),
        "a quote opens here and is not closed"
    );
    ensure!(
        !field.contains(delimiter),
        "a quote ends in the middle of a field; inside quotes, write a quote as \"\""
    );
    Ok(text)
}

fn first_record(text: &str, delimiter: u8) -> Result<StringRecord> {
    let record = reader(text, delimiter).into_records().next();
    Ok(record.transpose()?.unwrap_or_default())
}

/// Reads every line as a record, whatever its number of fields.
fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}
