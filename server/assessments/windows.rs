//! The windows that someone wants assessed, and how their stored assessments stand.

use chrono::{DateTime, Utc};
use sqlx::{PgConnection, PgPool};

use super::query::{DEFAULT_DAYS, Extent};
use crate::base::error::{Error, Result};
use crate::clusters::Cluster;

/// Another version of the program may judge otherwise, or store another shape.
pub const BUILD: &str = env!("RAPSHEET_BUILD");

/// How a window's assessment stands. Its times are the database's, so servers' clocks do not matter.
pub struct State {
    pub id: i32,
    pub now: DateTime<Utc>,
    /// None until it has been computed once.
    pub computed_at: Option<DateTime<Utc>>,
    pub seconds_taken: Option<f64>,
    pub failed_at: Option<DateTime<Utc>>,
    pub is_outdated: bool,
    /// It does not yet reflect something that staff decided.
    pub lacks_decision: bool,
}

/// A window that the worker should assess.
pub struct Due {
    pub id: i32,
    pub cluster_id: i32,
    days: i32,
    until: Option<DateTime<Utc>>,
}

impl Due {
    pub fn extent(&self) -> Extent {
        Extent { to: self.until, days: self.days.unsigned_abs() }
    }
}

/// The window's state. It comes into being when first asked for.
pub async fn state(db: &PgPool, cluster: &Cluster, extent: Extent) -> Result<State> {
    let days = extent.days.cast_signed();
    let find = || {
        let query = sqlx::query_as!(
            State,
            r#"select id as "id!", now() as "now!", computed_at, seconds_taken, failed_at,
                      is_outdated as "is_outdated!", lacks_decision as "lacks_decision!"
               from assessment_states
               where cluster_id = $1 and days = $2 and until is not distinct from $3 and build = $4"#,
            cluster.id,
            days,
            extent.to,
            BUILD,
        );
        query.fetch_optional(db)
    };
    if let Some(state) = find().await? {
        return Ok(state);
    }
    let add = sqlx::query!(
        "insert into assessment_windows (cluster_id, days, until, build)
         select id, $2, $3, $4 from clusters where id = $1 on conflict do nothing",
        cluster.id,
        days,
        extent.to,
        BUILD,
    );
    add.execute(db).await?;
    find().await?.ok_or_else(|| Error::NotFound(format!("the cluster {} has been deleted", cluster.name)))
}

/// Asks for an assessment that reflects every write before `moment`.
pub async fn want(db: &PgPool, id: i32, moment: DateTime<Utc>) -> Result<()> {
    sqlx::query!("update assessment_windows set wanted_at = $2 where id = $1 and wanted_at < $2", id, moment)
        .execute(db)
        .await?;
    Ok(())
}

/// Gives each cluster its usual window, and drops the others that nobody has wanted for an hour.
pub async fn add_usual_and_drop_unused(db: &PgPool) -> Result<()> {
    let query = sqlx::query!(
        "with dropped as (
             delete from assessment_windows
             where not (days = $1 and until is null and build = $2) and wanted_at < now() - interval '1 hour'
         )
         insert into assessment_windows (cluster_id, days, build)
         select id, $1, $2 from clusters
         where not exists (select from assessment_windows
                           where cluster_id = clusters.id and days = $1 and until is null and build = $2)
         on conflict do nothing",
        DEFAULT_DAYS.cast_signed(),
        BUILD,
    );
    query.execute(db).await?;
    Ok(())
}

/// The outdated windows that a reader wants. A cluster's usual one is also due unasked, after a rest that
/// keeps it to a tenth of one worker's time, or to half when staff wait for it.
pub async fn due(db: &PgPool) -> Result<Vec<Due>> {
    let query = sqlx::query_as!(
        Due,
        r#"select id as "id!", cluster_id as "cluster_id!", days as "days!", until from assessment_states
           where build = $2 and is_outdated and (
               wanted_at > coalesce(greatest(computed_at, failed_at), '-infinity')
               or (days = $1 and until is null
                   and coalesce(failed_at < now() - interval '1 minute', true)
                   and coalesce(computed_at + seconds_taken * interval '1 second'
                                              * case when lacks_decision then 2 else 10 end < now(), true)))"#,
        DEFAULT_DAYS.cast_signed(),
        BUILD,
    );
    Ok(query.fetch_all(db).await?)
}

/// Takes the window until the transaction ends. False if another server has it, or has just done it.
pub async fn claim(tx: &mut PgConnection, id: i32) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"select is_outdated and pg_try_advisory_xact_lock(hashtext('assessments'), id) as "claimed!"
           from assessment_states where id = $1"#,
        id,
    );
    Ok(query.fetch_optional(tx).await?.unwrap_or(false))
}

/// Stores an assessment that was made from this transaction's snapshot.
pub async fn store(
    tx: &mut PgConnection,
    window: &Due,
    valid_until: Option<DateTime<Utc>>,
    body: &[u8],
) -> Result<()> {
    let query = sqlx::query!(
        "insert into assessments (window_id, revision, computed_at, valid_until, seconds_taken, body)
         values ($1, coalesce((select revision from revisions where cluster_id = $2), 0), now(), $3,
                 extract(epoch from clock_timestamp() - now()), $4)
         on conflict (window_id) do update
         set revision = excluded.revision, computed_at = excluded.computed_at, valid_until = excluded.valid_until,
             seconds_taken = excluded.seconds_taken, body = excluded.body",
        window.id,
        window.cluster_id,
        valid_until,
        body,
    );
    query.execute(tx).await?;
    Ok(())
}

/// Lets those who wait for the window give up.
pub async fn mark_failed(db: &PgPool, id: i32) -> Result<()> {
    sqlx::query!("update assessment_windows set failed_at = now() where id = $1", id).execute(db).await?;
    Ok(())
}

pub async fn body(db: &PgPool, id: i32) -> Result<Vec<u8>> {
    Ok(sqlx::query_scalar!("select body from assessments where window_id = $1", id).fetch_one(db).await?)
}
