//! Rebuilds diagnoses from the stored logs, with today's rules.

use std::collections::HashMap;

use itertools::Itertools;
use rapsheet_ingest::Evidence;
use rapsheet_ingest::diagnosis::Diagnosis;
use rapsheet_ingest::job::ClusterName;
use sqlx::PgConnection;

use super::open_run::OpenRun;
use super::save::Sites;
use super::scanned::GuardedScan;
use super::{save, scanned};
use crate::base::error::Result;
use crate::clusters;
use crate::clusters::Cluster;
use crate::intake::Intake;
use crate::jobs::logs::Log;
use crate::jobs::{failures, logs, runs};
use crate::signatures::{secrets, succession};

/// Uploads for these runs wait while their logs are read.
const RUNS_AT_ONCE: i64 = 50;
const DIAGNOSES_AT_ONCE: i64 = 1_000;

/// A run whose verdict, signature, domain or origin is not what it was.
pub struct Change<'a> {
    pub cluster: &'a ClusterName,
    pub job_id: &'a str,
    pub run_id: i64,
    pub before: &'a Diagnosis,
    pub after: &'a Diagnosis,
}

#[derive(Default)]
pub struct Summary {
    pub runs: usize,
    pub changed: usize,
    pub superseded: usize,
}

/// Safe beside running servers, and to interrupt. A dry run writes nothing.
pub async fn run(
    intake: &Intake,
    clusters: Vec<Cluster>,
    dry_run: bool,
    mut report: impl FnMut(Change),
) -> Result<Summary> {
    let mut summary = Summary::default();
    for cluster in clusters {
        let mut after = 0;
        while let ids @ [.., last] =
            &*runs::diagnosed_after(&intake.db, cluster.id, after, RUNS_AT_ONCE).await?
        {
            summary.changed += batch(intake, &cluster.name, ids, dry_run, &mut report).await?;
            summary.runs += ids.len();
            after = *last;
        }
    }
    if !dry_run {
        summary.superseded = succession::settle_moves(&intake.db).await?;
    }
    Ok(summary)
}

/// Once for each database, makes anew the stored diagnoses that show a secret.
pub async fn hide_stored_secrets(intake: &Intake) -> Result<()> {
    if !secrets::may_be_stored(&intake.db).await? {
        return Ok(());
    }
    tracing::info!("hiding the secrets in stored diagnoses");
    for cluster in clusters::all(&intake.db).await? {
        let mut after = 0;
        while let ids @ [.., last] =
            &*runs::diagnosed_after(&intake.db, cluster.id, after, DIAGNOSES_AT_ONCE).await?
        {
            let stored = failures::diagnoses(&intake.db, ids).await?.into_iter();
            let telling = stored.filter(|(_, diagnosis)| diagnosis.clone().without_secrets() != *diagnosis);
            let telling = telling.map(|(run_id, _)| run_id).collect_vec();
            for run_ids in telling.chunks(RUNS_AT_ONCE as usize) {
                hide_secrets_of(intake, &cluster.name, run_ids).await?;
            }
            after = *last;
        }
    }
    secrets::hide_in_titles(&intake.db).await?;
    succession::settle_moves(&intake.db).await?;
    secrets::mark_hidden(&intake.db).await
}

/// An old title may hold a secret without the name that gives it away, so it becomes its successor's.
async fn hide_secrets_of(intake: &Intake, cluster: &ClusterName, run_ids: &[i64]) -> Result<()> {
    let mut titles = HashMap::new();
    let mut note = |change: Change| {
        if let (Some(old), Some(new)) = (&change.before.signature, &change.after.signature)
            && new.title.contains("[secret]")
        {
            titles.insert(old.id.clone(), new.title.clone());
        }
    };
    batch(intake, cluster, run_ids, false, &mut note).await?;
    for (id, title) in titles {
        secrets::set_title(&intake.db, &id, &title).await?;
    }
    Ok(())
}

async fn batch(
    intake: &Intake,
    cluster: &ClusterName,
    run_ids: &[i64],
    dry_run: bool,
    report: &mut impl FnMut(Change),
) -> Result<usize> {
    let mut sites = Sites::default();
    sites.ensure(intake, cluster).await?;
    let mut tx = intake.db.begin().await?;
    let stored = runs::by_ids_for_update(&mut tx, run_ids).await?;
    let mut runs = OpenRun::load(&mut tx, stored).await?;
    for open in &mut runs {
        open.stale = true;
        for log in open.logs.iter_mut().filter(|log| !log.row.expired) {
            if rescan(intake, &mut tx, &mut log.row).await? && !dry_run {
                logs::set_evidence(&mut tx, &log.row).await?;
            }
        }
    }
    let stored: HashMap<_, _> = failures::diagnoses(&mut *tx, run_ids).await?.into_iter().collect();
    let (runs, readings) = save::read_changed(intake, &sites, runs).await?;

    let (healthy, mut changed, mut moves) = (Diagnosis::default(), 0, Vec::new());
    let fresh = readings.iter().flatten().map(|reading| &reading.diagnosis).collect_vec();
    for (OpenRun { run, .. }, &after) in runs.iter().zip(&fresh) {
        let before = stored.get(&run.id).unwrap_or(&healthy);
        if gist(before) != gist(after) {
            changed += 1;
            report(Change { cluster, job_id: &run.job_id, run_id: run.id, before, after });
        }
        let ids =
            before.signature.as_ref().zip(after.signature.as_ref()).map(|(old, new)| (&*old.id, &*new.id));
        moves.extend(ids.filter(|(old, new)| old != new));
    }
    if !dry_run {
        succession::note_moves(&mut tx, &moves).await?;
        let refreshed = fresh.into_iter().filter_map(|diagnosis| diagnosis.signature.clone()).collect_vec();
        save::write(intake, tx, &sites, runs, readings).await?;
        succession::refresh(&intake.db, &refreshed).await?;
    }
    Ok(changed)
}

/// Says whether the log's evidence changed.
async fn rescan(intake: &Intake, tx: &mut PgConnection, log: &mut Log) -> Result<bool> {
    let mut scan = GuardedScan::new(&intake.catalogue);
    for position in 0..log.chunk_count() {
        scan.feed(&logs::chunk(&mut *tx, log.id, position).await?.bytes()?);
    }
    let fresh = (scan.finish().as_ref().and_then(scanned::pack), Evidence::VERSION.cast_signed());
    let changed = (&log.evidence, log.evidence_version) != (&fresh.0, fresh.1);
    (log.evidence, log.evidence_version) = fresh;
    Ok(changed)
}

fn gist(diagnosis: &Diagnosis) -> impl PartialEq {
    (
        diagnosis.signature.as_ref().map(|signature| &signature.id),
        diagnosis.cause.as_ref().map(|cause| cause.domain),
        diagnosis.origin.iter().map(|origin| &origin.name).collect_vec(),
        diagnosis.origin_scope,
    )
}
