//! Totals of runs and failures for each day of a cluster's zone. The worker stores them, and a read
//! adds the days that have changed since, so it is exact and never waits.

use std::ops::RangeInclusive;

use chrono::{DateTime, NaiveDate, Utc};
use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::diagnosis::Domain;
use serde::Serialize;
use sqlx::PgPool;
use utoipa::ToSchema;

use crate::base::database::begin_without_time_limit;
use crate::base::error::Result;
use crate::clusters::Cluster;

/// The failures of one domain and blame on one day.
pub struct Loss {
    pub day: NaiveDate,
    pub domain: Domain,
    pub blame: Blame,
    pub failures: i64,
    pub node_hours: f64,
}

#[derive(Clone, Copy, Default, Serialize, ToSchema)]
#[schema(as = ReportLosses)]
pub struct Losses {
    pub failure_count: i64,
    /// Of the runs whose times and sizes are known.
    pub node_hours_lost: f64,
}

impl Losses {
    /// The sum of those that count.
    pub fn sum(losses: &[Loss], counts: impl Fn(&Loss) -> bool) -> Self {
        losses.iter().filter(|loss| counts(loss)).fold(Self::default(), |sum, loss| Self {
            failure_count: sum.failure_count + loss.failures,
            node_hours_lost: sum.node_hours_lost + loss.node_hours,
        })
    }
}

/// The failures of one stored signature id on one day.
pub struct SignatureDay {
    pub signature_id: String,
    /// None for the sum of all days before those that were asked for.
    pub day: Option<NaiveDate>,
    pub failures: i64,
    pub first_seen: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
}

pub async fn run_count(db: &PgPool, cluster: &Cluster, days: RangeInclusive<NaiveDate>) -> Result<i64> {
    let query = sqlx::query_scalar!(
        r#"select coalesce(sum(runs), 0)::bigint as "count!" from current_run_days
           where cluster_id = $1 and day between $2 and $3"#,
        cluster.id,
        days.start(),
        days.end(),
    );
    Ok(query.fetch_one(db).await?)
}

/// The runs that ended on one day.
pub struct Work {
    pub day: NaiveDate,
    pub runs: i64,
    pub node_hours: f64,
}

pub async fn work(db: &PgPool, cluster: &Cluster, days: RangeInclusive<NaiveDate>) -> Result<Vec<Work>> {
    let query = sqlx::query_as!(
        Work,
        r#"select day as "day!", runs as "runs!", node_hours as "node_hours!" from current_run_days
           where cluster_id = $1 and day between $2 and $3"#,
        cluster.id,
        days.start(),
        days.end(),
    );
    Ok(query.fetch_all(db).await?)
}

pub async fn losses(db: &PgPool, cluster: &Cluster, days: RangeInclusive<NaiveDate>) -> Result<Vec<Loss>> {
    let query = sqlx::query_file_as!(
        Loss,
        "server/jobs/losses.sql",
        cluster.id,
        days.start(),
        days.end(),
        cluster.time_zone.name()
    );
    Ok(query.fetch_all(db).await?)
}

/// The failures of these stored ids, or of all: day by day from `first_day`, and as one sum before it.
pub async fn by_signature(
    db: &PgPool,
    cluster_ids: &[i32],
    stored_ids: Option<&[String]>,
    first_day: NaiveDate,
) -> Result<Vec<SignatureDay>> {
    let query = sqlx::query_as!(
        SignatureDay,
        r#"select signature_id as "signature_id!", case when day >= $3 then day end as day,
                  sum(failures)::bigint as "failures!", min(first_at) as "first_seen!", max(last_at) as "last_seen!"
           from current_failure_days
           where cluster_id = any($1) and ($2::text[] is null or signature_id = any($2)) group by 1, 2"#,
        cluster_ids,
        stored_ids,
        first_day,
    );
    Ok(query.fetch_all(db).await?)
}

/// Takes the changes of every cluster.
pub async fn store_all(db: &PgPool) -> Result<()> {
    for cluster_id in sqlx::query_scalar!("select distinct cluster_id from changes").fetch_all(db).await? {
        store(db, cluster_id).await?;
    }
    Ok(())
}

/// Takes a cluster's changes: stores the totals of their days, drops their sums, and raises its revision.
pub async fn store(db: &PgPool, cluster_id: i32) -> Result<()> {
    let mut tx = begin_without_time_limit(db).await?;
    sqlx::query!("select lock_totals($1)", cluster_id).execute(&mut *tx).await?;
    // One statement has one snapshot, so a change that commits meanwhile is left for the next time.
    let query = sqlx::query!(
        "with taken as (
             delete from changes where cluster_id = $1 returning hour, is_decision
         ), stale as (
             select day from stale_days where cluster_id = $1
         ), old_runs as (
             delete from run_days where cluster_id = $1 and day in (select day from stale)
         ), old_failures as (
             delete from failure_days where cluster_id = $1 and day in (select day from stale)
         ), new_runs as (
             insert into run_days (cluster_id, day, runs, node_hours)
             select cluster_id, day, runs, node_hours from recounted_run_days where cluster_id = $1
         ), new_failures as (
             insert into failure_days (cluster_id, day, signature_id, domain, blame, failures, node_hours, first_at,
                                       last_at)
             select cluster_id, day, signature_id, domain, blame, failures, node_hours, first_at, last_at
             from recounted_failure_days where cluster_id = $1
         ), old_sums as (
             insert into day_sums (cluster_id, day, changed_in)
             select distinct id, utc_day(hour), coalesce((select revision from revisions where cluster_id = $1), 0) + 1
             from clusters, taken where id = $1 and hour is not null
             on conflict (cluster_id, day) do update set changed_in = excluded.changed_in, build = null, body = null
         )
         insert into revisions as old (cluster_id, revision, last_decision)
         select id, 1, bool_or(is_decision)::int from clusters, taken where id = $1 group by id
         on conflict (cluster_id) do update
         set revision = old.revision + 1,
             last_decision = case when excluded.last_decision > 0 then old.revision + 1 else old.last_decision end",
        cluster_id,
    );
    query.execute(&mut *tx).await?;
    Ok(tx.commit().await?)
}
