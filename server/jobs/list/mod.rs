//! The list of jobs.

mod matching;
pub mod rows;

use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use itertools::Itertools;
use matching::{Column, Conditions};
use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::diagnosis::{Domain, OriginScope};
use rapsheet_ingest::job::{ClusterName, JobState};
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use rows::{ListedRun, Order, Start};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use utoipa::{IntoParams, ToSchema};

use crate::base::error::{Error, Result};
use crate::base::limits::Limits;
use crate::base::paging::{List, Paging};
use crate::base::params::{given, parsed, sorting};
use crate::base::time::TimeBound;
use crate::clusters::scope::Scope;
use crate::nodes::Names;
use crate::signatures;

/// How many of the newest matches a page sorts by a column that has no index.
pub const SORTED_ON_A_PAGE: i64 = 5000;
const ORIGINS_IN_A_LIST: usize = 8;
const MAX_EXPORTED: i64 = 100_000;
const MAX_QUERY: usize = 1000;

#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pub cluster: Option<String>,
    /// A day in the cluster's zone, or a time with its offset. A run's time is its end.
    pub from: Option<String>,
    /// The last day, or the first time that is too late.
    pub to: Option<String>,
    pub user: Option<String>,
    /// The job's name.
    pub name: Option<String>,
    /// It ran on this node, or on any of this hostlist.
    pub node: Option<String>,
    /// Its failure arose on this node, or on any of this hostlist.
    pub origin: Option<String>,
    /// The scheduler's state.
    pub state: Option<String>,
    /// Whether its log or state shows a failure.
    pub failed: Option<bool>,
    #[param(inline)]
    pub domain: Option<Domain>,
    /// Whose doing its failure was.
    #[param(inline)]
    pub blame: Option<Blame>,
    /// A signature's id.
    pub signature: Option<String>,
    pub variant: Option<String>,
    /// Words of the error, or their beginnings, in any order.
    pub q: Option<String>,
    /// `at`, `job_id`, `user`, `name`, `node_count`, `state` or `node_hours`; descending with a `-` in
    /// front. The default is `-at`.
    pub sort: Option<String>,
}

/// A run in a list.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct JobSummary {
    pub cluster: ClusterName,
    pub job_id: String,
    pub job_alias: Option<String>,
    pub run_id: i64,
    pub user: Option<String>,
    pub name: Option<String>,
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
    /// The node-hours that the run had used.
    pub node_hours: Option<f64>,
}

pub struct Listing {
    pub list: List<JobSummary>,
    pub zone: Tz,
    /// The title of the signature that was asked for.
    pub signature_title: Option<String>,
    /// Only the newest `SORTED_ON_A_PAGE` matches are in the order.
    pub partly_sorted: bool,
}

/// With `most_sorted`, only so many of the newest matches are put in another order than that of time.
pub async fn list(
    db: &PgPool,
    names: &Names,
    limits: &Limits,
    filter: &Filter,
    paging: &Paging,
    most_sorted: Option<i64>,
) -> Result<Listing> {
    let (column, descending) = filter.sorting()?;
    let among_newest = if column == Column::At { None } else { most_sorted };
    let scope = Scope::of(db, given(&filter.cluster)).await?;
    let (wanted, signature_title) = filter.resolve(db, names, limits, &scope).await?;
    let start = paging.after::<Start>()?;
    let skipped = match (start, column) {
        (None, _) | (Some(Start::Past(..)), Column::At) => 0,
        (Some(Start::Skip(count)), column) if column != Column::At => count,
        _ => return Err(Error::BadInput("`cursor` belongs to a list in another order".into())),
    };
    let order = Order { column, descending, among_newest };
    let rows = rows::search(db, &wanted, order, start, paging.rows_to_fetch()).await?;
    let partly_sorted = match among_newest {
        Some(count) => rows::more_than(db, &wanted, count).await?,
        None => false,
    };
    let list = paging.page(summaries(db, names, &scope, rows).await?, |last| match column {
        Column::At => Start::Past(last.at, last.run_id),
        _ => Start::Skip(skipped.saturating_add(paging.limit() as u32)),
    });
    Ok(Listing { list, zone: scope.zone(), signature_title, partly_sorted })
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
            origin: origin.into_iter().take(ORIGINS_IN_A_LIST).cloned().collect(),
            node_hours: failure.node_hours,
        });
        Some(JobSummary {
            cluster: scope.cluster(row.cluster_id)?.name.clone(),
            job_id: row.job_id,
            job_alias: row.job_alias,
            run_id: row.id,
            user: row.user_name,
            name: row.name,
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

impl Filter {
    /// The value of `sort` that is in effect.
    pub fn order(&self) -> &str {
        given(&self.sort).unwrap_or("-at")
    }

    fn sorting(&self) -> Result<(Column, bool)> {
        sorting(self.order())
    }

    /// With the title of its signature.
    async fn resolve(
        &self,
        db: &PgPool,
        names: &Names,
        limits: &Limits,
        scope: &Scope,
    ) -> Result<(Conditions, Option<String>)> {
        let owned = |value| given(value).map(String::from);
        if given(&self.q).is_some_and(|words| words.chars().count() > MAX_QUERY) {
            return Err(Error::BadInput(format!("`q` is over the limit of {MAX_QUERY} characters")));
        }
        let signature = match given(&self.signature) {
            Some(id) => Some(signatures::get(db, id).await?),
            None => None,
        };
        let (title, signature_ids) = signature.map(|found| (found.signature.title, found.stored_ids)).unzip();
        let (from, to) = (parsed::<TimeBound>("from", &self.from)?, parsed::<TimeBound>("to", &self.to)?);
        let zones = || scope.clusters.iter().map(|cluster| cluster.time_zone);
        let filter = Conditions {
            cluster_ids: scope.ids(),
            from: from.map(|from| zones().map(|zone| from.start(zone)).collect()).unwrap_or_default(),
            until: to
                .map(|to| zones().map(|zone| to.end(zone, TimeDelta::zero())).collect())
                .unwrap_or_default(),
            user: owned(&self.user),
            name: owned(&self.name),
            state: parsed("state", &self.state)?,
            node_ids: name_ids(db, names, limits, scope, "node", &self.node).await?,
            origin_ids: name_ids(db, names, limits, scope, "origin", &self.origin).await?,
            failed: self.failed,
            domain: self.domain,
            blame: self.blame,
            signature_ids,
            variant: owned(&self.variant),
            words: owned(&self.q),
        };
        Ok((filter, title))
    }
}

/// The stored ids of the nodes that a person means; empty if there are none.
async fn name_ids(
    db: &PgPool,
    names: &Names,
    limits: &Limits,
    scope: &Scope,
    name: &str,
    value: &Option<String>,
) -> Result<Option<Vec<i32>>> {
    let Some(hostlist) = parsed::<Hostlist>(name, value)? else { return Ok(None) };
    limits.check_hosts(&hostlist).map_err(Error::BadInput)?;
    let mut ids = Vec::new();
    for directory in names.directories(db, scope, &scope.ids()).await?.values() {
        let nodes = hostlist.hosts().filter_map(|host| directory.find(host.as_str()));
        ids.extend(nodes.flat_map(|node| &node.name_ids));
    }
    Ok(Some(ids))
}
