//! Running jobs that have stalled. The collector's latest word replaces its last.

use chrono::{DateTime, Utc};
use rapsheet_ingest::job::Sign;
use serde::Serialize;
use sqlx::types::Json;
use sqlx::{PgConnection, PgPool};
use utoipa::ToSchema;

use super::runs::Run;
use crate::base::error::Result;
use crate::base::paging::MAX_INNER_LIST;

/// A running job that has stalled.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Stall {
    pub job_id: String,
    pub started_at: DateTime<Utc>,
    pub user: Option<String>,
    pub name: Option<String>,
    pub node_count: i32,
    pub sign: Sign,
    pub stalled_at: DateTime<Utc>,
    /// Those that it has held since it stalled.
    pub node_hours: f64,
    /// The node's line or the job's error.
    pub evidence: Option<String>,
    /// Where that arose.
    pub likely_node: Option<String>,
}

impl Stall {
    /// Holds nothing that a user wrote.
    pub fn reason(&self) -> &'static str {
        match self.sign {
            Sign::Stopped => "It wrote steadily, and then stopped.",
            Sign::Error => "It printed a fatal error, and did not exit.",
            Sign::Fault => "One of its nodes logged a fault, and it has been silent since.",
        }
    }
}

/// These are a cluster's stalls at `at`, and are believed up to `until`. All others had ended by `at`.
pub async fn replace(
    tx: &mut PgConnection,
    cluster_id: i32,
    stalls: &[Stall],
    at: DateTime<Utc>,
    until: DateTime<Utc>,
) -> Result<()> {
    sqlx::query!("select pg_advisory_xact_lock(hashtext('stalls'), $1)", cluster_id)
        .execute(&mut *tx)
        .await?;
    let close = sqlx::query!(
        "update stalls set is_open = false, until = least(until, $2) where cluster_id = $1 and is_open",
        cluster_id,
        at
    );
    close.execute(&mut *tx).await?;
    let open = sqlx::query!(
        r#"insert into stalls (cluster_id, job_id, started_at, user_name, name, node_count, sign, stalled_at, evidence,
                               likely_node, until, is_open)
           select distinct on (job_id, started_at) $1::int, given.*, $3::timestamptz, true
           from jsonb_to_recordset($2) as given (job_id text, started_at timestamptz, "user" text, name text,
               node_count int, sign stall_sign, stalled_at timestamptz, evidence text, likely_node text)
           on conflict (cluster_id, job_id, started_at) do update
           set (node_count, sign, stalled_at, evidence, likely_node, until, is_open) = (excluded.node_count,
                excluded.sign, excluded.stalled_at, excluded.evidence, excluded.likely_node, $3, true)"#,
        cluster_id,
        Json(stalls) as _,
        until,
    );
    open.execute(tx).await?;
    Ok(())
}

/// As many as a page shows, the costliest first.
pub async fn current(db: &PgPool, cluster_id: i32) -> Result<Vec<Stall>> {
    costliest(db, cluster_id, Some(MAX_INNER_LIST as i64)).await
}

/// All of them, unless `most` is given.
pub async fn costliest(db: &PgPool, cluster_id: i32, most: Option<i64>) -> Result<Vec<Stall>> {
    let query = sqlx::query_as!(
        Stall,
        r#"select job_id, started_at, user_name as user, name, node_count, sign as "sign: _", stalled_at,
                  greatest(0, node_count * extract(epoch from now() - stalled_at) / 3600)::float8 as "node_hours!",
                  evidence, likely_node
           from stalls where cluster_id = $1 and is_open and until > now()
           order by 8 desc, job_id limit $2"#,
        cluster_id,
        most,
    );
    Ok(query.fetch_all(db).await?)
}

/// For each of the runs that was stalled when it ended, its id and since when.
pub async fn at_the_end_of(db: &mut PgConnection, runs: &[&Run]) -> Result<Vec<(i64, DateTime<Utc>)>> {
    let keys = runs.iter().map(|run| (run.id, run.cluster_id, run.job_id.as_str(), run.ended_at));
    let (ids, clusters, jobs, ends): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = itertools::multiunzip(keys);
    let query = sqlx::query!(
        r#"select distinct on (id) id as "id!", stalled_at
           from unnest($1::bigint[], $2::int[], $3::text[], $4::timestamptz[]) as run (id, cluster_id, job_id, ended_at)
           join stalls s on s.cluster_id = run.cluster_id and s.job_id = run.job_id collate "C"
           where ended_at between stalled_at and until order by id, started_at desc"#,
        &ids,
        &clusters,
        &jobs as &[&str],
        &ends as &[Option<DateTime<Utc>>],
    );
    Ok(query.map(|row| (row.id, row.stalled_at)).fetch_all(db).await?)
}
