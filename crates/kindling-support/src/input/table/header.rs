//! Finding a table's header, and with it the delimiter and the two columns that matter.

use anyhow::{Result, bail, ensure};
use clap::Args;
use csv::{Reader, ReaderBuilder, StringRecord};

use crate::input::Source;

const DELIMITERS: [u8; 4] = *b",;\t|";
const TEXT_NAMES: [&str; 4] = ["text", "sentence", "utterance", "query"];
const LABEL_NAMES: [&str; 4] = ["category", "label", "intent", "class"];

/// How far down the header may be, under titles, comments or Excel's `sep=` line.
const LINES_SEARCHED: usize = 50;

/// How a comment starts. Without the space it may be a hashtag, or the name of a column of ids.
pub const COMMENT_MARK: &str = "# ";

/// Header names to look for instead of the usual ones. Case does not matter.
#[derive(Args, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct ColumnNames {
    /// The column of texts [default: text, sentence, utterance or query]
    #[arg(long, value_name = "NAME")]
    pub text_column: Option<String>,

    /// The column of labels [default: category, label, intent or class]
    #[arg(long, value_name = "NAME")]
    pub label_column: Option<String>,
}

/// The header's line and what it says about the rows under it.
pub struct Header {
    pub line: usize,
    /// In lower case, up to the last column that has a name.
    pub names: Vec<String>,
    pub delimiter: u8,
    pub text_column: usize,
    pub label_column: usize,
}

impl Header {
    /// The first line that, under some delimiter, names both columns. A comment may only describe
    /// them, so it counts if no other line does.
    pub fn find(source: &Source, columns: &ColumnNames) -> Result<Self> {
        let text_names = chosen_or(&columns.text_column, &TEXT_NAMES);
        let label_names = chosen_or(&columns.label_column, &LABEL_NAMES);
        let lines = source.lines().take(LINES_SEARCHED);
        let (comments, others): (Vec<_>, Vec<_>) =
            lines.partition(|(_, content)| content.starts_with(COMMENT_MARK));
        for (line, content) in others.into_iter().chain(comments) {
            for delimiter in DELIMITERS {
                let first_record = reader(content, delimiter).into_records().next();
                let names = names_in(&first_record.transpose()?.unwrap_or_default());
                let texts = positions(&names, &text_names);
                let labels = positions(&names, &label_names);
                let (text_column, label_column) = match (&texts[..], &labels[..]) {
                    ([], _) | (_, []) => continue,
                    (&[text], &[label]) => (text, label),
                    ([_], _) => bail!(source.error_at(line, ambiguous("label"))),
                    _ => bail!(source.error_at(line, ambiguous("text"))),
                };
                ensure!(
                    text_column != label_column,
                    source.error_at(line, "the texts and the labels cannot be the same column")
                );
                return Ok(Self {
                    line,
                    names,
                    delimiter,
                    text_column,
                    label_column,
                });
            }
        }
        Err(source.error_at(
            1,
            format!(
                "expected a header with a text column ({}) and a label column ({}); \
                 --text-column and --label-column give other names",
                text_names.join(", "),
                label_names.join(", "),
            ),
        ))
    }

    /// Whether `record` is this header again, as in files that were joined.
    pub fn is_repeated_by(&self, record: &StringRecord) -> Result<bool> {
        let names = names_in(record);
        let repeated =
            names.len() == self.names.len() && self.names.iter().all(|name| names.contains(name));
        ensure!(
            !repeated || names == self.names,
            "this header has the columns of the one on line {} in another order",
            self.line
        );
        Ok(repeated)
    }
}

/// Reads every line as a record, whatever its number of fields.
pub fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

/// A field without the white space around it. The csv crate leaves the quotes on a field that
/// starts with a space, as in `a, "b"`, so those go too.
pub fn bare(field: &str) -> &str {
    let trimmed = field.trim();
    let inner = trimmed
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    match inner {
        Some(inner) if field.starts_with(' ') && !inner.contains('"') => inner.trim(),
        _ => trimmed,
    }
}

/// How many fields there are, less the empty ones with which a spreadsheet pads a line.
pub fn filled_width(record: &StringRecord) -> usize {
    let padding = record.iter().rev().take_while(|field| is_blank(field));
    record.len() - padding.count()
}

pub fn is_blank(field: &str) -> bool {
    bare(field).is_empty()
}

fn names_in(record: &StringRecord) -> Vec<String> {
    record
        .iter()
        .take(filled_width(record))
        .map(|name| bare(name).to_lowercase())
        .collect()
}

fn chosen_or<'a>(chosen: &'a Option<String>, usual: &[&'a str]) -> Vec<&'a str> {
    chosen.as_deref().map_or(usual.to_vec(), |name| vec![name])
}

fn positions(names: &[String], wanted: &[&str]) -> Vec<usize> {
    let wanted: Vec<String> = wanted.iter().map(|name| name.to_lowercase()).collect();
    (0..names.len())
        .filter(|&column| wanted.contains(&names[column]))
        .collect()
}

fn ambiguous(role: &str) -> String {
    format!("several columns could be the {role}; choose one with --{role}-column")
}
