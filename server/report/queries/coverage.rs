//! What is missing from a span's runs.

use chrono::{DateTime, Utc};
use sqlx::{FromRow, PgPool};

use super::Span;
use crate::base::error::Result;
use crate::clusters::Cluster;

#[derive(FromRow)]
pub struct Lacks {
    pub jobs_without_log: i64,
    pub commonest_no_log_reason: Option<String>,
    pub jobs_without_time: i64,
    pub failures_without_log: i64,
    pub failures_without_node_hours: i64,
}

pub async fn lacks(db: &PgPool, cluster: &Cluster, span: Span) -> Result<Lacks> {
    let query = "select count(*) filter (where not has_log) as jobs_without_log,
                        mode() within group (order by no_log_reason) filter (where not has_log)
                            as commonest_no_log_reason,
                        count(*) filter (where r.at = received_at) as jobs_without_time,
                        count(run_id) filter (where not has_log) as failures_without_log,
                        count(run_id) filter (where node_hours is null) as failures_without_node_hours
                 from runs r
                 left join failures f on f.run_id = r.id and f.cluster_id = $1 and f.at >= $2 and f.at < $3
                 where r.cluster_id = $1 and r.at >= $2 and r.at < $3";
    let query = sqlx::query_as(query).persistent(false);
    Ok(query.bind(cluster.id).bind(span.start).bind(span.end).fetch_one(db).await?)
}

/// The stretches of at least this many seconds in which no run ended, oldest first.
pub async fn pauses(
    db: &PgPool,
    cluster: &Cluster,
    span: Span,
    seconds: f64,
) -> Result<Vec<(DateTime<Utc>, DateTime<Utc>)>> {
    let query = "with ends as (select at from runs where cluster_id = $1 and at >= $2 and at < $3
                               union all select $3),
                      pauses as (select lag(at, 1, $2) over (order by at) as since, at from ends)
                 select since, at from pauses where at - since >= make_interval(secs => $4) order by at";
    let query = sqlx::query_as(query).persistent(false);
    Ok(query.bind(cluster.id).bind(span.start).bind(span.end).bind(seconds).fetch_all(db).await?)
}
