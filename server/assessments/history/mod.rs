//! Reads the history that findings are made from, and the jobs that they cite.

mod builder;
mod stopped;

use builder::Builder;
use chrono::{DateTime, Utc};
use futures_util::TryStreamExt;
use rapsheet_findings::LOOK_BACK;
use rapsheet_findings::history::{History, Window};
use rapsheet_ingest::diagnosis::Domain;
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgRow;
use sqlx::types::Text;
use sqlx::{FromRow, PgConnection, Row};
use utoipa::ToSchema;

use crate::base::error::Result;
use crate::clusters::Cluster;
use crate::nodes::Directory;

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

impl FromRow<'_, PgRow> for CitedRun {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            job_id: row.try_get("job_id")?,
            run_id: row.try_get("run_id")?,
            at: row.try_get("at")?,
            user: row.try_get("user_name")?,
            node_count: row.try_get("node_count")?,
            signature_id: row.try_get("signature_id")?,
            domain: row.try_get::<Text<_>, _>("domain")?.0,
            cause_file: row.try_get("cause_file")?,
            cause_line: row.try_get("cause_line")?,
            cause_text: row.try_get("cause_text")?,
        })
    }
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

/// What `rapsheet_findings::assess` needs for this window. It decodes many rows between awaits, so run it
/// off the async threads.
pub async fn load(
    db: &mut PgConnection,
    cluster: &Cluster,
    directory: &Directory,
    window: Window,
) -> Result<Loaded> {
    let start = window.start() - LOOK_BACK;
    let mut builder = Builder::new(cluster, directory);
    let runs =
        concat!(include_str!("runs.sql"), "and r.at >= to_timestamp($2 + 1) and r.at < to_timestamp($3 + 1)");
    // Planned afresh each time: the best way to read a week is not the best for a year.
    let mut rows =
        sqlx::query(runs).bind(cluster.id).bind(start).bind(window.to).persistent(false).fetch(&mut *db);
    while let Some(row) = rows.try_next().await? {
        builder.add_run(&row)?;
    }
    drop(rows);
    let events = concat!(
        include_str!("events.sql"),
        "and e.at < to_timestamp($3 + 1) and (e.kind <> 'fault' or e.at >= to_timestamp($2 + 1))"
    );
    for row in
        sqlx::query(events).bind(cluster.id).bind(start).bind(window.events_to).fetch_all(&mut *db).await?
    {
        builder.add_event(&row)?;
    }

    let stopped = rapsheet_findings::stopped(builder.history(), window);
    let (ids, stops) = stopped::worth_reading(db, cluster, directory, window, stopped).await?;
    if !ids.is_empty() {
        let earlier = |query| {
            sqlx::query(query).bind(cluster.id).bind(start).bind(&ids).bind(&stops).bind(window.length())
        };
        let runs = concat!(include_str!("runs.sql"), include_str!("earlier_runs.sql"));
        let mut rows = earlier(runs).fetch(&mut *db);
        while let Some(row) = rows.try_next().await? {
            builder.add_run(&row)?;
        }
        drop(rows);
        let faults = concat!(include_str!("events.sql"), include_str!("earlier_faults.sql"));
        for row in earlier(faults).fetch_all(&mut *db).await? {
            builder.add_event(&row)?;
        }
    }
    Ok(builder.finish())
}

pub async fn cited_runs(db: &mut PgConnection, ids: &[i64]) -> Result<Vec<CitedRun>> {
    let query = "select r.job_id, f.run_id, f.at, f.user_name, f.node_count, s.id as signature_id,
                        f.domain, f.cause_file, f.cause_line, f.cause_text
                 from failures f
                 join runs r on r.id = f.run_id
                 join current_signatures s on s.stored_id = f.signature_id
                 where f.run_id = any($1)";
    Ok(sqlx::query_as(query).bind(ids).fetch_all(&mut *db).await?)
}
