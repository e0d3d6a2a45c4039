//! Job records as NDJSON of any length: a few batches commit at once.

use std::collections::{HashSet, VecDeque};
use std::io::Read;

use rapsheet_ingest::receipt::Receipt;
use tokio::task::JoinHandle;

use super::commit::{LARGE_BATCHES_AT_ONCE, Stored, commit};
use super::run_set::ids_of;
use super::submission::{Submission, Writer};
use crate::base::error::Result;
use crate::base::ndjson::{Batches, Layout, RecordError, Records, require_all_stored};
use crate::intake::Intake;

/// It bounds how many locks a batch holds, and for how long.
const BATCH_RECORDS: usize = 700;

/// A batch whose transaction is under way.
struct Committing {
    jobs: HashSet<String>,
    lines: Vec<u64>,
    outcomes: JoinHandle<Result<Vec<Result<Stored, RecordError>>>>,
}

/// Stores the good lines. If the body breaks off, the batches before that stay stored.
pub async fn store_ndjson(
    intake: &Intake,
    body: impl Read + Send + 'static,
    writer: Writer,
) -> Result<Receipt> {
    let (shared, records) = (intake.clone(), Records::new(body, intake.limits.max_record_size));
    let mut batches = Batches::read(records, Layout::Lines(BATCH_RECORDS), move |record| {
        let submission = Submission::new(&shared, record, &writer)?;
        let hosts = submission.hosts.len();
        Ok((submission, hosts))
    });
    let mut committing = VecDeque::<Committing>::new();
    while let Some(batch) = batches.next_batch().await? {
        let (lines, submissions): (Vec<_>, Vec<Submission>) = batch.into_iter().unzip();
        let jobs =
            submissions.iter().flat_map(|submission| ids_of(&submission.record)).map(String::from).collect();
        // Batches overlap in time only if no job's records could overtake each other.
        let in_the_way = committing.iter().rposition(|earlier| !earlier.jobs.is_disjoint(&jobs));
        let full = committing.len() == LARGE_BATCHES_AT_ONCE;
        for oldest in committing.drain(..in_the_way.map_or(usize::from(full), |last| last + 1)) {
            oldest.report_to(&mut batches).await?;
        }
        let intake = intake.clone();
        let outcomes = tokio::spawn(async move { commit(&intake, submissions).await });
        committing.push_back(Committing { jobs, lines, outcomes });
    }
    for oldest in committing {
        oldest.report_to(&mut batches).await?;
    }
    require_all_stored(batches.finish().await?)
}

impl Committing {
    async fn report_to(self, batches: &mut Batches<Submission>) -> Result<()> {
        let mut outcomes = self.lines.into_iter().zip(self.outcomes.await??);
        outcomes.try_for_each(|(line, outcome)| batches.report(line, outcome.map(drop)))
    }
}
