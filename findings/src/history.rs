//! What the method is given. Nodes, users, codes and signatures are dense indices.

use chrono_tz::Tz;
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind;
use rapsheet_ingest::nodes::{Location, NodeName};

use crate::NodeSet;

/// Seconds since 1970.
pub type Time = i64;
pub const MINUTE: Time = 60;
pub const HOUR: Time = 60 * MINUTE;
pub const DAY: Time = 24 * HOUR;

pub fn hours(seconds: Time) -> f64 {
    seconds as f64 / HOUR as f64
}

#[derive(Debug, Default)]
pub struct History {
    pub nodes: Vec<Node>,
    /// How many of the nodes only logs have named. They may not exist.
    pub unconfirmed_nodes: usize,
    /// The size that an admin gave the cluster.
    pub configured_size: Option<u32>,
    /// In any order.
    pub runs: Vec<Run>,
    /// In any order.
    pub events: Vec<Event>,
    pub users: Vec<String>,
    /// Job names, which stand for the programs.
    pub codes: Vec<String>,
    /// The signatures' titles.
    pub signatures: Vec<String>,
    /// The zone of the dates in sentences.
    pub zone: Tz,
}

#[derive(Debug, Clone)]
pub struct Node {
    pub name: NodeName,
    pub location: Location,
    /// Nodes of one family are likely the same hardware.
    pub family: usize,
}

/// A run that has ended.
#[derive(Debug, Clone, Default)]
pub struct Run {
    pub id: i64,
    pub user: Option<usize>,
    pub code: Option<usize>,
    /// Shared by the tasks of one job array.
    pub array: Option<usize>,
    /// Empty if the allocation is unknown.
    pub nodes: NodeSet,
    /// The allocation's first node, which prints most errors whoever is at fault.
    pub head: Option<usize>,
    pub node_count: Option<u32>,
    pub task_count: Option<u32>,
    pub started: Option<Time>,
    pub ended: Time,
    /// Nothing dates it, so `ended` is only when it arrived.
    pub undated: bool,
    pub outcome: RunOutcome,
    /// Given if, and only if, it failed.
    pub failure: Option<Box<Failure>>,
    /// Its state says that a node failed under it.
    pub lost_a_node: bool,
    /// Its facts come from its owner, and not from the scheduler.
    pub self_reported: bool,
}

/// As the database's `run_outcome` decides it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum RunOutcome {
    Passed,
    Failed,
    /// It was requeued, or nothing says how it ended.
    #[default]
    Neither,
}

#[derive(Debug, Clone, Default)]
pub struct Failure {
    pub signature: usize,
    pub domain: Domain,
    /// Empty if nothing says where it arose.
    pub origin: NodeSet,
    /// It is evidence against no node: it arose on every node of the job, or staff said so.
    pub blameless: bool,
    /// When the log of a timed-out run was last written.
    pub silent_since: Option<Time>,
    /// What the run cost, as its job's page shows it; 0 if that is unknown.
    pub node_hours: f64,
}

#[derive(Debug, Clone)]
pub struct Event {
    pub id: i64,
    pub node: usize,
    pub kind: EventKind,
    pub at: Time,
    /// What an action was for, or what a fault reports. A fault without one is no evidence.
    pub signature: Option<usize>,
}

/// The stretch of a history to judge.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    pub to: Time,
    pub days: u32,
    /// Later than `to` when staff have acted since the last job.
    pub events_to: Time,
}

impl Window {
    pub fn length(self) -> Time {
        Time::from(self.days) * DAY
    }

    /// The last second before the window.
    pub fn start(self) -> Time {
        self.to - self.length()
    }

    pub fn holds(self, at: Time) -> bool {
        self.start() < at && at <= self.to
    }

    /// The window as it stood that long before.
    pub fn earlier_by(self, seconds: Time) -> Self {
        Self { to: self.to - seconds, days: self.days, events_to: self.to - seconds }
    }
}

impl Run {
    pub fn passed(&self) -> bool {
        self.outcome == RunOutcome::Passed
    }

    pub fn has_outcome(&self) -> bool {
        self.outcome != RunOutcome::Neither
    }

    /// How many nodes it had.
    pub fn size(&self) -> Option<usize> {
        if self.nodes.is_empty() { self.node_count.map(|n| n as usize) } else { Some(self.nodes.len()) }
    }

    pub fn duration(&self) -> Option<Time> {
        self.started.map(|started| (self.ended - started).max(0))
    }

    /// Its start, or its end if that is all we know.
    pub fn began(&self) -> Time {
        self.started.unwrap_or(self.ended).min(self.ended)
    }

    /// For exposure, where a run of unknown length must count for something.
    pub fn assumed_duration(&self) -> Time {
        self.duration().unwrap_or(HOUR).max(1)
    }

    /// The node-hours that it lost by failing.
    pub fn node_hours(&self) -> f64 {
        self.failure.as_ref().map_or(0.0, |failure| failure.node_hours)
    }

    /// Whether its log fell silent for over an hour and over a quarter of the run.
    pub fn may_have_hung(&self) -> bool {
        let silence = self.failure.as_ref().and_then(|failure| Some(self.ended - failure.silent_since?));
        silence.is_some_and(|silence| silence > HOUR.max(self.duration().unwrap_or(0) / 4))
    }
}
