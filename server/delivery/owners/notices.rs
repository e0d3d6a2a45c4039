//! The runs that their owners are to be told of.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use sqlx::{PgConnection, PgPool};

use crate::base::error::Result;

pub struct Notice {
    pub run_id: i64,
    /// As its owner knows it.
    pub job_id: String,
    pub name: Option<String>,
    pub cluster: String,
    pub time_zone: String,
    pub at: DateTime<Utc>,
    pub noticed_at: DateTime<Utc>,
}

/// Notes each run of the last week that is now blamed on the system, if it arrived within a day of its end
/// and while this mail was on. So imported history, pasted tickets and the time before bring none.
pub async fn take_note(db: &PgPool, server_started_at: DateTime<Utc>) -> Result<()> {
    let mut tx = db.begin().await?;
    // The row's lock also lets one server at a time do the rest. Mail that was off for a day starts afresh.
    let period = sqlx::query_scalar!(
        "insert into owner_mail_period as old (since) values ($1)
         on conflict (only_row) do update
         set since = case when old.last_on_at < now() - interval '1 day' then $1 else old.since end, last_on_at = now()
         returning since",
        server_started_at,
    );
    let since = period.fetch_one(&mut *tx).await?;
    // A user's name is an uploader's text, and must be no more than the first half of an address.
    let insert = sqlx::query!(
        r"with blamed as (
             select run_id from clusters c join failures f on f.cluster_id = c.id
             where not c.demo and f.blame = 'system' and f.at > now() - interval '7 days'
             union
             select run_id from clusters c join revised_blames b on b.cluster_id = c.id
             where not c.demo and b.blame = 'system' and b.at > now() - interval '7 days'
         ), news as (
             select run_id, r.user_name
             from blamed join failures f using (run_id) left join revised_blames b using (run_id)
             join runs r on r.id = run_id
             where not exists (select from owner_notices n where n.run_id = blamed.run_id)
               and run_blame(f, b.blame) = 'system' and r.received_at >= $1 and r.typed = 0
               and r.ended_at between r.received_at - interval '1 day' and now() + interval '1 hour'
               and r.user_name ~ '^[A-Za-z0-9_][A-Za-z0-9_-]*(\.[A-Za-z0-9_-]+)*$' and length(r.user_name) <= 64
         ), opened as (
             insert into owner_mailboxes (user_name) select distinct user_name from news on conflict do nothing
         )
         insert into owner_notices (run_id, user_name, settled)
         select run_id, user_name, coalesce(stopped, false) from news left join owner_mailboxes using (user_name)",
        since,
    );
    insert.execute(&mut *tx).await?;
    // By then its run is too old to be noted again, and a mail that still fails is given up.
    sqlx::query!("delete from owner_notices where noticed_at < now() - interval '8 days'")
        .execute(&mut *tx)
        .await?;
    Ok(tx.commit().await?)
}

/// What a user has yet to be told, oldest first. A run that is no longer theirs, or the system's doing, is dropped.
pub async fn waiting(tx: &mut PgConnection, user: &str) -> Result<Vec<Notice>> {
    let query = sqlx::query_as!(
        Notice,
        r#"with holding as (
               select n.run_id, coalesce(r.job_alias, r.job_id) as job_id, r.name, c.name as cluster, c.time_zone,
                      r.at, n.noticed_at
               from owner_notices n join failures f using (run_id) left join revised_blames b using (run_id)
               join runs r on r.id = n.run_id join clusters c on c.id = r.cluster_id
               where n.user_name = $1 and not n.settled and r.user_name = $1 and run_blame(f, b.blame) = 'system'
           ), dropped as (
               delete from owner_notices
               where user_name = $1 and not settled and run_id not in (select run_id from holding)
           )
           select run_id as "run_id!", job_id as "job_id!", name, cluster as "cluster!", time_zone as "time_zone!",
                  at as "at!", noticed_at as "noticed_at!"
           from holding order by at, run_id"#,
        user,
    );
    Ok(query.fetch_all(tx).await?)
}

pub async fn settle(tx: &mut PgConnection, notices: &[Notice]) -> Result<()> {
    let run_ids = notices.iter().map(|notice| notice.run_id).collect_vec();
    sqlx::query!("update owner_notices set settled = true where run_id = any($1)", &run_ids)
        .execute(tx)
        .await?;
    Ok(())
}
