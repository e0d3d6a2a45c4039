use std::ops::RangeInclusive;

use chrono::{DateTime, Utc};
use sqlx::{PgConnection, PgPool};

use crate::base::database::begin_without_time_limit;
use crate::base::error::Result;
use crate::clusters::Cluster;

/// A resolved signature that has failed jobs since.
pub struct ReturnedSignature {
    pub id: String,
    pub resolved_at: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
    pub failures: i64,
}

/// Records an alert and gives its id, unless one was raised for this subject within this span. That one
/// then grows to cover it, so trouble whose start and end drift stays one alert.
pub async fn raise(
    tx: &mut PgConnection,
    cluster: &Cluster,
    subject: &str,
    span: &RangeInclusive<DateTime<Utc>>,
) -> Result<Option<i64>> {
    sqlx::query!("select pg_advisory_xact_lock(hashtext('alerts'))").execute(&mut *tx).await?;
    let query = sqlx::query_scalar!(
        "with wanted as (
             select tstzrange($3, greatest($3, $4::timestamptz), '[]') as given
         ), grown as (
             update alerts set span = span + given from wanted
             where cluster_id = $1 and subject = $2 and span && given and not span @> given
         )
         insert into alerts (cluster_id, subject, span)
         select $1, $2, given from wanted
         where not exists (select from alerts where cluster_id = $1 and subject = $2 and span && given)
         returning id",
        cluster.id,
        subject,
        span.start(),
        span.end(),
    );
    Ok(query.fetch_optional(tx).await?)
}

/// Those that are not muted, counted from `since`.
pub async fn returned_signatures(
    db: &PgPool,
    cluster: &Cluster,
    since: DateTime<Utc>,
) -> Result<Vec<ReturnedSignature>> {
    let query = sqlx::query_as!(
        ReturnedSignature,
        r#"select s.id as "id!", s.resolved_at as "resolved_at!", max(f.at) as "last_seen!", count(*) as "failures!"
           from failures f join current_signatures s on s.stored_id = f.signature_id
           where f.cluster_id = $1 and f.at >= $2 and f.at > s.resolved_at and not s.muted
           group by s.id, s.resolved_at"#,
        cluster.id,
        since,
    );
    Ok(query.fetch_all(&mut *begin_without_time_limit(db).await?).await?)
}
