//! One box for jobs' ids, nodes, a user, or the words of an error, a signature or a note.

use std::sync::LazyLock;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::ClusterName;
use rapsheet_ingest::nodes::Hostlist;
use regex::Regex;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::map::NodeBrief;
use crate::assessments::{Freshness, Window};
use crate::base::error::{Error, Result};
use crate::base::paging::Paging;
use crate::clusters;
use crate::clusters::Cluster;
use crate::dashboard::{Sources, blame, signatures};
use crate::jobs::list::JobSummary;
use crate::jobs::lookup::JobIds;
use crate::jobs::{list, lookup};
use crate::nodes::events::{EventFilter, NodeEvent};
use crate::nodes::{events, topology};

pub const MOST_JOBS: i64 = 100;
const MOST_NODES: usize = 200;
const MOST_ERRORS: u32 = 20;
const LONGEST_QUERY: usize = 16_000;
/// Of a long error, its start is enough to find it by.
const ERROR_CHARACTERS: usize = 200;

/// What stands around an id or a name in a ticket: `job 123`, `JobId=123`, `slurm-123.out`, `node n1`.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)\b(?:(?:job|step)s?[ _]?(?:ids?)?[ =:#]*|(?:node|host|user|blade|chassis|cabinet|switch)(?:s|list)?[ =:]+|slurm-|and\s)|#";
    Regex::new(pattern).expect("a valid pattern")
});
static ENDING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:\.out|\.err)?[.,:;]?$").expect("a valid pattern"));

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// Jobs' ids in any form; any names of nodes, a hostlist, a blade, chassis, cabinet or switch; a user; or
    /// words of an error, a signature's title or an event's note.
    #[serde(default)]
    pub q: String,
}

/// What the text names on any cluster.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct SearchResults {
    /// The first 100 of the jobs, and of the arrays' tasks.
    pub jobs: Vec<JobMatch>,
    /// The ids in a list of jobs that are not on record.
    pub unknown_jobs: Vec<String>,
    /// The value of `job` that lists them all.
    #[serde(skip)]
    pub job_ids: String,
    pub nodes: Vec<NodeMatches>,
    pub users: Vec<UserMatch>,
    /// If it names nothing: the newest 20 jobs with these words in their error.
    pub errors: Vec<JobSummary>,
    /// Likewise, 20 signatures by their titles.
    pub signatures: Vec<signatures::Summary>,
    /// Likewise, each cluster's newest 20 events by their notes.
    pub events: Vec<EventMatches>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct EventMatches {
    pub cluster: ClusterName,
    pub events: Vec<NodeEvent>,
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
    #[serde(skip)]
    pub more_nodes: Vec<NodeBrief>,
    /// How many of the names it does not know.
    pub unknown_count: usize,
    /// What their figures cover.
    pub window: Window,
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
    if typed.is_empty() {
        return Ok(SearchResults::default());
    }
    let clusters = clusters::all(&sources.db).await?;
    for text in [typed, &bare_words(typed)].into_iter().dedup() {
        let found = exact_matches(sources, &clusters, text, freshness).await?;
        if !(found.jobs.is_empty() && found.nodes.is_empty() && found.users.is_empty()) {
            return Ok(found);
        }
    }
    let q = Some(search.words());
    let (jobs, newest) = (list::Filter { q: q.clone(), ..Default::default() }, Paging::first(MOST_ERRORS));
    let titles = signatures::Filter { q: q.clone(), ..Default::default() };
    let mut found = SearchResults {
        errors: blame::jobs(sources, &jobs, &newest, freshness.into()).await?.items,
        signatures: signatures::list(sources, &titles).await?.signatures,
        ..Default::default()
    };
    found.signatures.truncate(MOST_ERRORS as usize);
    let notes = EventFilter { q, ..Default::default() };
    for cluster in clusters {
        let events = events::list(&sources.db, &sources.names, &cluster, &notes, &newest).await?.items;
        found.events.extend((!events.is_empty()).then_some(EventMatches { cluster: cluster.name, events }));
    }
    Ok(found)
}

/// The ids and names of a list, without what a ticket puts around them.
fn bare_words(text: &str) -> String {
    let text = LABEL.replace_all(text, "");
    text.split_whitespace().map(|word| ENDING.replace(word, "")).filter(|word| !word.is_empty()).join(" ")
}

async fn exact_matches(
    sources: &Sources,
    clusters: &[Cluster],
    text: &str,
    freshness: Freshness,
) -> Result<SearchResults> {
    let name_of = |id| clusters.iter().find(|cluster| cluster.id == id).map(|cluster| cluster.name.clone());
    let mut results = SearchResults::default();
    if let Ok(ids) = text.parse::<JobIds>()
        && !is_prose(ids.as_slice().iter().map(String::as_str), ids.as_slice().len())
    {
        results.jobs.extend(lookup::jobs(&sources.db, &ids, MOST_JOBS).await?.into_iter().filter_map(
            |job| {
                let lookup::FoundJob { cluster_id, run_id, job_id, user_name: user, name, state, at } = job;
                let state = state.map(|state| state.as_str().into());
                Some(JobMatch { cluster: name_of(cluster_id)?, job_id, run_id, user, name, state, at })
            },
        ));
        if !results.jobs.is_empty() {
            results.unknown_jobs = lookup::unknown(&sources.db, &ids).await?;
        }
        results.job_ids = ids.as_slice().join(",");
    }
    for cluster in clusters {
        results.nodes.extend(nodes(sources, cluster, text, freshness).await?);
    }
    let used = lookup::clusters_of_user(&sources.db, text).await?.into_iter().filter_map(name_of);
    results.users.extend(used.map(|cluster| UserMatch { cluster, user: text.into() }));
    Ok(results)
}

/// An error may well hold a node's name or a number, but a list holds no plain words.
fn is_prose(mut unknown: impl Iterator<Item = impl AsRef<str>>, word_count: usize) -> bool {
    word_count > 1 && unknown.any(|word| !word.as_ref().contains(|c: char| c.is_ascii_digit()))
}

async fn nodes(
    sources: &Sources,
    cluster: &Cluster,
    text: &str,
    freshness: Freshness,
) -> Result<Option<NodeMatches>> {
    let directory = sources.names.directory(&sources.db, cluster).await?;
    let (mut known, mut unknown, mut typed) = (directory.search(text), Vec::new(), None);
    if known.is_empty() {
        typed = topology::hosts_of(&sources.db, cluster, text).await?.or_else(|| text.parse().ok());
        let Some(hostlist) = &typed else { return Ok(None) };
        sources.limits.check_hosts(hostlist).map_err(Error::BadInput)?;
        for host in hostlist.hosts() {
            let nodes = directory.search(host.as_str());
            unknown.extend(nodes.is_empty().then(|| host.to_string()));
            known.extend(nodes);
        }
        if known.is_empty() || is_prose(unknown.iter(), hostlist.len()) {
            return Ok(None);
        }
    }
    let known = known.into_iter().unique_by(|node| node.index).collect_vec();
    let folded = Hostlist::fold_sorted(known.iter().map(|node| &node.name));
    let is_shorter = |typed: &Hostlist| {
        typed.as_str().len() < folded.as_str().len()
            && typed.hosts().eq(known.iter().map(|node| node.name.clone()))
    };
    let assessment = sources.assessments.usual(cluster, freshness).await?;
    let briefs = known.iter().map(|node| NodeBrief::new(node, &assessment));
    let mut nodes = briefs.sorted_by(|a, b| b.concern.cmp(&a.concern)).collect_vec();
    Ok(Some(NodeMatches {
        cluster: cluster.name.clone(),
        hostlist: typed.filter(is_shorter).unwrap_or_else(|| folded.clone()),
        more_nodes: nodes.split_off(nodes.len().min(MOST_NODES)),
        nodes,
        unknown_count: unknown.len(),
        window: assessment.window.clone(),
    }))
}
