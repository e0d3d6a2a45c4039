//! One node's history.

use chrono::{DateTime, NaiveDate, Utc};
use itertools::Itertools;
use rapsheet_ingest::diagnosis::{Domain, Origin};
use rapsheet_ingest::nodes::{Location, NodeName};
use serde::Serialize;
use utoipa::ToSchema;

use super::map::NodeBrief;
use super::offenders::FindingBrief;
use crate::assessments::{Assessment, Outcome, Standing, Window};
use crate::base::error::{Error, Result};
use crate::base::paging::Paging;
use crate::clusters::Cluster;
use crate::dashboard::Sources;
use crate::jobs::failed_runs::FailedRun;
use crate::jobs::{failed_runs, on_node};
use crate::nodes::events::{EventFilter, NodeEvent};
use crate::nodes::gpus::{self, Gpu};
use crate::nodes::lines::{self, LineFilter, NodeLine};
use crate::nodes::topology::SwitchView;
use crate::nodes::{Directory, Node, events, topology};

/// How far to look, in the order of names, for a node that stands on no known blade.
const NEIGHBOURS_EACH_WAY: usize = 2;
const MOST_NEIGHBOURS: usize = 16;

/// Its lists are newest first.
#[derive(Debug, Serialize, ToSchema)]
pub struct NodeHistory {
    pub name: NodeName,
    pub aliases: Vec<NodeName>,
    /// The name to give the scheduler.
    pub scheduler_name: NodeName,
    pub location: Location,
    /// The switches, blocks and rings that it is attached to directly.
    pub switches: Vec<SwitchView>,
    /// What `standing`, `took_part` and `jobs_by_day` cover.
    pub window: Window,
    /// Null for a node that is newer than the assessment.
    pub standing: Option<Standing>,
    pub finding: Option<FindingBrief>,
    /// Whether draining, repairing or clearing it helped.
    pub outcomes: Vec<Outcome>,
    /// The failures that arose here, of all time.
    pub failures: Vec<NodeFailure>,
    pub failure_count: i64,
    /// Failed jobs that it merely took part in.
    pub took_part: Vec<NodeFailure>,
    pub took_part_count: usize,
    /// The days on which any of its jobs ended, in the cluster's zone.
    pub jobs_by_day: Vec<NodeDay>,
    pub events: Vec<NodeEvent>,
    pub event_count: i64,
    /// What its own log says, a storm to an entry.
    pub node_lines: Vec<NodeLine>,
    /// The GPUs that it has, and then those that it had.
    #[serde(rename = "gpus")]
    pub known_gpus: Vec<Gpu>,
    /// The others on its blade, else those next to it by name.
    pub neighbours: Vec<NodeBrief>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct NodeFailure {
    pub job_id: String,
    pub run_id: i64,
    pub at: DateTime<Utc>,
    pub user: Option<String>,
    /// The job's name.
    pub name: Option<String>,
    pub node_count: Option<i32>,
    pub domain: Domain,
    pub signature_id: String,
    pub title: String,
    pub cause_file: Option<String>,
    pub cause_line: Option<i64>,
    pub cause_text: String,
    /// This node's GPU, by index or PCI address.
    pub gpu: Option<String>,
    /// No log names this node: it was derived from a rank and the allocation.
    pub inferred: bool,
    /// It is evidence in this node's finding.
    pub cited: bool,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct NodeDay {
    pub day: NaiveDate,
    pub jobs: u32,
    /// Of those, the failed jobs that it merely took part in.
    pub took_part: u32,
}

/// The history of the node that has this name or alias, with at most `limit` entries in each list.
pub async fn history(
    sources: &Sources,
    cluster: &Cluster,
    assessment: &Assessment,
    name: &str,
    limit: usize,
) -> Result<NodeHistory> {
    let directory = sources.names.directory(&sources.db, cluster).await?;
    let node = directory.get(cluster, name)?;
    let (window, finding) = (assessment.window.clone(), assessment.finding_of(&node.name));

    let (originated, failure_count) = on_node::failures_originating_on(&sources.db, node, limit).await?;
    let runs = on_node::runs_on(&sources.db, node, window.from, window.to).await?;
    let took_part = runs.iter().filter(|run| run.merely_took_part).map(|run| run.run_id).collect_vec();
    let describe = async |run_ids: &[i64]| {
        let is_cited = |id| finding.is_some_and(|finding| finding.runs.iter().any(|run| run.run_id == id));
        let run_ids = &run_ids[..limit.min(run_ids.len())];
        let mut origins = on_node::origins(&sources.db, node, run_ids).await?;
        let failed = failed_runs::by_ids(&sources.db, run_ids).await?.into_iter();
        Ok::<_, Error>(
            failed
                .map(|run| NodeFailure::new(is_cited(run.run_id), origins.remove(&run.run_id), run))
                .collect(),
        )
    };
    let days = runs.iter().into_group_map_by(|run| run.at.with_timezone(&cluster.time_zone).date_naive());
    let days = days.into_iter().map(|(day, runs)| NodeDay {
        day,
        jobs: runs.len() as u32,
        took_part: runs.iter().filter(|run| run.merely_took_part).count() as u32,
    });
    let jobs_by_day = days.sorted_by(|a, b| b.day.cmp(&a.day)).collect();

    let own_events = EventFilter { node: Some(node.name.to_string()), ..EventFilter::default() };
    let own_lines = LineFilter { node: own_events.node.clone(), class: None };
    let newest = Paging::first(limit as u32);
    Ok(NodeHistory {
        name: node.name.clone(),
        aliases: node.aliases.clone(),
        scheduler_name: node.scheduler_name.clone(),
        location: node.location.clone(),
        switches: topology::of_node(&sources.db, cluster, node).await?,
        window,
        standing: assessment.standing(&node.name).cloned(),
        finding: finding.map(FindingBrief::from),
        outcomes: assessment.outcomes_of_node(&node.name).take(limit).cloned().collect(),
        failures: describe(&originated).await?,
        failure_count,
        took_part: describe(&took_part).await?,
        took_part_count: took_part.len(),
        jobs_by_day,
        events: events::list(&sources.db, &sources.names, cluster, &own_events, &newest).await?.items,
        event_count: on_node::event_count(&sources.db, node).await?,
        node_lines: lines::list(&sources.db, cluster, &directory, &own_lines, &newest).await?.items,
        known_gpus: gpus::of_node(&sources.db, cluster, &directory, node).await?,
        neighbours: neighbours(&directory, node).map(|other| NodeBrief::new(other, assessment)).collect(),
    })
}

fn neighbours<'a>(directory: &'a Directory, node: &'a Node) -> impl Iterator<Item = &'a Node> {
    let is_near = move |other: &&Node| match &node.location.blade {
        Some(blade) => other.location.blade.as_ref() == Some(blade),
        None => {
            other.index.abs_diff(node.index) <= NEIGHBOURS_EACH_WAY
                && other.name.scheme() == node.name.scheme()
        }
    };
    directory.nodes().iter().filter(|other| other.index != node.index).filter(is_near).take(MOST_NEIGHBOURS)
}

impl NodeHistory {
    /// The GPUs that the listed failures name, each with how many do, the most frequent first.
    pub fn gpus(&self) -> Vec<(&str, usize)> {
        let counts = self.failures.iter().filter_map(|failure| failure.gpu.as_deref()).counts();
        counts.into_iter().sorted_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(b.0))).collect()
    }

    pub fn job_count(&self) -> u32 {
        self.jobs_by_day.iter().map(|day| day.jobs).sum()
    }
}

impl NodeFailure {
    fn new(cited: bool, origin: Option<Origin>, run: FailedRun) -> Self {
        Self {
            job_id: run.job_id,
            run_id: run.run_id,
            at: run.at,
            user: run.user,
            name: run.job_name,
            node_count: run.node_count,
            domain: run.domain,
            signature_id: run.signature_id,
            title: run.title,
            cause_file: run.cause_file,
            cause_line: run.cause_line,
            cause_text: run.cause_text,
            inferred: origin.as_ref().is_some_and(|origin| origin.inferred),
            gpu: origin.and_then(|origin| origin.gpu),
            cited,
        }
    }
}
