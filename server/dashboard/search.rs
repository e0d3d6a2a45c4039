//! One box for a job's id, a node, a hostlist, a user or the text of an error.

use std::sync::LazyLock;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{ClusterName, JobId};
use rapsheet_ingest::nodes::Hostlist;
use regex::Regex;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::map::NodeBrief;
use crate::assessments::Freshness;
use crate::base::error::{Error, Result};
use crate::base::paging::Paging;
use crate::clusters;
use crate::clusters::Cluster;
use crate::dashboard::{Sources, blame};
use crate::jobs::list::JobSummary;
use crate::jobs::{list, lookup};

const MOST_JOBS: i64 = 100;
const MOST_NODES: usize = 200;
const MOST_ERRORS: u32 = 20;
const LONGEST_QUERY: usize = 16_000;
/// Of a long error, its start is enough to find it by.
const ERROR_CHARACTERS: usize = 200;

/// What stands around an id or a name in a ticket: `job 123`, `JobId=123`, `slurm-123.out`, `node n1`.
static WRAPPED: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)^(?:(?:job|step)[ _]?(?:id)?[ =:#]*|(?:node|host|user)(?:s|list)?[ =:]+|slurm-|#)?(.+?)(?:\.out|\.err|[.,:;])?$";
    Regex::new(pattern).expect("a valid pattern")
});

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// A job's id in any form, any name of a node, a hostlist, a user, or words of an error.
    #[serde(default)]
    pub q: String,
}

/// What the text names on any cluster.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct SearchResults {
    /// The job, or the first 100 tasks of the array.
    pub jobs: Vec<JobMatch>,
    pub nodes: Vec<NodeMatches>,
    pub users: Vec<UserMatch>,
    /// If it names nothing: the newest 20 jobs with these words in their error.
    pub errors: Vec<JobSummary>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct JobMatch {
    pub cluster: ClusterName,
    pub job_id: String,
    pub run_id: i64,
    pub user: Option<String>,
    pub name: Option<String>,
    pub state: Option<String>,
    pub at: DateTime<Utc>,
}

/// The nodes that one cluster has of a hostlist.
#[derive(Debug, Serialize, ToSchema)]
pub struct NodeMatches {
    pub cluster: ClusterName,
    /// All of them.
    pub hostlist: Hostlist,
    /// The 200 with the most against them.
    pub nodes: Vec<NodeBrief>,
    /// How many of the names it does not know.
    pub unknown_count: usize,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct UserMatch {
    pub cluster: ClusterName,
    pub user: String,
}

impl Search {
    /// The words to look for in errors.
    pub fn words(&self) -> String {
        self.q.trim().chars().take(ERROR_CHARACTERS).collect()
    }
}

pub async fn search(sources: &Sources, search: &Search, freshness: Freshness) -> Result<SearchResults> {
    let typed = search.q.trim();
    if typed.len() > LONGEST_QUERY {
        return Err(Error::BadInput(format!("`q` is over the limit of {LONGEST_QUERY} bytes")));
    }
    let Some(wrapped) = WRAPPED.captures(typed.lines().next().unwrap_or_default()) else {
        return Ok(SearchResults::default());
    };
    let clusters = clusters::all(&sources.db).await?;
    for text in [typed, &wrapped[1]].into_iter().dedup() {
        let found = exact_matches(sources, &clusters, text, freshness).await?;
        if !(found.jobs.is_empty() && found.nodes.is_empty() && found.users.is_empty()) {
            return Ok(found);
        }
    }
    let filter = list::Filter { q: Some(search.words()), ..list::Filter::default() };
    let newest = Paging { limit: Some(MOST_ERRORS), cursor: None };
    let errors = blame::jobs(sources, &filter, &newest, freshness.into()).await?.items;
    Ok(SearchResults { errors, ..Default::default() })
}

async fn exact_matches(
    sources: &Sources,
    clusters: &[Cluster],
    text: &str,
    freshness: Freshness,
) -> Result<SearchResults> {
    let name_of = |id| clusters.iter().find(|cluster| cluster.id == id).map(|cluster| cluster.name.clone());
    let mut results = SearchResults::default();
    if let Ok(id) = text.parse::<JobId>() {
        results.jobs.extend(lookup::jobs(&sources.db, &id, MOST_JOBS).await?.into_iter().filter_map(|job| {
            let lookup::FoundJob { cluster_id, run_id, job_id, user_name: user, name, state, at } = job;
            let state = state.map(|state| state.as_str().into());
            Some(JobMatch { cluster: name_of(cluster_id)?, job_id, run_id, user, name, state, at })
        }));
    }
    if let Ok(hostlist) = text.parse::<Hostlist>() {
        sources.limits.check_hosts(&hostlist).map_err(Error::BadInput)?;
        for cluster in clusters {
            results.nodes.extend(nodes(sources, cluster, &hostlist, freshness).await?);
        }
    }
    let used = lookup::clusters_of_user(&sources.db, text).await?.into_iter().filter_map(name_of);
    results.users.extend(used.map(|cluster| UserMatch { cluster, user: text.into() }));
    Ok(results)
}

async fn nodes(
    sources: &Sources,
    cluster: &Cluster,
    hostlist: &Hostlist,
    freshness: Freshness,
) -> Result<Option<NodeMatches>> {
    let directory = sources.names.directory(&sources.db, cluster).await?;
    let known = hostlist.hosts().filter_map(|host| directory.find(host.as_str())).collect_vec();
    let unknown_count = hostlist.len() - known.len();
    // Words with blanks between them are a hostlist too, and an error may well hold a node's name.
    let is_prose = unknown_count > 0 && hostlist.as_str().contains(char::is_whitespace);
    if known.is_empty() || is_prose {
        return Ok(None);
    }
    let known = known.into_iter().unique_by(|node| node.index).collect_vec();
    let folded = Hostlist::fold_sorted(known.iter().map(|node| &node.scheduler_name));
    let typed_is_shorter = hostlist.len() == known.len() && hostlist.as_str().len() < folded.as_str().len();
    let assessment = sources.assessments.usual(cluster, freshness).await?;
    let briefs = known.iter().map(|node| NodeBrief::new(node, &assessment));
    Ok(Some(NodeMatches {
        cluster: cluster.name.clone(),
        hostlist: if typed_is_shorter { hostlist.clone() } else { folded },
        nodes: briefs.sorted_by(|a, b| b.concern.cmp(&a.concern)).take(MOST_NODES).collect(),
        unknown_count,
    }))
}
