//! Diagnoses the runs that a transaction has changed, and writes them with all that is derived.
//!
//! Every writer takes its locks in one order, and each kind sorted: jobs, runs, names, signatures,
//! aliases. So no two deadlock.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use rapsheet_ingest::job::ClusterName;
use sqlx::types::Json;
use sqlx::{PgConnection, PgTransaction};

use super::open_run::{DiagnosisResult, OpenRun};
use super::{hosts, node_faults};
use crate::base::error::Result;
use crate::clusters;
use crate::clusters::Cluster;
use crate::intake::Intake;
use crate::jobs::failures::Failure;
use crate::jobs::runs::{Run, Typed};
use crate::jobs::{failures, logs, runs};
use crate::nodes::aliases::Proof;
use crate::nodes::{Directory, Wanted, aliases};

/// How many bytes of chunks go into one statement.
const STATEMENT_SIZE: usize = 1 << 20;

/// What a diagnosis needs to know of a cluster.
#[derive(Clone)]
pub(super) struct ClusterContext {
    pub cluster: Cluster,
    pub directory: Arc<Directory>,
}

/// The clusters of a transaction. They are read before it begins, so that it needs one connection.
#[derive(Clone, Default)]
pub(super) struct ClusterContexts {
    by_id: HashMap<i32, ClusterContext>,
    ids: HashMap<ClusterName, i32>,
}

impl ClusterContexts {
    /// The id of the cluster of that name, which is created if need be.
    pub async fn ensure(&mut self, intake: &Intake, name: &ClusterName) -> Result<i32> {
        if !self.ids.contains_key(name) {
            self.add(intake, clusters::ensure(&intake.db, name).await?).await?;
        }
        Ok(self.ids[name])
    }

    pub async fn add(&mut self, intake: &Intake, cluster: Cluster) -> Result<()> {
        let directory = intake.names.directory_of_aliases(&intake.db, &cluster).await?;
        self.ids.insert(cluster.name.clone(), cluster.id);
        self.by_id.insert(cluster.id, ClusterContext { cluster, directory });
        Ok(())
    }

    pub fn of(&self, run: &Run) -> &ClusterContext {
        &self.by_id[&run.cluster_id]
    }
}

/// Gives the runs back, and for each its new diagnosis if it has changed.
pub(super) async fn diagnose_changed(
    intake: &Intake,
    tx: &mut PgConnection,
    contexts: &ClusterContexts,
    mut runs: Vec<OpenRun>,
) -> Result<(Vec<OpenRun>, Vec<Option<DiagnosisResult>>)> {
    node_faults::load(tx, contexts, &mut runs).await?;
    let (intake, contexts) = (intake.clone(), contexts.clone());
    let diagnose_all = move || {
        let diagnose = |open: &mut OpenRun| {
            open.has_changed().then(|| open.diagnose(&intake.catalogue, contexts.of(&open.run)))
        };
        let results = runs.iter_mut().map(diagnose).collect();
        (runs, results)
    };
    Ok(tokio::task::spawn_blocking(diagnose_all).await?)
}

/// Writes the runs that were diagnosed, and commits.
pub(super) async fn write(
    intake: &Intake,
    mut tx: PgTransaction<'_>,
    runs: Vec<OpenRun>,
    results: Vec<Option<DiagnosisResult>>,
) -> Result<()> {
    let (mut runs, results): (Vec<_>, Vec<_>) =
        runs.into_iter().zip(results).filter_map(|(open, result)| Some((open, result?))).unzip();
    let wanted = runs.iter().zip(&results).flat_map(|(open, result)| names_of(open, result)).collect_vec();
    let (ids, registered) = intake.names.register(&mut *tx, &wanted).await?;

    let mut ids = ids.into_iter();
    let (mut failures, mut diagnoses, mut proofs) = (Vec::new(), Vec::new(), Vec::new());
    for (OpenRun { run, new_hosts, correction, .. }, result) in runs.iter_mut().zip(&results) {
        if let Some(hosts) = new_hosts {
            run.name_ids = Some(ids.by_ref().take(hosts.len()).collect());
        }
        let origin_ids = ids.by_ref().take(hosts::recorded_origin(run, &result.diagnosis).len()).collect();
        let pairs = ids.by_ref().take(2 * result.new_aliases.len()).tuples();
        proofs.extend(pairs.map(|name_ids| Proof { cluster_id: run.cluster_id, run_id: run.id, name_ids }));
        let staffs_blame = correction.as_ref().and_then(|correction| correction.blame);
        if let Some(failure) = Failure::new(run, &result.diagnosis, origin_ids, staffs_blame) {
            failures.push(failure);
            diagnoses.push(Json(&result.diagnosis));
        }
    }

    write_runs(&mut tx, &runs).await?;
    write_logs(&mut tx, &mut runs).await?;
    let rediagnosed =
        runs.iter().filter(|open| open.as_stored.is_some()).map(|open| open.run.id).collect_vec();
    failures::delete(&mut tx, &rediagnosed).await?;
    failures::insert(&mut tx, &failures, &diagnoses).await?;
    aliases::learn(&mut tx, &proofs).await?;
    for (open, result) in runs.iter().zip(&results).filter(|(open, _)| open.as_stored.is_some()) {
        aliases::unlearn(&mut tx, open.run.cluster_id, open.run.id, &result.refuted_aliases).await?;
    }
    tx.commit().await?;
    intake.names.remember(registered);
    Ok(())
}

/// The names that need ids: the allocation, the origin, then both ends of each new alias.
fn names_of<'a>(open: &'a OpenRun, result: &'a DiagnosisResult) -> impl Iterator<Item = Wanted<'a>> {
    let cluster_id = open.run.cluster_id;
    let scheduled = !Typed::Nodes.is_in(open.run.typed);
    let allocated = open.new_hosts.iter().flatten().map(move |name| (cluster_id, name, scheduled));
    let origin = hosts::recorded_origin(&open.run, &result.diagnosis).iter().map(|origin| &origin.name);
    let aliased = result.new_aliases.iter().flat_map(|(name, other)| [name, other]);
    allocated.chain(origin.chain(aliased).map(move |name| (cluster_id, name, false)))
}

async fn write_runs(tx: &mut PgConnection, runs: &[OpenRun]) -> Result<()> {
    let changed = runs.iter().filter(|open| open.as_stored.as_ref() != Some(&open.run));
    let (new, known): (Vec<_>, Vec<_>) = changed.partition(|open| open.as_stored.is_none());
    let rows = |runs: Vec<&OpenRun>| runs.into_iter().map(|open| open.run.clone()).collect_vec();
    runs::insert(tx, &rows(new)).await?;
    runs::update(tx, &rows(known)).await
}

async fn write_logs(tx: &mut PgConnection, runs: &mut [OpenRun]) -> Result<()> {
    let (mut rows, mut contents) = (Vec::new(), Vec::new());
    for log in runs.iter_mut().flat_map(|open| &mut open.logs) {
        if let Some(scanned) = log.unsaved.take() {
            rows.push(log.row.clone());
            contents.push(scanned);
        }
    }
    logs::insert(tx, &rows).await?;
    let (mut chunks, mut size) = (Vec::new(), 0);
    for (row, scanned) in rows.iter().zip(contents) {
        for position in 0..scanned.chunk_count() {
            let chunk = scanned.chunk(position)?;
            size += chunk.data.len();
            chunks.push((row.id, chunk));
            if size >= STATEMENT_SIZE {
                logs::insert_chunks(tx, &std::mem::take(&mut chunks)).await?;
                size = 0;
            }
        }
    }
    logs::insert_chunks(tx, &chunks).await
}
