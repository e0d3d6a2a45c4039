//! Jobs with their blame, which the worker revises. These reads wait for it only where that can matter.

use std::collections::HashMap;

use futures_util::future::try_join_all;
use itertools::Itertools;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::assessments::{Freshness, Query};
use crate::base::error::{Error, Result};
use crate::base::paging::{List, Paging};
use crate::base::params::{given, parsed};
use crate::clusters;
use crate::clusters::Cluster;
use crate::clusters::scope::Scope;
use crate::dashboard::{Sources, offenders};
use crate::jobs::detail::{JobView, RunChoice};
use crate::jobs::list::{Filter, JobSummary};
use crate::jobs::{detail, failed_runs, list};

/// How current a blame must be. By default it reflects every earlier write.
#[derive(Debug, Clone, Copy, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Recency {
    /// Permits a blame that was worked out up to this many seconds ago.
    pub max_age: Option<u64>,
    #[serde(skip)]
    #[param(ignore)]
    is_for_page: bool,
}

impl Recency {
    /// Whatever is stored, after a moment's patience.
    pub const PAGE: Self = Self { max_age: None, is_for_page: true };
}

impl From<Freshness> for Recency {
    fn from(freshness: Freshness) -> Self {
        Self { max_age: None, is_for_page: freshness == Freshness::Stored }
    }
}

/// Returns once the blames of these clusters are recent enough.
pub async fn wait(sources: &Sources, clusters: &[Cluster], recency: Recency) -> Result<()> {
    let query = Query { max_age: recency.max_age, ..Query::default() };
    let wait_for = async |cluster| match recency.is_for_page {
        true => sources.assessments.stored(cluster, &query).await.map(drop),
        false => sources.assessments.get(cluster, &query, Freshness::Current).await.map(drop),
    };
    try_join_all(clusters.iter().map(wait_for).collect_vec()).await.map(drop)
}

/// The same for the clusters that a filter covers.
pub async fn wait_for_list(sources: &Sources, filter: &Filter, recency: Recency) -> Result<()> {
    wait(sources, &Scope::of(&sources.db, given(&filter.cluster)).await?.clusters, recency).await
}

pub async fn job(
    sources: &Sources,
    cluster: &Cluster,
    id: &str,
    choice: RunChoice,
    recency: Recency,
) -> Result<JobView> {
    let job = detail::get(&sources.db, &sources.names, cluster, id, choice).await?;
    if !job.blame_is_revisable {
        return Ok(job);
    }
    wait(sources, std::slice::from_ref(cluster), recency).await?;
    detail::get(&sources.db, &sources.names, cluster, id, RunChoice { run: Some(job.run_id) }).await
}

pub async fn jobs(
    sources: &Sources,
    filter: &Filter,
    paging: &Paging,
    recency: Recency,
) -> Result<List<JobSummary>> {
    let filter = &with_cited_runs(sources, filter, recency).await?;
    // Only then does a revision change which runs are listed.
    if filter.blame.is_some() {
        wait_for_list(sources, filter, recency).await?;
    }
    let mut jobs = list::list(&sources.db, &sources.names, &sources.limits, filter, paging).await?;
    if filter.blame.is_none() {
        refresh(sources, jobs.items.iter_mut().collect(), recency).await?;
    }
    Ok(jobs)
}

/// The filter, with the runs that its `finding` stands for.
pub async fn with_cited_runs(sources: &Sources, filter: &Filter, recency: Recency) -> Result<Filter> {
    let refuse = |field, why: &str| Err(Error::in_field(field, why));
    let (key, cluster) = match (given(&filter.finding), given(&filter.cluster)) {
        (None, _) if filter.days.is_some() => {
            return refuse("days", "it goes with `finding`; use `from` and `to`");
        }
        (None, _) => return Ok(filter.clone()),
        (Some(_), None) => return refuse("finding", "name its cluster too"),
        (Some(key), Some(cluster)) => (key.replace(' ', "+"), clusters::get(&sources.db, cluster).await?),
    };
    let window = Query { to: parsed("to", &filter.to)?, days: filter.days, max_age: recency.max_age };
    let freshness = if recency.is_for_page { Freshness::Stored } else { Freshness::Current };
    let assessment = sources.assessments.get(&cluster, &window, freshness).await?;
    let mut findings = assessment.findings.iter().chain(&assessment.gone);
    let finding = findings.find(|finding| offenders::key(finding) == key);
    let finding =
        finding.ok_or_else(|| Error::NotFound(format!("no finding {key:?} stands in this window")))?;
    Ok(Filter {
        cited: Some(finding.runs.iter().map(|run| run.run_id).collect()),
        to: None,
        ..filter.clone()
    })
}

/// Brings the blames of runs that were just read up to date.
pub async fn refresh(sources: &Sources, mut jobs: Vec<&mut JobSummary>, recency: Recency) -> Result<()> {
    jobs.retain(|job| job.failure.as_ref().is_some_and(|failure| failure.blame_is_revisable));
    if jobs.is_empty() {
        return Ok(());
    }
    let mut clusters = clusters::all(&sources.db).await?;
    clusters.retain(|cluster| jobs.iter().any(|job| job.cluster == cluster.name));
    wait(sources, &clusters, recency).await?;
    let run_ids = jobs.iter().map(|job| job.run_id).collect_vec();
    let runs = failed_runs::by_ids(&sources.db, &run_ids).await?.into_iter();
    let runs: HashMap<_, _> = runs.map(|run| (run.run_id, run)).collect();
    for job in jobs {
        if let (Some(failure), Some(run)) = (&mut job.failure, runs.get(&job.run_id)) {
            (failure.blame, failure.blame_reason) = (run.blame, run.blame_reason().into());
        }
    }
    Ok(())
}
