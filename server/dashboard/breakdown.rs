//! A signature's failures by cluster, node, user, code and size.

use std::cmp::Reverse;

use itertools::Itertools;
use rapsheet_ingest::job::ClusterName;
use rapsheet_ingest::nodes::NodeName;
use serde::Serialize;
use utoipa::ToSchema;

use crate::base::error::Result;
use crate::clusters::scope::Scope;
use crate::dashboard::Sources;
use crate::jobs::occurrences::Occurrence;

/// How many of a signature's newest jobs are looked at.
pub const JOBS: i64 = 5000;
const ROWS: usize = 100;

/// Whom a signature strikes, among its newest 5,000 jobs. Each list holds the 100 most frequent.
#[derive(Debug, Serialize, ToSchema)]
pub struct SignatureBreakdown {
    /// How many jobs this covers.
    pub job_count: usize,
    pub node_hours: f64,
    pub clusters: Shares,
    /// Where it arose.
    pub nodes: Vec<NodeShare>,
    pub node_count: usize,
    pub users: Shares,
    /// Job names, which stand for codes.
    pub names: Shares,
    pub variants: Shares,
    /// By number of nodes, smallest first.
    pub sizes: Vec<SizeShare>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Shares {
    pub items: Vec<Share>,
    /// How many different values there are.
    pub count: usize,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Share {
    pub value: String,
    pub job_count: usize,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct NodeShare {
    pub cluster: ClusterName,
    pub name: NodeName,
    pub job_count: usize,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SizeShare {
    pub min_nodes: i32,
    pub max_nodes: i32,
    pub job_count: usize,
}

pub async fn of(sources: &Sources, scope: &Scope, failures: &[Occurrence]) -> Result<SignatureBreakdown> {
    let placed = failures.iter().filter(|failure| !failure.origin_ids.is_empty());
    let cluster_ids = placed.clone().map(|failure| failure.cluster_id).unique().collect_vec();
    let directories = sources.names.directories(&sources.db, scope, &cluster_ids).await?;
    let origins = placed.flat_map(|failure| {
        let directory = &directories[&failure.cluster_id];
        let nodes = failure.origin_ids.iter().filter_map(|&id| directory.index_of_name_id(id));
        nodes.unique().map(|index| (failure.cluster_id, index))
    });
    let by_node = origins.counts();
    let node_count = by_node.len();
    let nodes = by_node.into_iter().k_smallest_by_key(ROWS, |&(node, jobs)| (Reverse(jobs), node));
    let node_share = |((cluster, index), job_count): ((i32, usize), usize)| {
        let name = directories[&cluster].nodes()[index].name.clone();
        Some(NodeShare { cluster: scope.cluster(cluster)?.name.clone(), name, job_count })
    };
    let clusters = failures.iter().filter_map(|failure| scope.cluster(failure.cluster_id));
    Ok(SignatureBreakdown {
        job_count: failures.len(),
        node_hours: failures
            .iter()
            .filter_map(|failure| failure.node_hours)
            .fold(0.0, |sum, more| sum + more),
        clusters: Shares::of(clusters.map(|cluster| cluster.name.as_str())),
        nodes: nodes.filter_map(node_share).collect(),
        node_count,
        users: Shares::of(failures.iter().filter_map(|failure| failure.user_name.as_deref())),
        names: Shares::of(failures.iter().filter_map(|failure| failure.job_name.as_deref())),
        variants: Shares::of(failures.iter().filter_map(|failure| failure.variant.as_deref())),
        sizes: sizes(failures.iter().filter_map(|failure| failure.node_count)),
    })
}

impl Shares {
    fn of<'a>(values: impl Iterator<Item = &'a str>) -> Self {
        let counts = values.counts();
        let count = counts.len();
        let most = counts.into_iter().k_smallest_by_key(ROWS, |&(value, jobs)| (Reverse(jobs), value));
        Self {
            items: most.map(|(value, job_count)| Share { value: value.into(), job_count }).collect(),
            count,
        }
    }
}

/// Groups job sizes as 1, 2 to 7, 8 to 31 and so on, each under the range that it really holds.
fn sizes(node_counts: impl Iterator<Item = i32>) -> Vec<SizeShare> {
    let groups = node_counts.filter(|&nodes| nodes > 0).into_group_map_by(|nodes| nodes.ilog2().div_ceil(2));
    let share = |sizes: Vec<i32>| {
        let (&min_nodes, &max_nodes) = sizes.iter().minmax().into_option()?;
        Some(SizeShare { min_nodes, max_nodes, job_count: sizes.len() })
    };
    groups.into_values().filter_map(share).sorted_by_key(|share| share.min_nodes).collect()
}
