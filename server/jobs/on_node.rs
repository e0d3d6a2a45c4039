//! What has run and failed on one node.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::diagnosis::Origin;
use sqlx::PgPool;
use sqlx::types::Json;

use crate::base::error::Result;
use crate::nodes::Node;

/// A run whose allocation held the node.
pub struct RunOnNode {
    pub run_id: i64,
    pub at: DateTime<Utc>,
    /// It failed, but not here.
    pub merely_took_part: bool,
}

/// The newest runs whose failure arose on the node, and how many there are in all.
pub async fn failures_originating_on(db: &PgPool, node: &Node, limit: usize) -> Result<(Vec<i64>, i64)> {
    let query = sqlx::query!(
        r#"with found as (select run_id, at from failures where originates_on(failures, $1))
           select array(select run_id from found order by at desc, run_id desc limit $2) as "run_ids!",
                  (select count(*) from found) as "count!""#,
        &node.name_ids,
        limit as i64,
    );
    let found = query.fetch_one(db).await?;
    Ok((found.run_ids, found.count))
}

/// The node's runs between two times, newest first.
pub async fn runs_on(
    db: &PgPool,
    node: &Node,
    from: DateTime<Utc>,
    to: DateTime<Utc>,
) -> Result<Vec<RunOnNode>> {
    // `materialized` keeps the planner from the index by time, which would read the runs of every node.
    let query = sqlx::query_as!(
        RunOnNode,
        r#"with found as materialized (
               select id, at from runs where name_ids && $1 and week_key(at) && (select week_keys($2, $3))
           )
           select id as "run_id!", at as "at!",
                  coalesce((select not originates_on(failures, $1) from failures where run_id = found.id), false)
                      as "merely_took_part!"
           from found where at between $2 and $3 order by at desc, id desc"#,
        &node.name_ids,
        from,
        to,
    );
    Ok(query.fetch_all(db).await?)
}

pub async fn event_count(db: &PgPool, node: &Node) -> Result<i64> {
    let query = sqlx::query_scalar!(
        r#"select count(*) as "count!" from node_events where name_id = any($1)"#,
        &node.name_ids
    );
    Ok(query.fetch_one(db).await?)
}

/// What the diagnoses of these runs say of the node, for those whose failure arose on it.
pub async fn origins(db: &PgPool, node: &Node, run_ids: &[i64]) -> Result<HashMap<i64, Origin>> {
    let query = sqlx::query!(
        r#"select run_id, jsonb_path_query_first(diagnosis, '$.origin[*] ? (@.name == $names[*])',
                                                 jsonb_build_object('names', $2::text[])) as "origin: Json<Origin>"
           from failures join diagnoses using (run_id) where run_id = any($1) and originates_on(failures, $3)"#,
        run_ids,
        &node.names().map(ToString::to_string).collect_vec(),
        &node.name_ids,
    );
    let rows = query.fetch_all(db).await?;
    Ok(rows.into_iter().filter_map(|row| Some((row.run_id, row.origin?.0))).collect())
}
