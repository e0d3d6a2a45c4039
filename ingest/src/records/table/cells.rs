//! Reads a table's lines into rows of one cell for each column.

use std::io::BufRead;
use std::iter;
use std::sync::Arc;

use super::align::align;
use super::header::Header;
use super::split::{Dialect, is_ruler};
use crate::records::BadRow;
use crate::records::fields::{Field, Fields, key, trim};
use crate::records::lines::{Line, Lines, MAX_ROW_BYTES};
use crate::records::names::is_alias_heading;

/// A quote that is never closed costs one row, not the rest of the file.
const MAX_LINES_OF_ROW: usize = 200;

#[derive(Debug, Clone)]
pub struct Cells {
    pub line: u64,
    pub header: Arc<Header>,
    values: Vec<String>,
}

impl Cells {
    pub fn get(&self, heading: &str) -> Option<&str> {
        let key = key(heading);
        let index = self.header.columns.iter().position(|column| column.key == key)?;
        self.values.get(index).map(|value| trim(value)).filter(|value| !value.is_empty())
    }

    pub fn fields(&self) -> Fields<'_> {
        let mut fields = Fields::default();
        for (column, value) in self.header.columns.iter().zip(&self.values) {
            // Slurm ends a value in + where its column is too narrow.
            let is_cut = matches!(self.header.dialect, Dialect::Ruled(_)) && trim(value).ends_with('+');
            let is_label = |(field, _): &(Field, _)| {
                matches!(
                    field,
                    Field::User
                        | Field::Name
                        | Field::Partition
                        | Field::Cluster
                        | Field::Account
                        | Field::Tres
                )
            };
            if let Some(field) = column.field.filter(|field| !(is_cut && is_label(field))) {
                fields.offer(field, value);
            }
        }
        fields
    }

    pub fn aliases(&self) -> impl Iterator<Item = &str> {
        let cells = self.header.columns.iter().zip(&self.values);
        cells.filter(|(column, _)| is_alias_heading(&column.key)).map(|(_, value)| trim(value))
    }
}

pub fn read(
    mut lines: Lines<impl BufRead>,
    header: Arc<Header>,
) -> impl Iterator<Item = Result<Cells, BadRow>> {
    iter::from_fn(move || {
        loop {
            let line = match lines.next_filled()? {
                Ok(line) if line.number <= header.line || is_ruler(&line.text) => continue,
                Ok(line) => line,
                Err(bad) => return Some(Err(bad)),
            };
            let values = match whole_row(&line, &mut lines, &header) {
                Ok(values) if values.iter().all(|value| trim(value).is_empty()) => continue,
                Ok(values) if header.is_repeated_by(&values) => continue,
                values => values.and_then(|values| align(values, &header)),
            };
            let cells = values.map(|values| Cells { line: line.number, header: Arc::clone(&header), values });
            return Some(cells.map_err(|reason| line.bad(reason)));
        }
    })
}

/// The cells of the row that starts on `first`. A cell with line breaks takes in the lines below.
fn whole_row(first: &Line, lines: &mut Lines<impl BufRead>, header: &Header) -> Result<Vec<String>, String> {
    let (dialect, width) = (&header.dialect, header.columns.len());
    let is_bare = matches!(dialect, Dialect::Bare(_));
    let cells = dialect.split(&first.text);
    let is_open = dialect.is_open(&first.text);
    if !(is_open || is_bare && cells.len() < width) {
        return Ok(cells);
    }
    let (mut text, mut taken) = (first.text.clone(), Vec::new());
    while taken.len() < MAX_LINES_OF_ROW && text.len() < MAX_ROW_BYTES {
        let Some(next) = lines.next() else { break };
        let more = next.as_ref().ok().map(|line| line.text.clone());
        taken.push(next);
        let Some(more) = more.filter(|more| !is_bare || dialect.split(more).len() < width) else { break };
        text = format!("{text}\n{more}");
        let joined = dialect.split(&text);
        if is_bare && joined.len() < width || dialect.is_open(&text) {
            continue;
        }
        if joined.len() == width && (is_bare || dialect.closes_cell(&more)) {
            return Ok(joined);
        }
        break;
    }
    lines.put_back(taken);
    if is_open { Err("a quote is opened and never closed".to_owned()) } else { Ok(cells) }
}
