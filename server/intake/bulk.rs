//! NDJSON of any length: one thread reads the next batch while a few commit.

use std::collections::{HashSet, VecDeque};
use std::io::Read;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::commit::{LARGE_BATCHES_AT_ONCE, commit};
use super::ndjson::Records;
use super::run_set::ids_of;
use super::submission::{Refusal, Submission, Writer};
use crate::base::error::{Error, LineError, Receipt, Result};
use crate::intake::Intake;

/// A batch ends at the first of these, which bound its memory and how long it holds its locks.
const BATCH_RECORDS: usize = 700;
const BATCH_BYTES: usize = 4 << 20;
const BATCH_HOSTS: usize = 200_000;

#[derive(Default)]
struct LineBatch {
    lines: Vec<u64>,
    submissions: Vec<Submission>,
    refused: Vec<(u64, Refusal)>,
    unreadable: Vec<LineError>,
    jobs: HashSet<String>,
    bytes: usize,
    hosts: usize,
}

/// Stores the good lines. If the body breaks off, the batches before that stay stored.
pub async fn store_ndjson(
    intake: &Intake,
    body: impl Read + Send + 'static,
    writer: Writer,
) -> Result<Receipt> {
    let (sender, mut batches) = mpsc::channel(1);
    let shared = intake.clone();
    let reader = tokio::task::spawn_blocking(move || {
        let mut records = Records::new(body, shared.limits.max_record_size);
        while let Some(batch) = read_batch(&shared, &mut records, &writer)? {
            if sender.blocking_send(batch).is_err() {
                break;
            }
        }
        // The body holds the upload's place among those in progress, so it lives until the commit.
        Ok::<_, Error>(records)
    });

    let mut tally = Tally::default();
    let mut committing = VecDeque::<(HashSet<String>, JoinHandle<Result<Outcome>>)>::new();
    while let Some(mut batch) = batches.recv().await {
        std::mem::take(&mut batch.unreadable).into_iter().for_each(|error| tally.receipt.refuse(error));
        let jobs = std::mem::take(&mut batch.jobs);
        // Batches overlap in time only if no job's records could overtake each other.
        let in_the_way = committing.iter().rposition(|(held, _)| !held.is_disjoint(&jobs));
        let full = committing.len() == LARGE_BATCHES_AT_ONCE;
        for (_, oldest) in committing.drain(..in_the_way.map_or(usize::from(full), |last| last + 1)) {
            tally.add(oldest.await??)?;
        }
        committing.push_back((jobs, tokio::spawn(store_batch(intake.clone(), batch))));
    }
    for (_, oldest) in committing {
        tally.add(oldest.await??)?;
    }
    reader.await??;
    let Tally { mut receipt, forbidden } = tally;
    if receipt.stored == 0 && forbidden > 0 && forbidden == receipt.error_count {
        return Err(Error::Forbidden(receipt.errors.swap_remove(0).reason));
    }
    receipt.into_result()
}

/// How many records of a batch are stored, and the lines of the others.
type Outcome = (u64, Vec<(u64, Refusal)>);

async fn store_batch(
    intake: Intake,
    LineBatch { lines, submissions, mut refused, .. }: LineBatch,
) -> Result<Outcome> {
    let outcomes = if submissions.is_empty() { Vec::new() } else { commit(&intake, submissions).await? };
    let stored = outcomes.iter().flatten().count() as u64;
    refused
        .extend(lines.into_iter().zip(outcomes).filter_map(|(line, outcome)| Some((line, outcome.err()?))));
    Ok((stored, refused))
}

#[derive(Default)]
struct Tally {
    receipt: Receipt,
    forbidden: u64,
}

impl Tally {
    fn add(&mut self, (stored, refused): Outcome) -> Result<()> {
        self.receipt.stored += stored;
        for (line, refusal) in refused {
            self.forbidden += u64::from(matches!(refusal, Refusal::Forbidden { .. }));
            self.receipt.refuse(refusal.of_line(line)?);
        }
        Ok(())
    }
}

fn read_batch(
    intake: &Intake,
    records: &mut Records<impl Read>,
    writer: &Writer,
) -> Result<Option<LineBatch>> {
    let (mut batch, mut count) = (LineBatch::default(), 0);
    while count < BATCH_RECORDS && batch.bytes < BATCH_BYTES && batch.hosts < BATCH_HOSTS {
        let Some(line) = records.next_line()? else { break };
        count += 1;
        batch.bytes += records.last_size();
        match line.map(|(line, record)| (line, Submission::new(intake, record, writer))) {
            Ok((line, Ok(submission))) => {
                batch.hosts += submission.hosts.len();
                batch.jobs.extend(ids_of(&submission.record).map(String::from));
                batch.lines.push(line);
                batch.submissions.push(submission);
            }
            Ok((line, Err(refusal))) => batch.refused.push((line, refusal)),
            Err(error) => batch.unreadable.push(error),
        }
    }
    Ok((count > 0).then_some(batch))
}
