//! Tables of short fields, such as ids, whose columns are found by name.

use anyhow::{Result, bail, ensure};

use super::header::{candidates, names_in, positions, repeats_header};
use super::record::{self, Record};
use super::{is_comment, is_decoration};
use crate::input::Source;

/// The wanted fields of one row, in the order that they were asked for.
pub struct Row<const N: usize> {
    pub line: usize,
    pub fields: [String; N],
}

/// The rows under the first line that names all the columns. Each of `wanted` lists the names that
/// one column may have, the usual one first.
pub fn read<const N: usize>(source: &Source, wanted: [&[&str]; N]) -> Result<Vec<Row<N>>> {
    source.ensure_short_lines()?;
    let header = Header::find(source, wanted)?;
    let mut rows = Vec::new();
    for record in record::read_below(source, header.line, header.delimiter)? {
        if !is_decoration(&record, header.line) {
            let row = header.read_row(&record);
            rows.extend(row.map_err(|cause| source.error_at(record.line, cause))?);
        }
    }
    ensure!(
        !rows.is_empty(),
        source.error("has no rows under its header")
    );
    Ok(rows)
}

struct Header<const N: usize> {
    line: usize,
    delimiter: u8,
    names: Vec<String>,
    /// How many fields it has, with any at its end that have no name.
    width: usize,
    columns: [usize; N],
}

impl<const N: usize> Header<N> {
    fn find(source: &Source, wanted: [&[&str]; N]) -> Result<Self> {
        for (record, delimiter) in candidates(source) {
            let names = names_in(&record);
            let found = wanted.map(|accepted| positions(&names, accepted));
            if found.iter().any(Vec::is_empty) {
                continue;
            }
            if let Some(role) = found.iter().position(|columns| columns.len() > 1) {
                let rivals = Vec::from_iter(found[role].iter().map(|&column| &names[column]));
                let cause = format!("each of {rivals:?} could be the {}", wanted[role][0]);
                bail!(source.error_at(record.line, cause + "; rename all but one"));
            }
            return Ok(Self {
                line: record.line,
                delimiter,
                names,
                width: record.fields.len(),
                columns: found.map(|columns| columns[0]),
            });
        }
        let expected = wanted.map(|accepted| accepted.join(" or ")).join("; ");
        Err(source.error_at(1, format!("expected a header with the columns: {expected}")))
    }

    /// A comment holds no row, nor does the repeated header of joined files.
    fn read_row(&self, record: &Record) -> Result<Option<Row<N>>> {
        if repeats_header(record, &self.names, self.line)? {
            return Ok(None);
        }
        let (named, found) = (self.names.len(), record.fields.len());
        let fits = found >= named && record.filled_width() <= self.width;
        if is_comment(record) {
            ensure!(
                !fits || !self.columns.iter().all(|&column| record.is_filled(column)),
                "this could be a comment or a row; remove it, or put its first field in quotes"
            );
            return Ok(None);
        }
        ensure!(
            fits,
            "expected {named} fields, found {found}; an empty field still needs its {0:?}, and one \
             that holds {0:?} needs quotes",
            char::from(self.delimiter),
        );
        let fields = self.columns.map(|column| record.fields[column].clone());
        let line = record.line;
        Ok(Some(Row { line, fields }))
    }
}
