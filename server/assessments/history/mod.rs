//! Reads the history that findings are made from, and the jobs that they cite.

mod builder;
mod days;
mod stopped;
mod sums;

use builder::{Builder, EventRow};
use chrono::{DateTime, Utc};
pub use days::NewSums;
use rapsheet_findings::earlier;
use rapsheet_findings::history::{DAY, History, Time, Window};
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;
use sums::Sums;
use utoipa::ToSchema;

use super::naming::time;
use crate::base::error::Result;
use crate::clusters::Cluster;
use crate::nodes::{Directory, changes, topology};

/// A history, with the id of each of its signatures. A fault that is only a note has none.
pub struct Loaded {
    pub history: History,
    pub signature_ids: Vec<Option<String>>,
}

/// A failed run that a conclusion rests on.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CitedRun {
    pub job_id: String,
    pub run_id: i64,
    pub at: DateTime<Utc>,
    pub user: Option<String>,
    pub node_count: Option<i32>,
    pub signature_id: String,
    pub domain: Domain,
    /// The log and line of the cause; null if the scheduler's state is all there is.
    pub cause_file: Option<String>,
    pub cause_line: Option<i64>,
    pub cause_text: String,
}

/// The times of the cluster's newest job or fault up to `now`, and of the first one after it.
pub async fn newest_and_next(
    db: &mut PgConnection,
    cluster: &Cluster,
    now: DateTime<Utc>,
) -> Result<(Option<DateTime<Utc>>, Option<DateTime<Utc>>)> {
    let query = sqlx::query!(
        "select greatest(
                    (select max(at) from runs where cluster_id = $1 and at <= $2),
                    (select max(at) from node_events where cluster_id = $1 and at <= $2 and kind = 'fault')
                ) as newest,
                least(
                    (select min(at) from runs where cluster_id = $1 and at > $2),
                    (select min(at) from node_events where cluster_id = $1 and at > $2 and kind = 'fault')
                ) as next",
        cluster.id,
        now,
    );
    let times = query.fetch_one(db).await?;
    Ok((times.newest, times.next))
}

/// What `rapsheet_findings::assess` needs for this window. `db` is in a transaction. It decodes many rows
/// between awaits, so run it off the async threads.
pub async fn load(
    db: &mut PgConnection,
    cluster: &Cluster,
    directory: &Directory,
    window: Window,
) -> Result<(Loaded, NewSums)> {
    // The best way to read a week is not the best for a year, or for a list of ids.
    sqlx::query!("set local plan_cache_mode = force_custom_plan").execute(&mut *db).await?;
    let start = window.start();
    let mut builder = Builder::new(cluster, directory);
    let new_sums = days::add_runs(db, &mut builder, cluster, (start, window.to)).await?;
    topology::switches(db, cluster).await?.into_iter().for_each(|switch| builder.add_switch(switch));
    let changes = changes::between(db, cluster, time((start - DAY).max(0)), time(window.to)).await?;
    changes.into_iter().for_each(|change| builder.add_change(change));
    let events = sqlx::query_file_as!(
        EventRow,
        "server/assessments/history/events.sql",
        cluster.id,
        start,
        window.events_to
    );
    events.fetch_all(&mut *db).await?.into_iter().for_each(|row| builder.add_event(row));

    let stopped = earlier::stopped(builder.history(), window);
    let (name_ids, stops) = stopped::worth_reading(db, cluster, directory, window, stopped).await?;
    if name_ids.is_empty() {
        return Ok((builder.finish(), new_sums));
    }
    let horizon = earlier::horizon(window);
    let run_ids = sqlx::query_file_scalar!(
        "server/assessments/history/earlier_runs.sql",
        cluster.id,
        horizon,
        start,
        &name_ids,
        &stops as &[Option<Time>],
        window.length(),
    );
    let run_ids = run_ids.fetch_all(&mut *db).await?;
    let sums = Sums::read(db, cluster, (horizon, start), Some(&run_ids)).await?;
    builder.add_sums(db, sums).await?;
    let faults = sqlx::query_file_as!(
        EventRow,
        "server/assessments/history/earlier_faults.sql",
        cluster.id,
        horizon,
        start,
        &name_ids,
        &stops as &[Option<Time>],
        window.length(),
    );
    faults.fetch_all(db).await?.into_iter().for_each(|row| builder.add_event(row));
    Ok((builder.finish(), new_sums))
}

pub async fn cited_runs(db: &mut PgConnection, ids: &[i64]) -> Result<Vec<CitedRun>> {
    let query = sqlx::query_as!(
        CitedRun,
        r#"select r.job_id, f.run_id, f.at, f.user_name as "user", f.node_count, s.id as "signature_id!",
                  f.domain as "domain: Domain", f.cause_file, f.cause_line, f.cause_text
           from failures f
           join runs r on r.id = f.run_id
           join current_signatures s on s.stored_id = f.signature_id
           where f.run_id = any($1)"#,
        ids,
    );
    Ok(query.fetch_all(db).await?)
}
