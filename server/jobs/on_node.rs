//! What has run and failed on one node.

use chrono::{DateTime, Utc};
use rapsheet_ingest::diagnosis::{Domain, Origin};
use sqlx::PgPool;
use sqlx::types::{Json, Text};

use crate::base::error::Result;
use crate::nodes::Node;

#[derive(sqlx::FromRow)]
pub struct FailedRun {
    pub run_id: i64,
    pub job_id: String,
    pub at: DateTime<Utc>,
    pub user_name: Option<String>,
    pub job_name: Option<String>,
    pub node_count: Option<i32>,
    pub domain: Text<Domain>,
    pub signature_id: String,
    pub title: String,
    pub cause_file: Option<String>,
    pub cause_line: Option<i64>,
    pub cause_text: String,
    /// What the diagnosis says of this node, if the failure arose here.
    pub origin: Option<Json<Origin>>,
}

/// A run whose allocation held the node.
#[derive(sqlx::FromRow)]
pub struct Held {
    pub run_id: i64,
    pub at: DateTime<Utc>,
    /// It failed, but not here.
    pub merely_took_part: bool,
}

/// The newest runs whose failure arose on the node, and how many there are in all.
pub async fn arisen(db: &PgPool, node: &Node, limit: usize) -> Result<(Vec<i64>, i64)> {
    let query = "with arisen as materialized (
                     select run_id, at from failures where origin_scope = 'some' and origin_ids && $1)
                 select array(select run_id from arisen order by at desc, run_id desc limit $2),
                        (select count(*) from arisen)";
    Ok(sqlx::query_as(query).bind(&node.name_ids).bind(limit as i64).fetch_one(db).await?)
}

/// The node's runs in a period, newest first.
pub async fn held(db: &PgPool, node: &Node, from: DateTime<Utc>, to: DateTime<Utc>) -> Result<Vec<Held>> {
    // Apart, or the planner may read every allocation of the period to find the node's.
    let query = "with held as materialized (select id, at from runs where name_ids && $1)
                 select id as run_id, at, coalesce((
                     select not (origin_scope = 'some' and origin_ids && $1) from failures where run_id = held.id
                 ), false) as merely_took_part
                 from held where at between $2 and $3 order by at desc, id desc";
    Ok(sqlx::query_as(query).bind(&node.name_ids).bind(from).bind(to).fetch_all(db).await?)
}

pub async fn event_count(db: &PgPool, node: &Node) -> Result<i64> {
    let query = "select count(*) from node_events where name_id = any($1)";
    Ok(sqlx::query_scalar(query).bind(&node.name_ids).fetch_one(db).await?)
}

/// The failures of these runs, newest first.
pub async fn failed_runs(db: &PgPool, node: &Node, run_ids: &[i64]) -> Result<Vec<FailedRun>> {
    let query = "select f.run_id, r.job_id, f.at, f.user_name, f.job_name, f.node_count, f.domain,
                        s.id as signature_id, s.title, f.cause_file, f.cause_line, f.cause_text,
                        (select jsonb_path_query_first(diagnosis, '$.origin[*] ? (@.name == $names[*])',
                                                       jsonb_build_object('names', $2::text[]))
                         from diagnoses where run_id = f.run_id and f.origin_scope = 'some') as origin
                 from failures f join runs r on r.id = f.run_id
                 join current_signatures s on s.stored_id = f.signature_id
                 where f.run_id = any($1) order by f.at desc, f.run_id desc";
    let names: Vec<_> = node.names().map(|name| name.as_str()).collect();
    Ok(sqlx::query_as(query).bind(run_ids).bind(names).fetch_all(db).await?)
}
