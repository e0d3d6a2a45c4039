//! Finds a table's header among its first lines.

use std::cmp::Reverse;

use super::split::Dialect;
use crate::records::fields::{Field, key};
use crate::records::lines::Line;
use crate::records::names::is_alias_heading;

/// What a table's rows are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Jobs,
    Events,
    Nodes,
}

#[derive(Debug)]
pub struct Column {
    /// The heading, as [`key`] spells it.
    pub key: String,
    /// The field that it holds, and the heading's rank among that field's.
    pub field: Option<(Field, usize)>,
}

#[derive(Debug)]
pub struct Header {
    pub line: u64,
    pub subject: Subject,
    pub dialect: Dialect,
    pub columns: Vec<Column>,
}

impl Header {
    /// The line and dialect that give the most known headings. Titles may stand above it.
    pub fn find(lines: &[Line]) -> Option<Self> {
        let candidates = lines.iter().enumerate().flat_map(|(index, line)| {
            let below = lines.get(index + 1).map(|line| line.text.as_str());
            Dialect::candidates(&line.text, below).filter_map(|dialect| Self::of(line, dialect))
        });
        candidates.min_by_key(|header| Reverse(header.columns.iter().filter(|c| c.field.is_some()).count()))
    }

    fn of(line: &Line, dialect: Dialect) -> Option<Self> {
        let column = |heading: &String| {
            let key = key(heading);
            Column { field: Field::named(&key), key }
        };
        let mut columns: Vec<_> = dialect.split(&line.text).iter().map(column).collect();
        let has_job_id = has_any(&columns, &[Field::JobId, Field::RawJobId]);
        // A bare "ID" is a job's only beside columns that nothing else has.
        if !has_job_id
            && has_any(&columns, &[Field::ExitCode, Field::Partition, Field::NodeCount])
            && let Some(id) = columns.iter_mut().find(|column| column.key == "id")
        {
            id.field = Some((Field::JobId, 0));
        }
        let subject = subject(&columns)?;
        if subject == Subject::Nodes
            && let Some(node) = node_column(&columns)
        {
            columns[node].field = Some((Field::Nodes, 0));
        }
        Some(Self { line: line.number, subject, dialect, columns })
    }

    pub fn has_any(&self, fields: &[Field]) -> bool {
        has_any(&self.columns, fields)
    }

    /// Whether the cells repeat this header, as where exports were joined.
    pub fn is_repeated_by(&self, cells: &[String]) -> bool {
        cells.len() == self.columns.len()
            && self.columns.iter().zip(cells).all(|(c, cell)| c.key == key(cell))
    }
}

fn has_any(columns: &[Column], fields: &[Field]) -> bool {
    columns.iter().any(|column| column.field.is_some_and(|(field, _)| fields.contains(&field)))
}

fn subject(columns: &[Column]) -> Option<Subject> {
    use Field::*;
    let has = |fields: &[Field]| has_any(columns, fields);
    let is_dated = has(&[At, Date, StartedAt]);
    let is_of_events = has(&[Nodes]) && is_dated && has(&[Kind, State, Reason]);
    // An event may cite a job, but has none of a job's outcome.
    let cites_jobs = is_of_events && has(&[Kind]) && !has(&[State, ExitCode, StartedAt]);
    if has(&[JobId, RawJobId]) && !cites_jobs {
        (columns.len() > 1).then_some(Subject::Jobs)
    } else if is_of_events {
        // sacct without a job id must not pass for a list of outages.
        (!has(&[ExitCode, Partition, SubmittedAt, Elapsed, NodeCount])).then_some(Subject::Events)
    } else {
        // Merging nodes by mistake does much harm, so this takes headings that can mean nothing else.
        let node = node_column(columns)?;
        let is_alias = |(index, column): (usize, &Column)| index != node && is_alias_heading(&column.key);
        (columns.iter().enumerate().any(is_alias) || has(&[Cabinet, Chassis, Blade]))
            .then_some(Subject::Nodes)
    }
}

/// Which column of a table of names holds the node itself.
fn node_column(columns: &[Column]) -> Option<usize> {
    let keys = ["node", "nodename", "host", "hostname", "name", "nid"];
    keys.iter().find_map(|&key| columns.iter().position(|column| column.key == key))
}
