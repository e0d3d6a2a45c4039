//! Diagnoses runs again after aliases change: an origin may now be in its run's allocation under
//! another name, or turn out not to be. Runs that a node's fault bears on join the same queue.
//! Each step is one transaction, so a kill loses nothing.

use std::time::Duration;

use sqlx::{PgConnection, PgPool};
use tokio::time::{Instant, sleep};

use super::open_run::OpenRun;
use super::save::ClusterContexts;
use super::{Intake, save};
use crate::base::database::begin_without_time_limit;
use crate::base::error::{Error, Result};
use crate::clusters;
use crate::jobs::runs;
use crate::nodes::aliases;

/// Uploads for these runs wait while they are diagnosed.
const RUNS_AT_ONCE: i64 = 200;
const POLL: Duration = Duration::from_millis(20);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Waits until diagnoses reflect every change of aliases that is committed by now.
pub async fn wait(intake: &Intake) -> Result<()> {
    let Some((_, last)) = pending(&intake.db).await? else { return Ok(()) };
    let started = Instant::now();
    while started.elapsed() < LONGEST_WAIT {
        intake.regroup_wanted.notify_one();
        sleep(POLL.max(started.elapsed() / 50)).await;
        if pending(&intake.db).await?.is_none_or(|(first, _)| first > last) {
            return Ok(());
        }
    }
    let advice = "try again shortly, or give `max_age` to accept an older answer";
    Err(Error::Busy(format!("jobs are being diagnosed again after a change of aliases; {advice}")))
}

/// Ends when a request waits for the work.
pub async fn wanted(intake: &Intake) {
    intake.regroup_wanted.notified().await;
}

/// Does all that is pending, oldest first, unless another server is at it.
pub async fn work(intake: Intake) -> Result<()> {
    while rediagnose_batch(&intake).await? || queue_runs(&intake.db).await? {}
    Ok(())
}

/// The ids of the first and last changes that diagnoses do not yet reflect.
async fn pending(db: &PgPool) -> Result<Option<(i64, i64)>> {
    let query = sqlx::query!(
        "select least(changes.first, queued.first) as first, greatest(changes.last, queued.last) as last
         from (select min(id) as first, max(id) as last from alias_changes) as changes,
              (select min(change_id) as first, max(change_id) as last from runs_to_rediagnose) as queued"
    );
    let ids = query.fetch_one(db).await?;
    Ok(ids.first.zip(ids.last))
}

async fn try_lock(tx: &mut PgConnection) -> Result<bool> {
    let query = sqlx::query_scalar!(r#"select pg_try_advisory_xact_lock(hashtext('regroup')) as "got!""#);
    Ok(query.fetch_one(tx).await?)
}

/// Turns one cluster's changes into the runs that they bear on. Says whether it did.
async fn queue_runs(db: &PgPool) -> Result<bool> {
    let oldest = sqlx::query_scalar!("select cluster_id from alias_changes order by id limit 1");
    let Some(cluster_id) = oldest.fetch_optional(db).await? else { return Ok(false) };
    let mut tx = begin_without_time_limit(db).await?;
    if !try_lock(&mut tx).await? {
        return Ok(false);
    }
    let changes =
        sqlx::query!("select id, name_id, other_id from alias_changes where cluster_id = $1", cluster_id);
    let changes = changes.fetch_all(&mut *tx).await?;
    let change_ids: Vec<_> = changes.iter().map(|change| change.id).collect();
    let Some(&first) = change_ids.iter().min() else { return Ok(true) };
    let cluster = clusters::by_id(&mut *tx, cluster_id).await?;
    let pairs = changes.iter().map(|change| (change.name_id, change.other_id)).collect();
    let regrouped = aliases::regrouped(&mut tx, &cluster, pairs).await?;
    let queue = sqlx::query!(
        "insert into runs_to_rediagnose (change_id, cluster_id, run_id)
         select $1::bigint, $2::int, run_id from (
             -- It arose on one of the nodes, and has an allocation to hold that against.
             select run_id from failures join runs on runs.id = run_id
             where originates_on(failures, $3) and name_ids is not null
             union
             -- It held one of them, and took one for a bystander.
             select run_id from runs join diagnoses on run_id = runs.id
             where has_log and name_ids && $3 and diagnosis -> 'bystanders' ?| $4
             union
             -- It held one of them, which logged a fault under another name.
             select run_id from node_lines l join runs on name_ids && $3 join failures on run_id = runs.id
             where l.name_id = any($3) and ends_jobs
               and first_at between coalesce(started_at, ended_at) - interval '1 hour' and ended_at + interval '1 hour'
             union
             -- A name that it lost may be all that put a host outside the allocation.
             select run_id from failures join diagnoses using (run_id) join runs on runs.id = run_id
             where cardinality($5::text[]) > 0 and failures.cluster_id = $2
               and diagnosis -> 'bystanders' ?| $5 and name_ids is not null
         ) as affected",
        first,
        cluster_id,
        &regrouped.name_ids,
        &regrouped.names,
        &regrouped.parted,
    );
    queue.execute(&mut *tx).await?;
    sqlx::query!("delete from alias_changes where id = any($1)", &change_ids).execute(&mut *tx).await?;
    tx.commit().await?;
    Ok(true)
}

/// Diagnoses some queued runs from their stored evidence. Says whether it did.
async fn rediagnose_batch(intake: &Intake) -> Result<bool> {
    let oldest =
        sqlx::query!("select change_id, cluster_id from runs_to_rediagnose order by change_id limit 1");
    let Some(oldest) = oldest.fetch_optional(&intake.db).await? else { return Ok(false) };
    let mut contexts = ClusterContexts::default();
    contexts.add(intake, clusters::by_id(&intake.db, oldest.cluster_id).await?).await?;
    let mut tx = intake.db.begin().await?;
    if !try_lock(&mut tx).await? {
        return Ok(false);
    }
    let run_ids = sqlx::query_scalar!(
        "select run_id from runs_to_rediagnose where change_id = $1 order by run_id desc limit $2",
        oldest.change_id,
        RUNS_AT_ONCE,
    );
    let run_ids = run_ids.fetch_all(&mut *tx).await?;
    let stored = runs::by_ids_for_update(&mut tx, &run_ids).await?;
    let dequeue = sqlx::query!(
        "delete from runs_to_rediagnose where change_id = $1 and run_id = any($2)",
        oldest.change_id,
        &run_ids,
    );
    dequeue.execute(&mut *tx).await?;
    let mut runs = OpenRun::load(&mut tx, stored).await?;
    runs.iter_mut().for_each(|open| open.stale = true);
    let (runs, mut results) = save::diagnose_changed(intake, &mut tx, &contexts, runs).await?;
    // These logs have taught their aliases already, and teaching more could go on for ever.
    results.iter_mut().flatten().for_each(|result| result.new_aliases.clear());
    save::write(intake, tx, runs, results).await?;
    Ok(true)
}
