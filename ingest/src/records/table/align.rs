//! Gives each column its cell when a row has too many or too few. Slurm prints a job's name, its
//! constraints and a node's reason as they are, separators included.

use std::collections::HashSet;

use itertools::Itertools;

use super::header::{Column, Header, Subject};
use super::split::Dialect;
use crate::job::JobState;
use crate::records::fields::{Field, is_absent, trim};
use crate::records::values;

/// Bounds the search for where the extra separators belong.
const MAX_CELLS: usize = 400;

pub fn align(mut cells: Vec<String>, header: &Header) -> Result<Vec<String>, String> {
    let (found, width) = (cells.len(), header.columns.len());
    let separator = match header.dialect.separator() {
        Some(separator) if found != width => separator,
        _ => return Ok(cells),
    };
    let mismatch = |advice: &str| format!("the row has {found} cells and the header {width}: {advice}");
    if found < width {
        // People and some spreadsheets leave out empty cells at the end; Slurm never does.
        let may_be_short = matches!(header.dialect, Dialect::Quoted { .. }) && found > 1;
        return if may_be_short { Ok(cells) } else { Err(mismatch("is it cut short?")) };
    }
    if separator == ',' {
        cells = join_bracketed(cells);
    }
    let fitted = if separator == ',' || found > MAX_CELLS {
        None
    } else {
        Search { separator: separator.to_string(), subject: header.subject, dead_ends: HashSet::new() }
            .fit(&header.columns, &cells)
    };
    let only_blanks_extra = cells.iter().skip(width).all(|cell| trim(cell).is_empty());
    fitted
        .or(only_blanks_extra.then_some(cells))
        .ok_or_else(|| mismatch(&format!("put quotes around a cell that holds {separator:?}")))
}

/// Mends a hostlist such as `n[1,3]` that was written without quotes.
fn join_bracketed(cells: Vec<String>) -> Vec<String> {
    let join = |left: String, right: String| {
        if left.rfind('[') > left.rfind(']') { Ok(left + "," + &right) } else { Err((left, right)) }
    };
    cells.into_iter().coalesce(join).collect()
}

struct Search {
    separator: String,
    subject: Subject,
    /// The numbers of columns and cells left for which nothing fits.
    dead_ends: HashSet<(usize, usize)>,
}

impl Search {
    /// Lets columns of free text take several cells, so that every other column gets one that suits it.
    fn fit(&mut self, columns: &[Column], cells: &[String]) -> Option<Vec<String>> {
        let Some((column, later_columns)) = columns.split_first() else {
            return cells.is_empty().then(Vec::new);
        };
        if !self.dead_ends.insert((columns.len(), cells.len()))
            || !suits(column, trim(cells.first()?), self.subject)
        {
            return None;
        }
        let most = if is_free_text(column) { cells.len() - later_columns.len() } else { 1 };
        (1..=most).find_map(|count| {
            let mut fitted = self.fit(later_columns, &cells[count..])?;
            fitted.insert(0, cells[..count].join(&self.separator));
            Some(fitted)
        })
    }
}

fn is_free_text(column: &Column) -> bool {
    const KEYS: [&str; 8] = [
        "constraints",
        "admincomment",
        "systemcomment",
        "submitline",
        "extra",
        "workdir",
        "stdout",
        "stderr",
    ];
    matches!(column.field, Some((Field::Name | Field::Reason | Field::Note, _)))
        || KEYS.contains(&column.key.as_str())
}

fn suits(column: &Column, cell: &str, subject: Subject) -> bool {
    use Field::*;
    is_absent(cell)
        || match column.field.map(|(field, _)| field) {
            Some(
                JobId | RawJobId | NodeCount | TaskCount | Cpus | Gpus | Elapsed | StartedAt | EndedAt
                | SubmittedAt | At,
            ) => cell.starts_with(|c: char| c.is_ascii_digit()),
            Some(ExitCode) => values::exit_code(cell).is_ok(),
            Some(State) if subject == Subject::Jobs => cell.parse::<JobState>().is_ok(),
            Some(User | Partition | Nodes | State) => !cell.contains([' ', '/']),
            _ => column.key != "workdir" || cell.starts_with('/'),
        }
}
