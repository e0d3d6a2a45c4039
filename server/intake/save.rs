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

use super::hosts;
use super::open_run::{OpenRun, Reading};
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
pub(super) struct Site {
    pub cluster: Cluster,
    pub directory: Arc<Directory>,
}

/// The clusters of a transaction. They are read before it begins, so that it needs one connection.
#[derive(Clone, Default)]
pub(super) struct Sites {
    by_id: HashMap<i32, Site>,
    ids: HashMap<ClusterName, i32>,
}

impl Sites {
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
        self.by_id.insert(cluster.id, Site { cluster, directory });
        Ok(())
    }

    pub fn of(&self, run: &Run) -> &Site {
        &self.by_id[&run.cluster_id]
    }
}

/// Gives the runs back, and for each its new reading if it has changed.
pub(super) async fn read_changed(
    intake: &Intake,
    sites: &Sites,
    mut runs: Vec<OpenRun>,
) -> Result<(Vec<OpenRun>, Vec<Option<Reading>>)> {
    let (intake, sites) = (intake.clone(), sites.clone());
    let read_all = move || {
        let read = |open: &mut OpenRun| {
            open.has_changed().then(|| open.read(&intake.catalogue, sites.of(&open.run)))
        };
        let readings = runs.iter_mut().map(read).collect();
        (runs, readings)
    };
    Ok(tokio::task::spawn_blocking(read_all).await?)
}

/// Writes the runs that have a reading, and commits.
pub(super) async fn write(
    intake: &Intake,
    mut tx: PgTransaction<'_>,
    sites: &Sites,
    runs: Vec<OpenRun>,
    readings: Vec<Option<Reading>>,
) -> Result<()> {
    let (mut runs, readings): (Vec<_>, Vec<_>) =
        runs.into_iter().zip(readings).filter_map(|(open, reading)| Some((open, reading?))).unzip();
    let wanted = runs.iter().zip(&readings).flat_map(|(open, reading)| names_of(open, reading)).collect_vec();
    let (ids, registered) = intake.names.register(&mut *tx, &wanted).await?;

    let mut ids = ids.into_iter();
    let (mut failures, mut diagnoses, mut proofs) = (Vec::new(), Vec::new(), Vec::new());
    for (OpenRun { run, new_hosts, .. }, reading) in runs.iter_mut().zip(&readings) {
        if let Some(hosts) = new_hosts {
            run.name_ids = Some(ids.by_ref().take(hosts.len()).collect());
        }
        let origin_ids = ids.by_ref().take(hosts::recorded_origin(run, &reading.diagnosis).len()).collect();
        let pairs = ids.by_ref().take(2 * reading.new_aliases.len()).tuples();
        proofs.extend(pairs.map(|name_ids| Proof { cluster_id: run.cluster_id, run_id: run.id, name_ids }));
        if let Some(failure) = Failure::new(run, &reading.diagnosis, origin_ids) {
            failures.push(failure);
            diagnoses.push(Json(&reading.diagnosis));
        }
    }

    write_runs(&mut tx, &runs).await?;
    write_logs(&mut tx, &mut runs).await?;
    let rediagnosed =
        runs.iter().filter(|open| open.as_stored.is_some()).map(|open| open.run.id).collect_vec();
    failures::delete(&mut tx, &rediagnosed).await?;
    failures::insert(&mut tx, &failures, &diagnoses).await?;
    let mut taught = aliases::learn(&mut tx, &proofs).await?;
    for (open, reading) in runs.iter().zip(&readings).filter(|(open, _)| open.as_stored.is_some()) {
        taught.extend(aliases::unlearn(&mut tx, &open.run, &reading.refuted_aliases).await?);
    }
    tx.commit().await?;
    intake.names.remember(registered);
    for site in taught.iter().unique().filter_map(|cluster_id| sites.by_id.get(cluster_id)) {
        // A task of its own goes on if the client hangs up.
        tokio::spawn(super::aliases::follow_up(intake.clone(), site.clone())).await?;
    }
    Ok(())
}

/// The names that need ids: the allocation, the origin, then both ends of each new alias.
fn names_of<'a>(open: &'a OpenRun, reading: &'a Reading) -> impl Iterator<Item = Wanted<'a>> {
    let cluster_id = open.run.cluster_id;
    let scheduled = !Typed::Nodes.is_in(open.run.typed);
    let allocated = open.new_hosts.iter().flatten().map(move |name| (cluster_id, name, scheduled));
    let origin = hosts::recorded_origin(&open.run, &reading.diagnosis).iter().map(|origin| &origin.name);
    let aliased = reading.new_aliases.iter().flat_map(|(name, other)| [name, other]);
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

/// Diagnoses stored runs of one cluster again, from their evidence.
pub(super) async fn rediagnose(intake: &Intake, cluster: &ClusterName, run_ids: &[i64]) -> Result<()> {
    let mut sites = Sites::default();
    sites.ensure(intake, cluster).await?;
    for run_ids in run_ids.chunks(500) {
        let mut tx = intake.db.begin().await?;
        let stored = runs::by_ids_for_update(&mut tx, run_ids).await?;
        let mut runs = OpenRun::load(&mut tx, stored).await?;
        runs.iter_mut().for_each(|open| open.stale = true);
        let (runs, mut readings) = read_changed(intake, &sites, runs).await?;
        readings.iter_mut().flatten().for_each(|reading| reading.new_aliases.clear());
        write(intake, tx, &sites, runs, readings).await?;
    }
    Ok(())
}
