//! Refusing the rows that parse, but that their author may have meant otherwise.
//!
//! A row's shape often cannot tell. The labels of the other rows usually can, because labels
//! repeat and texts do not.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::header::Header;
use super::record::Record;
use crate::input::invisible::as_seen;

/// What the rows of a table show about any one of them.
pub struct Evidence<'a> {
    header: &'a Header,
    /// The labels of the rows whose shape leaves no doubt.
    labels: HashSet<String>,
}

impl<'a> Evidence<'a> {
    pub fn gather(header: &'a Header, records: &[Record]) -> Self {
        let is_regular = |record: &&Record| {
            (record.filled_width()..=record.fields.len()).contains(&header.names.len())
                && record.is_filled(header.label_column)
                && !text_runs_on(header, record)
        };
        let label = |record: &Record| as_seen(&record.fields[header.label_column]);
        let labels = records.iter().filter(is_regular).map(label).collect();
        Self { header, labels }
    }

    /// Refuses a line with the mark of a comment that could be a row, as `# of cards?,limits` is.
    pub fn check_comment(&self, record: &Record) -> Result<()> {
        let header = self.header;
        let has_a_rows_fields = record.filled_width() <= header.width
            && record.is_filled(header.text_column)
            && record.is_filled(header.label_column);
        ensure!(
            !has_a_rows_fields && !self.has_label_after(0, record),
            "this could be a comment or a row; remove it, or put its first field in quotes"
        );
        Ok(())
    }

    /// Refuses a row whose text or label may not be where the header says.
    pub fn check_row(&self, record: &Record) -> Result<()> {
        let (named, found) = (self.header.names.len(), record.fields.len());
        ensure!(
            found >= named || self.lacks_only_last_fields(record),
            "expected {named} fields, found {found}; a field that is left empty still needs its \
             {:?}",
            self.delimiter(),
        );
        ensure!(
            !self.is_cut_at_a_delimiter(record),
            "{}; a text that holds {:?} needs quotes, and a last column needs a name",
            match record.filled_width() {
                filled if filled > named => format!("expected {named} fields, found {filled}"),
                _ => "the text seems to run into the next column".to_owned(),
            },
            self.delimiter(),
        );
        ensure!(
            !self.swallows_rows(record),
            "the quotes from here to line {} enclose what looks like several rows; to keep a \
             quote in a text, put the text in quotes and write the quote as \"\"",
            record.line + record.raw.lines().count() - 1,
        );
        Ok(())
    }

    /// People leave out a last column of notes. But if the row lacks an id at its start instead,
    /// every field is one column early.
    fn lacks_only_last_fields(&self, record: &Record) -> bool {
        let (label_column, found) = (self.header.label_column, record.fields.len());
        if found <= self.header.last_column_used() {
            return false;
        }
        let label_fits = self.is_label_at(label_column, record);
        let earliest = label_column.saturating_sub(self.header.names.len() - found);
        let label_is_early =
            (earliest..label_column).any(|column| self.is_label_at(column, record));
        if starts_in_place(self.header, record) {
            label_fits || !label_is_early
        } else {
            label_fits && !label_is_early
        }
    }

    /// Whether a delimiter in an unquoted text has pushed the later fields to the right. They may
    /// land in a column of notes, named or not, so that takes two signs out of three.
    fn is_cut_at_a_delimiter(&self, record: &Record) -> bool {
        let (header, filled) = (self.header, record.filled_width());
        let is_too_long = record.fields.len() > header.width;
        let fills_unnamed_column = filled > header.names.len();
        if is_too_long && fills_unnamed_column {
            return true;
        }
        let label_follows = header.label_column > header.text_column;
        let label_fits = label_follows && self.is_label_at(header.label_column, record);
        if label_fits || filled <= header.last_column_used() + 1 {
            return false;
        }
        let signs = [
            is_too_long || fills_unnamed_column,
            text_runs_on(header, record),
            label_follows && self.has_label_after(header.label_column, record),
        ];
        signs.into_iter().filter(|&sign| sign).count() >= 2
    }

    /// Whether a text that starts with a quote and a later one that ends with a quote have made one
    /// field of the rows between them. Prose has no tabs or bars, but it has commas, so with those
    /// the lines must have known labels too.
    fn swallows_rows(&self, record: &Record) -> bool {
        let could_hold_a_row =
            |field: &String| field.contains('\n') && field.contains(self.delimiter());
        if !record.fields.iter().any(could_hold_a_row) {
            return false;
        }
        let lines = record.raw.lines();
        let rows = Vec::from_iter(lines.map(|line| Vec::from_iter(line.split(self.delimiter()))));
        let is_row = |fields: &&Vec<&str>| fields.len() > self.header.last_column_used();
        let is_labelled = |fields: &&Vec<&str>| self.is_label(fields[self.header.label_column]);
        let rows = || rows.iter().filter(is_row);
        let could_be_prose = matches!(self.delimiter(), ',' | ';');
        rows().filter(is_labelled).count() > 1 || (!could_be_prose && rows().count() > 1)
    }

    fn has_label_after(&self, column: usize, record: &Record) -> bool {
        (column + 1..record.fields.len()).any(|later| self.is_label_at(later, record))
    }

    fn is_label_at(&self, column: usize, record: &Record) -> bool {
        let field = record.fields.get(column);
        field.is_some_and(|field| self.is_label(field))
    }

    fn is_label(&self, field: &str) -> bool {
        self.labels.contains(&as_seen(field))
    }

    fn delimiter(&self) -> char {
        self.header.delimiter.into()
    }
}

/// Whether the row has every field that comes before its text and label: there are none, or each
/// looks like an id, such as `17` or `q-17`, and so is not a text that has moved left.
fn starts_in_place(header: &Header, record: &Record) -> bool {
    let is_id = |field: &String| {
        field.contains(|c: char| c.is_ascii_digit()) && !field.trim().contains(' ')
    };
    let before_text = &record.fields[..header.text_column];
    header.last_column_used() == 1
        || (header.label_column == header.text_column + 1 && before_text.iter().all(is_id))
}

/// Whether the delimiter after the text reads like punctuation, unlike that in the header.
fn text_runs_on(header: &Header, record: &Record) -> bool {
    !header.is_spaced && record.has_space_before(header.text_column + 1)
}
