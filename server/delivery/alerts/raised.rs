use std::ops::RangeInclusive;

use chrono::{DateTime, Utc};
use sqlx::{FromRow, PgConnection, PgPool};

use crate::base::error::Result;
use crate::clusters::Cluster;

/// A resolved signature that has failed jobs since.
#[derive(FromRow)]
pub struct Comeback {
    pub id: String,
    pub resolved_at: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
    pub failures: i64,
}

/// Records an alert and gives its id, unless one was raised for this subject within this span.
pub async fn raise(
    tx: &mut PgConnection,
    cluster: &Cluster,
    subject: &str,
    span: &RangeInclusive<DateTime<Utc>>,
) -> Result<Option<i64>> {
    sqlx::query("select pg_advisory_xact_lock(hashtext('alerts'))").execute(&mut *tx).await?;
    let query = "insert into alerts (cluster_id, subject, span)
                 select $1, $2, trouble from tstzrange($3, greatest($3, $4), '[]') as trouble
                 where not exists (select from alerts where cluster_id = $1 and subject = $2 and span && trouble)
                 returning id";
    let query = sqlx::query_scalar(query).bind(cluster.id).bind(subject);
    Ok(query.bind(span.start()).bind(span.end()).fetch_optional(tx).await?)
}

/// Those that are not muted, counted from `since`.
pub async fn comebacks(db: &PgPool, cluster: &Cluster, since: DateTime<Utc>) -> Result<Vec<Comeback>> {
    let query = "select s.id, s.resolved_at, max(f.at) as last_seen, count(*) as failures
                 from failures f join current_signatures s on s.stored_id = f.signature_id
                 where f.cluster_id = $1 and f.at >= $2 and f.at > s.resolved_at and not s.muted
                 group by s.id, s.resolved_at";
    Ok(sqlx::query_as(query).bind(cluster.id).bind(since).fetch_all(db).await?)
}
