//! The queries behind a report. Each reads only the period that it is given.

use chrono::{DateTime, Utc};
use rapsheet_ingest::diagnosis::Domain;
use sqlx::PgPool;

use super::Period;
use super::coverage::ReportGap;
use crate::base::error::Result;
use crate::clusters::Cluster;

pub struct SignatureRow {
    pub id: String,
    pub title: String,
    pub domain: Domain,
    pub muted: bool,
    pub resolved_at: Option<DateTime<Utc>>,
    pub failures: i64,
    pub failures_before: i64,
    pub users: i64,
    pub node_hours: f64,
    /// In all of the cluster's history.
    pub first_seen: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
}

pub struct MissingFacts {
    pub jobs_without_log: i64,
    pub commonest_no_log_reason: Option<String>,
    pub jobs_without_time: i64,
    pub failures_without_log: i64,
    pub failures_without_node_hours: i64,
}

/// The signatures of the period's failures, each also counted in the period before.
pub async fn signatures(db: &PgPool, cluster: &Cluster, period: &Period) -> Result<Vec<SignatureRow>> {
    let before = period.previous().from;
    let query = sqlx::query_file_as!(
        SignatureRow,
        "server/report/signatures.sql",
        cluster.id,
        before,
        period.from,
        period.to
    );
    Ok(query.fetch_all(db).await?)
}

pub async fn missing_facts(db: &PgPool, cluster: &Cluster, period: &Period) -> Result<MissingFacts> {
    let query = sqlx::query_as!(
        MissingFacts,
        r#"select jobs_without_log as "jobs_without_log!", commonest_no_log_reason,
                  jobs_without_time as "jobs_without_time!", failures_without_log as "failures_without_log!",
                  failures_without_node_hours as "failures_without_node_hours!"
           from (
               select count(*) filter (where not has_log) as jobs_without_log,
                      mode() within group (order by no_log_reason) filter (where not has_log)
                          as commonest_no_log_reason,
                      count(*) filter (where at = received_at) as jobs_without_time
               from runs where cluster_id = $1 and at >= $2 and at < $3
           ) as of_runs, (
               select count(*) filter (where not (select has_log from runs where id = run_id))
                          as failures_without_log,
                      count(*) filter (where node_hours is null) as failures_without_node_hours
               from failures where cluster_id = $1 and at >= $2 and at < $3
           ) as of_failures"#,
        cluster.id,
        period.from,
        period.to,
    );
    Ok(query.fetch_one(db).await?)
}

/// The stretches of at least this many hours in which no run ended, oldest first.
pub async fn gaps(
    db: &PgPool,
    cluster: &Cluster,
    period: &Period,
    shortest_hours: f64,
) -> Result<Vec<ReportGap>> {
    let query = sqlx::query_as!(
        ReportGap,
        r#"with ends as (select at from runs where cluster_id = $1 and at >= $2 and at < $3 union all select $3),
                pauses as (select lag(at, 1, $2) over (order by at) as since, at from ends)
           select since as "from!", at as "to!", date_part('epoch', at - since) / 3600 as "hours!"
           from pauses where at - since >= make_interval(secs => $4) order by at"#,
        cluster.id,
        period.from,
        period.passed_until(),
        shortest_hours * 3600.0,
    );
    Ok(query.fetch_all(db).await?)
}
