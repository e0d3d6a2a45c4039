//! Lists of runs.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use rapsheet_ingest::job::JobState;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;

use super::matching::{Column, Conditions, Scan};
use crate::base::error::{Error, Result};
use crate::base::paging::Paging;
use crate::jobs::failed_runs;
use crate::jobs::failed_runs::FailedRun;

/// Where a page starts.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Start {
    /// In the order of time: past this run.
    Past(DateTime<Utc>, i64),
    Skip(u32),
}

impl Start {
    pub fn of(paging: &Paging, column: Column) -> Result<Option<Self>> {
        match paging.after()? {
            Some(start) if matches!(start, Self::Past(..)) != (column == Column::At) => {
                Err(Error::BadInput("`cursor` belongs to a list in another order".into()))
            }
            start => Ok(start),
        }
    }

    pub fn skipped(start: Option<Self>) -> u32 {
        if let Some(Self::Skip(count)) = start { count } else { 0 }
    }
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

#[derive(Debug, Clone)]
pub struct ListedRun {
    pub id: i64,
    pub cluster_id: i32,
    pub job_id: String,
    pub job_alias: Option<String>,
    pub user_name: Option<String>,
    pub name: Option<String>,
    pub partition: Option<String>,
    pub account: Option<String>,
    pub node_count: Option<i32>,
    pub started_at: Option<DateTime<Utc>>,
    pub ended_at: Option<DateTime<Utc>>,
    pub at: DateTime<Utc>,
    pub state: Option<JobState>,
    pub exit_code: Option<i32>,
    pub failure: Option<FailedRun>,
}

pub async fn search(
    db: &PgPool,
    conditions: &Conditions,
    order: Order,
    start: Option<Start>,
    limit: i64,
) -> Result<Vec<ListedRun>> {
    by_ids(db, &ids(db, conditions, order, start, limit).await?).await
}

pub async fn ids(
    db: &PgPool,
    conditions: &Conditions,
    order: Order,
    start: Option<Start>,
    limit: i64,
) -> Result<Vec<i64>> {
    let Order { column, descending, among_newest } = order;
    let past = if let Some(Start::Past(time, run)) = start { Some((time, run)) } else { None };
    let scan = match column {
        Column::At => Scan { column, newest_first: descending, past, limit: Some(limit) },
        _ => Scan { column, ..Scan::newest(among_newest) },
    };
    let (direction, ties) = (if descending { "desc" } else { "asc" }, scan.direction());
    let mut sql = scan.start_query(db, conditions).await?;
    sql.push(format_args!(
        " select id from matches order by key {direction} nulls last, at {ties}, id {ties}"
    ));
    sql.push(" limit ").push_bind(limit).push(" offset ").push_bind(i64::from(Start::skipped(start)));
    // The best index depends on the values, so no plan is kept for the next call.
    Ok(sql.build_query_scalar().persistent(false).fetch_all(db).await?)
}

/// Whether more than `count` runs match.
pub async fn more_than(db: &PgPool, conditions: &Conditions, count: i64) -> Result<bool> {
    let matches = Scan::newest(Some(count + 1)).start_query(db, conditions).await?;
    Ok(super::matching::count(db, matches).await? > count)
}

/// These runs, in this order.
pub async fn by_ids(db: &PgPool, ids: &[i64]) -> Result<Vec<ListedRun>> {
    let failures = failed_runs::by_ids(db, ids).await?;
    let mut failures: HashMap<_, _> = failures.into_iter().map(|run| (run.run_id, run)).collect();
    let query = sqlx::query!(
        r#"select id as "id!", cluster_id, job_id, job_alias, user_name, name, partition, account, node_count, started_at, ended_at, at,
                  state as "state: JobState", exit_code
           from unnest($1::bigint[]) with ordinality as wanted (id, place) join runs using (id) order by place"#,
        ids,
    );
    let runs = query.fetch_all(db).await?.into_iter().map(|run| ListedRun {
        id: run.id,
        cluster_id: run.cluster_id,
        job_id: run.job_id,
        job_alias: run.job_alias,
        user_name: run.user_name,
        name: run.name,
        partition: run.partition,
        account: run.account,
        node_count: run.node_count,
        started_at: run.started_at,
        ended_at: run.ended_at,
        at: run.at,
        state: run.state,
        exit_code: run.exit_code,
        failure: failures.remove(&run.id),
    });
    Ok(runs.collect())
}

impl ListedRun {
    /// The ids of the names that its failure points at.
    pub fn origin_ids(&self) -> &[i32] {
        self.failure.as_ref().map_or(&[], |failure| &failure.origin_ids)
    }
}
