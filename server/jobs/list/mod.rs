//! The list of jobs.

mod arrays;
mod filter;
pub mod folded;
mod matching;
pub mod rows;

pub use arrays::ArraySummary;
use chrono::{DateTime, Utc};
pub use filter::Filter;
use itertools::Itertools;
use matching::{Column, Conditions};
use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::diagnosis::{Domain, OriginScope};
use rapsheet_ingest::job::{ClusterName, JobState};
use rapsheet_ingest::nodes::NodeName;
use rows::{ListedRun, Order, Start};
use serde::Serialize;
use sqlx::PgPool;
use utoipa::ToSchema;

use crate::base::error::{Error, Result};
use crate::base::limits::Limits;
use crate::base::paging::{List, Paging};
use crate::base::params::given;
use crate::clusters::scope::Scope;
use crate::nodes::Names;

const ORIGINS_IN_A_LIST: usize = 8;
const MAX_EXPORTED: i64 = 100_000;

/// A run in a list.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct JobSummary {
    pub cluster: ClusterName,
    pub job_id: String,
    pub job_alias: Option<String>,
    pub run_id: i64,
    pub user: Option<String>,
    pub name: Option<String>,
    pub partition: Option<String>,
    pub account: Option<String>,
    pub node_count: Option<i32>,
    pub started_at: Option<DateTime<Utc>>,
    pub ended_at: Option<DateTime<Utc>>,
    /// Its place in time: its end, else the best that is known.
    pub at: DateTime<Utc>,
    pub state: Option<JobState>,
    pub exit_code: Option<i32>,
    /// Null if nothing shows a failure.
    pub failure: Option<JobFailureSummary>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct JobFailureSummary {
    pub signature_id: String,
    pub title: String,
    pub domain: Domain,
    /// Whose doing it was, given all that is known.
    pub blame: Blame,
    /// One sentence, fit for the job's owner.
    pub blame_reason: String,
    #[serde(skip)]
    pub blame_is_revisable: bool,
    /// The cause as printed.
    pub text: String,
    pub origin_scope: OriginScope,
    /// The first 8 nodes where it arose, if the scope is `some`.
    pub origin: Vec<NodeName>,
    pub origin_count: usize,
    /// The others, for an export.
    #[serde(skip)]
    pub more_origins: Vec<NodeName>,
    /// The node-hours that the run had used.
    pub node_hours: Option<f64>,
}

pub async fn list(
    db: &PgPool,
    names: &Names,
    limits: &Limits,
    filter: &Filter,
    paging: &Paging,
) -> Result<List<JobSummary>> {
    let (column, descending) = filter.sorting()?;
    let scope = Scope::of(db, given(&filter.cluster)).await?;
    let (wanted, _) = filter.resolve(db, names, limits, &scope).await?;
    let start = Start::of(paging, column)?;
    let order = Order { column, descending, among_newest: None };
    let rows = rows::search(db, &wanted, order, start, paging.rows_to_fetch()).await?;
    Ok(paging.page(summaries(db, names, &scope, rows).await?, |last| match column {
        Column::At => Start::Past(last.at, last.run_id),
        _ => Start::Skip(Start::skipped(start).saturating_add(paging.limit() as u32)),
    }))
}

/// The whole list, or an error if it is too long for one file.
pub async fn export(db: &PgPool, names: &Names, limits: &Limits, filter: &Filter) -> Result<Vec<JobSummary>> {
    let (column, descending) = filter.sorting()?;
    let scope = Scope::of(db, given(&filter.cluster)).await?;
    let (wanted, _) = filter.resolve(db, names, limits, &scope).await?;
    if rows::more_than(db, &wanted, MAX_EXPORTED).await? {
        return Err(Error::BadInput(format!(
            "an export holds at most {MAX_EXPORTED} jobs: narrow the dates, or page through the API"
        )));
    }
    let order = Order { column, descending, among_newest: None };
    summaries(db, names, &scope, rows::search(db, &wanted, order, None, MAX_EXPORTED).await?).await
}

/// The newest jobs that failed with any of these stored ids. Among the latest, those of `variant` lead.
pub async fn similar(
    db: &PgPool,
    names: &Names,
    scope: &Scope,
    stored_ids: Vec<String>,
    variant: Option<&str>,
    limit: usize,
) -> Result<Vec<JobSummary>> {
    const SEARCHED_FOR_A_VARIANT: i64 = 200;
    let filter =
        Conditions { cluster_ids: scope.ids(), signature_ids: Some(stored_ids), ..Default::default() };
    let count = variant.map_or(limit as i64, |_| SEARCHED_FOR_A_VARIANT);
    let mut rows = rows::search(db, &filter, Order::NEWEST_FIRST, None, count).await?;
    if variant.is_some() {
        rows.sort_by_key(|row| {
            row.failure.as_ref().and_then(|failure| failure.variant.as_deref()) != variant
        });
    }
    rows.truncate(limit);
    summaries(db, names, scope, rows).await
}

pub async fn summaries(
    db: &PgPool,
    names: &Names,
    scope: &Scope,
    rows: Vec<ListedRun>,
) -> Result<Vec<JobSummary>> {
    let placed = rows.iter().filter(|row| !row.origin_ids().is_empty());
    let directories = names.directories(db, scope, &placed.map(|row| row.cluster_id).collect_vec()).await?;
    let summary = |row: ListedRun| {
        let nodes = row.origin_ids().iter().filter_map(|&id| directories[&row.cluster_id].by_name_id(id));
        let origin = nodes.unique_by(|node| node.index).map(|node| &node.name).collect_vec();
        let failure = row.failure.map(|failure| JobFailureSummary {
            blame: failure.blame,
            blame_reason: failure.blame_reason().into(),
            blame_is_revisable: failure.blame_is_revisable,
            signature_id: failure.signature_id,
            title: failure.title,
            domain: failure.domain,
            text: failure.cause_text,
            origin_scope: failure.origin_scope,
            origin_count: origin.len(),
            origin: origin.iter().copied().take(ORIGINS_IN_A_LIST).cloned().collect(),
            more_origins: origin.into_iter().skip(ORIGINS_IN_A_LIST).cloned().collect(),
            node_hours: failure.node_hours,
        });
        Some(JobSummary {
            cluster: scope.cluster(row.cluster_id)?.name.clone(),
            job_id: row.job_id,
            job_alias: row.job_alias,
            run_id: row.id,
            user: row.user_name,
            name: row.name,
            partition: row.partition,
            account: row.account,
            node_count: row.node_count,
            started_at: row.started_at,
            ended_at: row.ended_at,
            at: row.at,
            state: row.state,
            exit_code: row.exit_code,
            failure,
        })
    };
    Ok(rows.into_iter().filter_map(summary).collect())
}
