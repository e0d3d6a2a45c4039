//! The transaction of an upload: locks its jobs, lets a `Batch` take the records, and has `save` write.

use itertools::Itertools;
use rapsheet_ingest::diagnosis::Diagnosis;
use rapsheet_ingest::job::ClusterName;
use tokio::sync::Semaphore;

use super::batch::{Batch, Placed, ids_of};
use super::open_run::OpenRun;
use super::save;
use super::save::Sites;
use super::submission::{Refusal, Submission};
use crate::base::error::Result;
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
) -> Result<Vec<Result<Stored, Refusal>>> {
    let mut sites = Sites::default();
    let mut cluster_ids = Vec::with_capacity(submissions.len());
    for submission in &submissions {
        cluster_ids.push(sites.ensure(intake, &submission.record.cluster).await?);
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
    let mut batch = Batch::new(OpenRun::load(&mut tx, stored).await?, fresh);
    let mut placed = Vec::with_capacity(submissions.len());
    for (cluster_id, submission) in cluster_ids.into_iter().zip(submissions) {
        placed.push(batch.take(&mut tx, cluster_id, submission).await?);
    }
    let runs = batch.finish(placed.iter_mut().flatten());
    let (runs, readings) = save::read_changed(intake, &sites, runs).await?;
    let outcome = |placed: Placed| {
        let (open, reading) = (&runs[placed.run], &readings[placed.run]);
        let site = sites.of(&open.run);
        let diagnosis = placed.named_log.map(|hash| match reading {
            Some(reading) if open.logs.len() == 1 => reading.diagnosis.clone(),
            _ => open.diagnose_only(&intake.catalogue, site, hash.as_bytes()),
        });
        Stored {
            cluster: site.cluster.name.clone(),
            job_id: open.run.job_id.clone(),
            run_id: open.run.id,
            diagnosis,
            pasted_log: placed.pasted_log,
        }
    };
    let outcomes = placed.into_iter().map(|placed| placed.map(outcome)).collect();
    save::write(intake, tx, &sites, runs, readings).await?;
    Ok(outcomes)
}
