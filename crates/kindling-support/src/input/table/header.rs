//! Finding a table's header, and with it the delimiter and the two columns that matter.

use anyhow::{Result, bail, ensure};
use clap::Args;

use super::record::Record;
use crate::input::Source;
use crate::input::invisible::as_seen;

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
    /// How many fields it has, with any at its end that have no name.
    pub width: usize,
    pub delimiter: u8,
    /// Whether a space follows its delimiters.
    pub is_spaced: bool,
    pub text_column: usize,
    pub label_column: usize,
}

impl Header {
    /// The first line that, under some delimiter, names both columns.
    pub fn find(source: &Source, columns: &ColumnNames) -> Result<Self> {
        let text_names = chosen_or(&columns.text_column, &TEXT_NAMES);
        let label_names = chosen_or(&columns.label_column, &LABEL_NAMES);
        for (record, delimiter) in candidates(source) {
            let line = record.line;
            let names = names_in(&record);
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
                width: record.fields.len(),
                delimiter,
                is_spaced: record.raw.contains(&format!("{} ", char::from(delimiter))),
                text_column,
                label_column,
            });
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

    /// The later of the text's column and the label's.
    pub fn last_column_used(&self) -> usize {
        self.text_column.max(self.label_column)
    }
}

/// The lines that could be a header, under each delimiter. A comment may only describe the columns,
/// so comments come last.
pub fn candidates(source: &Source) -> impl Iterator<Item = (Record<'_>, u8)> {
    let lines = source.lines().take(LINES_SEARCHED);
    let (comments, others): (Vec<_>, Vec<_>) =
        lines.partition(|(_, content)| content.starts_with(COMMENT_MARK));
    others
        .into_iter()
        .chain(comments)
        .flat_map(|(line, content)| {
            // A title may hold any quotes.
            let parse =
                move |delimiter| Some((Record::parse(line, content, delimiter).ok()?, delimiter));
            DELIMITERS.into_iter().filter_map(parse)
        })
}

/// Whether `record` is the header on `line` again, as in files that were joined.
pub fn repeats_header(record: &Record, header: &[String], line: usize) -> Result<bool> {
    let names = names_in(record);
    let repeated = names.len() == header.len() && header.iter().all(|name| names.contains(name));
    ensure!(
        !repeated || names == header,
        "this header has the columns of the one on line {line} in another order"
    );
    Ok(repeated)
}

pub fn names_in(record: &Record) -> Vec<String> {
    let names = &record.fields[..record.filled_width()];
    names
        .iter()
        .map(|name| as_seen(name).to_lowercase())
        .collect()
}

fn chosen_or<'a>(chosen: &'a Option<String>, usual: &[&'a str]) -> Vec<&'a str> {
    chosen.as_deref().map_or(usual.to_vec(), |name| vec![name])
}

pub fn positions(names: &[String], wanted: &[&str]) -> Vec<usize> {
    let wanted: Vec<String> = wanted.iter().map(|name| name.to_lowercase()).collect();
    (0..names.len())
        .filter(|&column| wanted.contains(&names[column]))
        .collect()
}

fn ambiguous(role: &str) -> String {
    format!("several columns could be the {role}; choose one with --{role}-column")
}
