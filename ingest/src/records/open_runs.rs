//! Joins the lines of a log that tells of a run's start and of its end apart.
//!
//! Logs are rotated while jobs run. A start with no end is given as a running job, and an end with no
//! start as a record with only its end, so that the two meet on the server.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::rc::Rc;

use itertools::Itertools;

use super::lines::Lines;
use super::{Context, Parsed, Row, Rows};
use crate::job::{JobRecord, JobState};

/// Past this many, all are given as they stand, so that memory stays bounded.
const MAX_OPEN: usize = 100_000;

/// Reads one line of such a log.
pub trait LogReader {
    fn read(&mut self, line: &str, runs: &mut OpenRuns, context: &Context) -> Result<Parsed, String>;
}

/// The runs whose last line is still to come, by the id that users see, each with its first line.
#[derive(Default)]
pub struct OpenRuns {
    runs: BTreeMap<String, (u64, Box<JobRecord>)>,
    line: u64,
}

pub fn shown_id(job: &JobRecord) -> &str {
    job.job_alias.as_ref().unwrap_or(&job.job_id).job()
}

impl OpenRuns {
    /// Opens a run, and gives the job's earlier one if that is still open.
    pub fn start(&mut self, job: JobRecord) -> Parsed {
        let start = job.started_at;
        match self.runs.insert(shown_id(&job).to_owned(), (self.line, Box::new(job))) {
            Some((_, mut earlier)) if earlier.started_at != start => {
                if !earlier.state.is_some_and(JobState::has_ended) {
                    earlier.state = Some(JobState::Requeued);
                }
                Parsed::job(*earlier)
            }
            _ => Parsed::NOTHING,
        }
    }

    /// The open run of `job`, which stands in for one that began before the log did.
    pub fn of(&mut self, job: JobRecord) -> &mut JobRecord {
        &mut self.runs.entry(shown_id(&job).to_owned()).or_insert((self.line, Box::new(job))).1
    }

    /// Changes the open run of a job, or those of all its tasks (`7_1`) or components (`7+1`).
    pub fn change_all(&mut self, id: &str, change: impl Fn(&mut JobRecord)) {
        self.runs.get_mut(id).into_iter().for_each(|(_, job)| change(job));
        for prefix in [format!("{id}_"), format!("{id}+")] {
            let parts = self.runs.range_mut(prefix.clone()..).take_while(|(id, _)| id.starts_with(&prefix));
            parts.for_each(|(_, (_, job))| change(job));
        }
    }

    pub fn close(&mut self, id: &str) -> Option<JobRecord> {
        self.runs.remove(id).map(|(_, job)| *job)
    }

    fn drain(&mut self) -> Vec<Row> {
        let runs = std::mem::take(&mut self.runs).into_values().sorted_by_key(|(line, _)| *line);
        runs.map(|(line, job)| Parsed::job(*job).at(line)).collect()
    }
}

pub fn rows<'a>(
    lines: Lines<impl BufRead + 'a>,
    mut reader: impl LogReader + 'a,
    context: Rc<Context>,
) -> Rows<'a> {
    let mut runs = OpenRuns::default();
    let lines_then_end = lines.filled().map(Some).chain([None]);
    Box::new(lines_then_end.flat_map(move |line| {
        let row = line.map(|line| {
            let line = line?;
            runs.line = line.number;
            let parsed = reader.read(&line.text, &mut runs, &context);
            parsed.map(|parsed| parsed.at(line.number)).map_err(|reason| line.bad(reason))
        });
        let left = if row.is_none() || runs.runs.len() > MAX_OPEN { runs.drain() } else { Vec::new() };
        row.into_iter().chain(left.into_iter().map(Ok))
    }))
}
