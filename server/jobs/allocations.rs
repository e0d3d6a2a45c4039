//! The nodes that runs held, for comparing them.

use chrono::{DateTime, Utc};
use sqlx::PgPool;

use crate::base::error::Result;

/// The ids of the names that each of these runs held.
pub async fn of(db: &PgPool, ids: &[i64]) -> Result<Vec<(i64, Vec<i32>)>> {
    let query = sqlx::query!(
        r#"select id, name_ids as "name_ids!" from runs where id = any($1) and name_ids is not null"#,
        ids,
    );
    Ok(query.map(|run| (run.id, run.name_ids)).fetch_all(db).await?)
}

/// The allocations of the runs that passed among the `each_way` runs on either side of each time,
/// no more than `days` away.
pub async fn passing_near(
    db: &PgPool,
    cluster_id: i32,
    times: &[DateTime<Utc>],
    each_way: i64,
    days: i32,
) -> Result<Vec<Vec<i32>>> {
    let query = sqlx::query_scalar!(
        r#"select distinct on (near.id) near.name_ids as "name_ids!"
           from unnest($2::timestamptz[]) moment, make_interval(days => $4) reach, lateral (
               (select id, state, exit_code, name_ids from runs
                where cluster_id = $1 and at between moment - reach and moment order by at desc limit $3)
               union all
               (select id, state, exit_code, name_ids from runs
                where cluster_id = $1 and at between moment and moment + reach order by at limit $3)
           ) near
           where name_ids is not null and run_outcome(
               state, exit_code, (select run_id from failures where run_id = near.id) is not null
           ) = 'passed'"#,
        cluster_id,
        times,
        each_way,
        days,
    );
    Ok(query.fetch_all(db).await?)
}
