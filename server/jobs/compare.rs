//! What several jobs have in common.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;
use rapsheet_ingest::job::ClusterName;
use rapsheet_ingest::nodes::Hostlist;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use utoipa::{IntoParams, ToSchema};

use super::allocations;
use super::list::{JobSummary, rows, summaries};
use crate::base::error::{Error, Result};
use crate::base::paging::MAX_INNER_LIST;
use crate::clusters::scope::Scope;
use crate::nodes::{Directory, Names};

const MAX_RUNS: usize = 100;
/// How many runs near the compared ones are searched for those that passed, and how far from them.
const NEARBY_RUNS: usize = 6000;
const NEARBY_DAYS: i32 = 7;

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Selection {
    /// From 2 to 100 run ids of one cluster, as `run=1&run=2`.
    #[serde(default)]
    pub run: Vec<i64>,
}

/// The nodes that jobs share. A run with no allocation counts for the nodes where its failure arose.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = JobComparison)]
pub struct Comparison {
    pub cluster: ClusterName,
    /// Oldest first.
    pub jobs: Vec<JobSummary>,
    /// How many of them have no allocation on record.
    pub without_allocation: usize,
    /// The nodes that all of them held.
    pub common: ComparedNodeSet,
    /// Those of `common` that ran no passing job.
    pub common_untried: ComparedNodeSet,
    /// The nodes that two or more held, the most suspicious first.
    pub groups: Vec<SharedNodes>,
    pub group_count: usize,
    /// How many passing jobs were looked at: the nearest in time, within 7 days.
    pub passing_job_count: usize,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ComparedNodeSet {
    /// Under the scheduler's names.
    pub hostlist: String,
    pub count: usize,
}

/// Nodes that the jobs do not tell apart.
#[derive(Debug, Serialize, ToSchema)]
pub struct SharedNodes {
    #[serde(flatten)]
    pub nodes: ComparedNodeSet,
    /// The compared runs that held them.
    pub run_ids: Vec<i64>,
    /// Those whose failure arose on them.
    pub origin_run_ids: Vec<i64>,
    /// The fewest passing jobs that one of them ran. If that is none, none of them ran any.
    pub min_passing_jobs: usize,
    pub max_passing_jobs: usize,
}

/// For a node's index in the directory, some of the compared runs.
type RunsByNode = HashMap<usize, Vec<i64>>;

pub async fn compare(db: &PgPool, names: &Names, selection: &Selection) -> Result<Comparison> {
    let ids = selection.run.iter().copied().unique().collect_vec();
    if !(2..=MAX_RUNS).contains(&ids.len()) {
        return Err(Error::BadInput(format!("choose from 2 to {MAX_RUNS} jobs to compare")));
    }
    let mut rows = rows::by_ids(db, &ids).await?;
    rows.sort_by_key(|row| (row.at, row.id));
    if let Some(missing) = ids.iter().find(|&&id| rows.iter().all(|row| row.id != id)) {
        return Err(Error::NotFound(format!("there is no run with the id {missing}")));
    }
    let scope = Scope::of(db, None).await?;
    let cluster =
        rows.iter().map(|row| row.cluster_id).all_equal_value().ok().and_then(|id| scope.cluster(id));
    let cluster =
        cluster.ok_or_else(|| Error::BadInput("jobs of different clusters share no nodes".into()))?;
    let directory = names.directory(db, cluster).await?;

    let allocations = allocations::of(db, &ids).await?;
    let origins = || rows.iter().map(|row| (row.id, row.origin_ids()));
    let originated = by_node(&directory, origins());
    let allocated =
        by_node(&directory, allocations.iter().map(|(run, names)| (*run, &names[..])).chain(origins()));

    let times = rows.iter().map(|row| row.at).collect_vec();
    let each_way = (NEARBY_RUNS / 2 / times.len()) as i64;
    let passing = allocations::passing_near(db, cluster.id, &times, each_way, NEARBY_DAYS).await?;
    let mut passed = vec![0; directory.nodes().len()];
    passing
        .iter()
        .flatten()
        .filter_map(|&id| directory.index_of_name_id(id))
        .for_each(|node| passed[node] += 1);

    let common =
        allocated.iter().filter(|(_, runs)| runs.len() == ids.len()).map(|(&node, _)| node).collect_vec();
    let alike = allocated.into_iter().filter(|(_, runs)| runs.len() > 1).map(|(node, runs)| {
        ((runs, originated.get(&node).cloned().unwrap_or_default(), passed[node] > 0), node)
    });
    let group = |((run_ids, origin_run_ids, _), nodes): (_, Vec<usize>)| {
        let passing_jobs = nodes.iter().map(|&node| passed[node]).minmax();
        let (min_passing_jobs, max_passing_jobs) = passing_jobs.into_option().unwrap_or_default();
        let nodes = ComparedNodeSet::of(&directory, nodes.iter());
        SharedNodes { nodes, run_ids, origin_run_ids, min_passing_jobs, max_passing_jobs }
    };
    let groups = alike.into_group_map();
    let group_count = groups.len();
    let groups =
        groups.into_iter().k_smallest_by_key(MAX_INNER_LIST, |((runs, origins, has_passed), nodes)| {
            (Reverse(runs.len()), Reverse(origins.len()), *has_passed, nodes.iter().min().copied())
        });
    Ok(Comparison {
        cluster: cluster.name.clone(),
        without_allocation: ids.len() - allocations.len(),
        common_untried: ComparedNodeSet::of(&directory, common.iter().filter(|&&node| passed[node] == 0)),
        common: ComparedNodeSet::of(&directory, common.iter()),
        groups: groups.map(group).collect(),
        group_count,
        passing_job_count: passing.len(),
        jobs: summaries(db, names, &scope, rows).await?,
    })
}

fn by_node<'a>(directory: &Directory, runs: impl Iterator<Item = (i64, &'a [i32])>) -> RunsByNode {
    let pairs = runs.flat_map(|(run, names)| {
        names.iter().filter_map(move |&id| Some((directory.index_of_name_id(id)?, run)))
    });
    pairs.sorted_unstable().dedup().into_group_map()
}

impl ComparedNodeSet {
    fn of<'a>(directory: &Directory, nodes: impl Iterator<Item = &'a usize>) -> Self {
        let names = nodes.map(|&node| &directory.nodes()[node].scheduler_name).collect_vec();
        Self { count: names.len(), hostlist: Hostlist::fold_sorted(names).as_str().into() }
    }
}
