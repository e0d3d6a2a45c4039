//! Rows under a header: `sacct`, `sacctmgr`, `sinfo` and CSV.

mod align;
mod cells;
mod header;
mod split;
mod totals;

use std::io::BufRead;
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;

pub use self::cells::Cells;
pub use self::header::{Header, Subject};
use super::fields::{Field, Fields};
use super::lines::Lines;
use super::{BadRow, Context, Record, Row, Rows, events, jobs, names};
use crate::job::{JobId, JobRecord};

pub fn rows<'a>(lines: Lines<impl BufRead + 'a>, header: Header, context: Rc<Context>) -> Rows<'a> {
    let cells = cells::read(lines, Arc::new(header));
    let table = Table { cells, context, held: None, follows_held: false };
    Box::new(table.flatten_ok())
}

/// Holds each row back until the next is read, which may be its step or continue its outage.
struct Table<I> {
    cells: I,
    context: Rc<Context>,
    held: Option<Row>,
    /// After a bad row, a step may be of a later run than the one that is held.
    follows_held: bool,
}

impl<I: Iterator<Item = Result<Cells, BadRow>>> Iterator for Table<I> {
    type Item = Result<Option<Row>, BadRow>;

    fn next(&mut self) -> Option<Self::Item> {
        let Some(cells) = self.cells.next() else { return self.held.take().map(|row| Ok(Some(row))) };
        let taken = cells.and_then(|cells| {
            let line = cells.line;
            self.take(cells).map_err(|reason| BadRow { line, reason })
        });
        self.follows_held = taken.is_ok();
        Some(taken)
    }
}

impl<I> Table<I> {
    /// Takes in a row, and gives the one before it once that is complete.
    fn take(&mut self, cells: Cells) -> Result<Option<Row>, String> {
        let mut fields = cells.fields();
        let held = if self.follows_held { self.held.as_mut().map(|row| &mut row.record) } else { None };
        let parsed = match cells.header.subject {
            Subject::Jobs => {
                totals::refuse_label(&fields, &[Field::JobId, Field::RawJobId])?;
                mend_float_ids(&mut fields);
                let (id, _) = jobs::ids(&fields)?;
                if let Some(Record::Job(job)) = held
                    && let Some(step) = step_of(job, &id, &fields)
                {
                    jobs::add_step(job, jobs::step(step, &fields)?);
                    return Ok(None);
                }
                totals::refuse_sums(&fields, &cells.header, &id, self.held.as_ref())?;
                jobs::parse(&fields, &self.context)?
            }
            Subject::Events => {
                totals::refuse_label(&fields, &[Field::Nodes])?;
                let parsed = events::parse(&fields, &self.context)?;
                if let Some(Record::Events(earlier)) = held {
                    events::join_outages(earlier, &fields, &self.context)?;
                }
                parsed
            }
            Subject::Nodes => {
                totals::refuse_label(&fields, &[Field::Nodes])?;
                names::parse(&fields, cells.aliases())?
            }
        };
        drop(fields);
        let row = parsed.at(cells.line);
        Ok(self.held.replace(Row { cells: Some(cells), ..row }))
    }
}

/// Which of the job's steps a row is, if any.
fn step_of<'a>(job: &JobRecord, id: &'a JobId, fields: &Fields) -> Option<&'a str> {
    let mut own_ids = job.job_alias.iter().chain([&job.job_id]);
    let is_its_own = job.job_id.step().is_none() && own_ids.any(|own| own.job() == id.job());
    // A spreadsheet saves step 7.0 as 7, which then differs from its job by having no user.
    let has_lost_its_zero = (job.user.is_some() || job.partition.is_some()) && !has_owner(fields);
    if is_its_own { id.step().or(has_lost_its_zero.then_some("0")) } else { None }
}

/// Of a job's rows in `sacct`, only its own has these.
fn has_owner(fields: &Fields) -> bool {
    fields.has(Field::User) || fields.has(Field::Partition)
}

/// A column of numbers with a gap in it comes back from pandas as `7.0`.
fn mend_float_ids(fields: &mut Fields) {
    if !has_owner(fields) {
        return;
    }
    for field in [Field::JobId, Field::RawJobId] {
        if let Some(whole) = fields.get(field).and_then(|id| id.strip_suffix(".0")).map(str::to_owned) {
            fields.set(field, whole);
        }
    }
}
