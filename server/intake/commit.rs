//! The transaction of an upload: locks its jobs, lets a `RunSet` take the records, and has `save` write.

use itertools::Itertools;
use rapsheet_ingest::diagnosis::Diagnosis;
use rapsheet_ingest::job::ClusterName;
use tokio::sync::Semaphore;

use super::open_run::OpenRun;
use super::run_set::{Placed, RunSet, ids_of};
use super::save;
use super::save::ClusterContexts;
use super::submission::Submission;
use crate::accounts::audit;
use crate::base::error::Result;
use crate::base::ndjson::RecordError;
use crate::intake::Intake;
use crate::jobs::runs;

/// Each job takes a place in Postgres's lock table, which has a few thousand. So only a few large
/// batches commit at once.
pub(super) const LARGE_BATCHES_AT_ONCE: usize = 3;
static LARGE_BATCHES: Semaphore = Semaphore::const_new(LARGE_BATCHES_AT_ONCE);
const LARGE_BATCH: usize = 64;

/// Where a record went.
#[derive(Debug, Clone)]
pub struct Stored {
    pub cluster: ClusterName,
    pub job_id: String,
    pub run_id: i64,
    /// For a log that was put under a name, the diagnosis of its bytes.
    pub diagnosis: Option<Diagnosis>,
    /// The log that a paste added.
    pub pasted_log: Option<i64>,
}

/// Gives the outcome of each submission, in order. Two logs of one name for one run may fail it.
pub(super) async fn commit(
    intake: &Intake,
    submissions: Vec<Submission>,
) -> Result<Vec<Result<Stored, RecordError>>> {
    let mut contexts = ClusterContexts::default();
    let mut cluster_ids = Vec::with_capacity(submissions.len());
    for submission in &submissions {
        cluster_ids.push(contexts.ensure(intake, &submission.record.cluster).await?);
    }
    let jobs = cluster_ids.iter().zip(&submissions);
    let jobs =
        jobs.flat_map(|(&cluster, submission)| ids_of(&submission.record).map(move |id| (cluster, id)));
    let jobs = jobs.collect_vec();
    let log_count = submissions.iter().filter(|submission| submission.log.is_some()).count();
    let _turn = if jobs.len() > LARGE_BATCH { LARGE_BATCHES.acquire().await.ok() } else { None };

    let mut tx = intake.db.begin().await?;
    let fresh = runs::lock_jobs(&mut tx, &jobs, submissions.len(), log_count).await?;
    let stored = runs::of_jobs_for_update(&mut tx, &jobs).await?;
    let mut run_set = RunSet::new(OpenRun::load(&mut tx, stored).await?, fresh);
    let mut placed = Vec::with_capacity(submissions.len());
    for (cluster_id, submission) in cluster_ids.into_iter().zip(submissions) {
        let record = &submission.record;
        let paste = submission.pasted_by.clone().map(|by| {
            (by, format!("saved a pasted log for the job {} on {}", record.job_id.job(), record.cluster))
        });
        let outcome = run_set.take(&mut tx, cluster_id, submission).await?;
        if let (Some((by, summary)), Ok(Placed { pasted_log: Some(_), .. })) = (paste, &outcome) {
            audit::record(&mut *tx, &by, &summary).await?;
        }
        placed.push(outcome);
    }
    let runs = run_set.finish(placed.iter_mut().flatten());
    let (runs, results) = save::diagnose_changed(intake, &mut tx, &contexts, runs).await?;
    let outcome = |placed: Placed| {
        let (open, result) = (&runs[placed.run], &results[placed.run]);
        let context = contexts.of(&open.run);
        let diagnosis = placed.named_log.map(|hash| match result {
            Some(result) if open.logs.len() == 1 => result.diagnosis.clone(),
            _ => open.diagnose_only(&intake.catalogue, context, hash.as_bytes()),
        });
        Stored {
            cluster: context.cluster.name.clone(),
            job_id: open.run.job_id.clone(),
            run_id: open.run.id,
            diagnosis,
            pasted_log: placed.pasted_log,
        }
    };
    let outcomes = placed.into_iter().map(|placed| placed.map(outcome)).collect();
    save::write(intake, tx, runs, results).await?;
    Ok(outcomes)
}
