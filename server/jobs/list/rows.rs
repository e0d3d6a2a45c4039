//! Lists of runs.

use chrono::{DateTime, Utc};
use rapsheet_ingest::diagnosis::{Domain, OriginScope};
use rapsheet_ingest::job::JobState;
use serde::{Deserialize, Serialize};
use sqlx::types::Text;
use sqlx::{PgPool, QueryBuilder};

use super::matching;
use super::matching::Scan;
pub use super::matching::{Column, Filter};
use crate::base::error::Result;

const DETAILS: &str = "
    select r.id, r.cluster_id, r.job_id, r.job_alias, r.user_name, r.name, r.node_count, r.started_at,
           r.ended_at, r.at, r.state, r.exit_code, f.domain, f.origin_scope, f.origin_ids, f.node_hours,
           f.variant, f.cause_text, s.id as signature_id, s.title
    from page join runs r on r.id = page.id
    left join failures f on f.run_id = r.id
    left join current_signatures s on s.stored_id = f.signature_id";

/// Where a page starts.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Start {
    /// In the order of time: past this run.
    Past(DateTime<Utc>, i64),
    Skip(u32),
}

#[derive(Debug, Clone, Copy)]
pub struct Order {
    pub column: Column,
    pub descending: bool,
    /// By any column but the time, only so many of the newest matches are sorted.
    pub among_newest: Option<i64>,
}

impl Order {
    pub const NEWEST_FIRST: Self = Self { column: Column::At, descending: true, among_newest: None };
}

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct Row {
    pub id: i64,
    pub cluster_id: i32,
    pub job_id: String,
    pub job_alias: Option<String>,
    pub user_name: Option<String>,
    pub name: Option<String>,
    pub node_count: Option<i32>,
    pub started_at: Option<DateTime<Utc>>,
    pub ended_at: Option<DateTime<Utc>>,
    pub at: DateTime<Utc>,
    pub state: Option<Text<JobState>>,
    pub exit_code: Option<i32>,
    pub domain: Option<Text<Domain>>,
    pub origin_scope: Option<Text<OriginScope>>,
    pub origin_ids: Option<Vec<i32>>,
    pub node_hours: Option<f64>,
    pub variant: Option<String>,
    pub cause_text: Option<String>,
    pub signature_id: Option<String>,
    pub title: Option<String>,
}

pub async fn search(
    db: &PgPool,
    filter: &Filter,
    order: Order,
    start: Option<Start>,
    limit: i64,
) -> Result<Vec<Row>> {
    let Order { column, descending, among_newest } = order;
    let (past, skipped) = match start {
        Some(Start::Past(time, run)) => (Some((time, run)), 0),
        Some(Start::Skip(count)) => (None, count),
        None => (None, 0),
    };
    let scan = match column {
        Column::At => Scan { column, newest_first: descending, past, limit: Some(limit) },
        _ => Scan { column, ..Scan::newest(among_newest) },
    };
    let (direction, ties) = (if descending { "desc" } else { "asc" }, scan.direction());
    let sorted = format!("order by page.key {direction} nulls last, page.at {ties}, page.id {ties}");
    let mut sql = scan.start_query(db, filter).await?;
    sql.push(format_args!(", page as (select * from matches page {sorted} limit ")).push_bind(limit);
    sql.push(" offset ").push_bind(i64::from(skipped)).push(format_args!(") {DETAILS} {sorted}"));
    // The best plan depends on the values, so none is kept.
    Ok(sql.build_query_as().persistent(false).fetch_all(db).await?)
}

/// Whether more than `count` runs match.
pub async fn more_than(db: &PgPool, filter: &Filter, count: i64) -> Result<bool> {
    Ok(matching::count(db, Scan::newest(Some(count + 1)).start_query(db, filter).await?).await? > count)
}

/// These runs, oldest first.
pub async fn by_ids(db: &PgPool, ids: &[i64]) -> Result<Vec<Row>> {
    let mut sql = QueryBuilder::new("with page as (select distinct unnest(");
    sql.push_bind(ids).push(format_args!("::bigint[]) as id) {DETAILS} order by r.at, r.id"));
    Ok(sql.build_query_as().fetch_all(db).await?)
}

impl Row {
    /// The ids of the names where its failure arose, unless that was everywhere.
    pub fn pointed_at(&self) -> &[i32] {
        let points = self.origin_scope.is_some_and(|scope| *scope == OriginScope::Some);
        self.origin_ids.as_deref().filter(|_| points).unwrap_or_default()
    }
}
