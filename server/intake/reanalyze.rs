//! Rebuilds diagnoses from the stored logs, with today's rules.

use std::collections::HashMap;

use itertools::Itertools;
use rapsheet_ingest::diagnosis::Diagnosis;
use rapsheet_ingest::job::ClusterName;
use sqlx::{PgPool, PgTransaction};
use tokio::runtime::Handle;

use super::open_run::OpenRun;
use super::save::ClusterContexts;
use super::scanned::GuardedScan;
use super::{Intake, save, scanned};
use crate::base::error::{Error, Result};
use crate::clusters;
use crate::jobs::logs::Log;
use crate::jobs::{failures, logs, runs};
use crate::signatures::{secrets, succession};

/// Uploads for these runs wait while their diagnoses are written.
const RUNS_AT_ONCE: i64 = 50;

/// A run whose verdict, signature, domain or origin is not what it was.
pub struct ChangedDiagnosis {
    pub cluster: ClusterName,
    pub job_id: String,
    pub run_id: i64,
    pub before: Diagnosis,
    pub after: Diagnosis,
}

#[derive(Default)]
pub struct ReanalysisCounts {
    pub runs: usize,
    pub changed: usize,
    pub superseded: usize,
}

/// Runs whose logs have been read again.
pub(super) struct ScannedRuns {
    run_ids: Vec<i64>,
    contexts: ClusterContexts,
    /// Packed, by the id and hash of its log; none if the scan broke.
    evidence: HashMap<(i64, Vec<u8>), Option<Vec<u8>>>,
}

/// All runs at once, or one cluster's. Safe beside running servers, and to interrupt.
pub async fn run(
    intake: &Intake,
    cluster_id: Option<i32>,
    dry_run: bool,
    mut report: impl FnMut(&ChangedDiagnosis),
) -> Result<ReanalysisCounts> {
    let (mut counts, mut up_to_id) = (ReanalysisCounts::default(), i64::MAX);
    while let ids @ [.., last] = &*newest(&intake.db, cluster_id, 0, up_to_id).await? {
        let scanned = scan(intake, ids).await?;
        let changes = rediagnose(intake, intake.db.begin().await?, scanned, dry_run).await?;
        changes.iter().for_each(&mut report);
        counts.changed += changes.len();
        counts.runs += ids.len();
        up_to_id = last - 1;
    }
    if !dry_run {
        counts.superseded = succession::settle_moves(&intake.db).await?;
    }
    Ok(counts)
}

/// Once for each database, makes anew the stored diagnoses that show a secret.
pub async fn hide_stored_secrets(intake: &Intake) -> Result<()> {
    if !secrets::may_be_stored(&intake.db).await? {
        return Ok(());
    }
    tracing::info!("hiding the secrets in stored diagnoses");
    let mut up_to_id = i64::MAX;
    while let ids @ [.., last] = &*newest(&intake.db, None, 0, up_to_id).await? {
        let stored = failures::diagnoses(&intake.db, ids).await?.into_iter();
        let with_secrets = stored.filter(|(_, diagnosis)| diagnosis.clone().without_secrets() != *diagnosis);
        let with_secrets = with_secrets.map(|(run_id, _)| run_id).collect_vec();
        if !with_secrets.is_empty() {
            hide_secrets_of(intake, &with_secrets).await?;
        }
        up_to_id = last - 1;
    }
    secrets::hide_in_titles(&intake.db).await?;
    succession::settle_moves(&intake.db).await?;
    secrets::mark_hidden(&intake.db).await
}

/// An old title may hold a secret without the name that gives it away, so it becomes its successor's.
async fn hide_secrets_of(intake: &Intake, run_ids: &[i64]) -> Result<()> {
    let scanned = scan(intake, run_ids).await?;
    for change in rediagnose(intake, intake.db.begin().await?, scanned, false).await? {
        if let (Some(old), Some(new)) = (change.before.signature, change.after.signature)
            && new.title.contains("[secret]")
        {
            secrets::set_title(&intake.db, &old.id, &new.title).await?;
        }
    }
    Ok(())
}

/// The ids of one batch of the runs that have a log or a failure, last to arrive first.
pub(super) async fn newest(
    db: &PgPool,
    cluster_id: Option<i32>,
    after_id: i64,
    up_to_id: i64,
) -> Result<Vec<i64>> {
    let query = sqlx::query_scalar!(
        "select id from runs
         where id > $2 and id <= $3 and cluster_id = coalesce($1, cluster_id)
           and (has_log or (select true from failures where run_id = runs.id))
         order by id desc limit $4",
        cluster_id,
        after_id,
        up_to_id,
        RUNS_AT_ONCE,
    );
    Ok(query.fetch_all(db).await?)
}

/// The slow part, which holds no lock.
pub(super) async fn scan(intake: &Intake, run_ids: &[i64]) -> Result<ScannedRuns> {
    let mut evidence = HashMap::new();
    for log in logs::of_runs(&intake.db, run_ids).await?.into_iter().filter(|log| !log.expired) {
        let (intake, key, run_id) = (intake.clone(), (log.id, log.hash.clone()), log.run_id);
        match tokio::task::spawn_blocking(move || scan_log(&intake, &log)).await? {
            Ok(packed) => drop(evidence.insert(key, packed)),
            Err(error @ (Error::Gone(_) | Error::Internal(_))) => {
                tracing::warn!(run_id, ?error, "cannot read a stored log again; its earlier scan stays");
            }
            Err(error) => return Err(error),
        }
    }
    let mut contexts = ClusterContexts::default();
    for cluster_id in
        runs::by_ids(&intake.db, run_ids).await?.into_iter().map(|run| run.cluster_id).unique().collect_vec()
    {
        contexts.add(intake, clusters::by_id(&intake.db, cluster_id).await?).await?;
    }
    Ok(ScannedRuns { run_ids: run_ids.to_vec(), contexts, evidence })
}

/// Blocks.
fn scan_log(intake: &Intake, log: &Log) -> Result<Option<Vec<u8>>> {
    let mut scan = GuardedScan::new(&intake.catalogue);
    for position in 0..log.chunk_count() {
        scan.feed(&Handle::current().block_on(logs::chunk(&intake.db, log.id, position))?.bytes()?);
    }
    Ok(scan.finish().as_ref().and_then(scanned::pack))
}

/// Diagnoses the runs and, unless it is a dry run, commits. A log that came since the scan stays as it came.
pub(super) async fn rediagnose(
    intake: &Intake,
    mut tx: PgTransaction<'_>,
    ScannedRuns { run_ids, contexts, mut evidence }: ScannedRuns,
    dry_run: bool,
) -> Result<Vec<ChangedDiagnosis>> {
    let stored = runs::by_ids_for_update(&mut tx, &run_ids).await?;
    let mut runs = OpenRun::load(&mut tx, stored).await?;
    for open in &mut runs {
        open.stale = true;
        for log in &mut open.logs {
            if let Some(fresh) = evidence.remove(&(log.row.id, log.row.hash.clone()))
                && fresh != log.row.evidence
            {
                log.row.evidence = fresh;
                if !dry_run {
                    logs::set_evidence(&mut tx, &log.row).await?;
                }
            }
        }
    }
    let mut stored: HashMap<_, _> = failures::diagnoses(&mut *tx, &run_ids).await?.into_iter().collect();
    let (runs, results) = save::diagnose_changed(intake, &mut tx, &contexts, runs).await?;

    let (mut changes, mut signatures) = (Vec::new(), Vec::new());
    for (OpenRun { run, .. }, result) in runs.iter().zip(results.iter().flatten()) {
        let (before, after) = (stored.remove(&run.id).unwrap_or_default(), result.diagnosis.clone());
        signatures.extend(after.signature.clone());
        if verdict(&before) != verdict(&after) {
            let (cluster, job_id) = (contexts.of(run).cluster.name.clone(), run.job_id.clone());
            changes.push(ChangedDiagnosis { cluster, job_id, run_id: run.id, before, after });
        }
    }
    if !dry_run {
        let moves = changes.iter().filter_map(|change| {
            let (old, new) = (&change.before.signature.as_ref()?.id, &change.after.signature.as_ref()?.id);
            (old != new).then_some((old.as_str(), new.as_str()))
        });
        let moves = moves.collect_vec();
        succession::note_moves(&mut tx, &moves).await?;
        save::write(intake, tx, runs, results).await?;
        succession::refresh(&intake.db, &signatures).await?;
    }
    Ok(changes)
}

/// What counts as a change of a diagnosis.
fn verdict(diagnosis: &Diagnosis) -> impl PartialEq {
    (
        diagnosis.signature.as_ref().map(|signature| &signature.id),
        diagnosis.cause.as_ref().map(|cause| cause.domain),
        diagnosis.origin.iter().map(|origin| &origin.name).collect_vec(),
        diagnosis.origin_scope,
    )
}
