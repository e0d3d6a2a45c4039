//! What the model is given. Nodes, users, codes, partitions and signatures are dense indices.

use chrono_tz::Tz;
use rapsheet_ingest::blame::CausedBy;
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind;
use rapsheet_ingest::nodes::{Location, NodeName};
use serde::{Deserialize, Serialize};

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
    pub switches: Vec<Switch>,
    pub changes: Vec<Change>,
    pub works: Vec<Work>,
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

#[derive(Debug, Clone)]
pub struct Switch {
    pub name: String,
    /// Those that are attached to it directly.
    pub nodes: NodeSet,
}

/// Something that staff did to the cluster.
#[derive(Debug, Clone)]
pub struct Change {
    pub at: Time,
    pub note: String,
    /// None for the whole cluster.
    pub nodes: Option<NodeSet>,
}

/// Who ran what, in which partition and at which size.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Work {
    pub user: Option<usize>,
    pub code: Option<usize>,
    pub partition: Option<usize>,
    /// In nodes.
    pub size: Option<usize>,
    pub task_count: Option<usize>,
    /// Its facts come from its owner, and not from the scheduler.
    pub self_reported: bool,
}

/// A failed run, or the sum of some others of one work on one allocation.
#[derive(Debug, Clone)]
pub struct Run {
    pub work: usize,
    /// Empty if the allocation is unknown.
    pub nodes: NodeSet,
    pub times: Times,
    pub outcome: RunOutcome,
    /// Given if, and only if, it failed.
    pub failure: Option<Box<Failure>>,
}

/// When one run ran, or several that followed each other closely.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Times {
    pub count: u32,
    /// The first start and the last. A run whose start is unknown has its end here.
    pub began: Time,
    pub last_began: Time,
    pub ended: Time,
    /// Summed over the runs; none if their starts are unknown.
    pub seconds: Option<u32>,
}

/// As the database's `run_outcome` decides it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum RunOutcome {
    Passed,
    Failed,
    /// It was requeued, or nothing says how it ended.
    Neither,
}

#[derive(Debug, Clone, Default)]
pub struct Failure {
    pub run_id: i64,
    pub signature: usize,
    pub domain: Domain,
    pub caused_by: CausedBy,
    /// Given where no log says more.
    pub exit_code: Option<i32>,
    /// Empty if nothing says where it arose.
    pub origin: NodeSet,
    /// The allocation's first node, which prints most errors whoever is at fault.
    pub head: Option<usize>,
    /// It is evidence against no single node: it arose on every node of the job, or staff said so.
    pub blameless: bool,
    /// When the log of a timed-out run was last written.
    pub silent_since: Option<Time>,
    pub node_hours: f64,
    /// Nothing dates it, so its end is only when it arrived.
    pub undated: bool,
    /// Its state says that a node failed under it.
    pub lost_a_node: bool,
    /// Its cause is a line of a node's log that any user could have written.
    pub unproven: bool,
}

#[derive(Debug, Clone)]
pub struct Event {
    pub id: i64,
    pub node: usize,
    pub kind: EventKind,
    pub at: Time,
    /// What an action was for, or what a fault reports. A fault without one is no evidence.
    pub signature: Option<usize>,
    /// The hardware that an action's note names.
    pub component: Option<crate::Component>,
    /// It is a line of a node's log that any user could have written.
    pub unproven: bool,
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
}

impl Times {
    pub fn of_one(started: Option<Time>, ended: Time) -> Self {
        let began = started.unwrap_or(ended).min(ended);
        let seconds = started.map(|_| u32::try_from(ended - began).unwrap_or(u32::MAX));
        Self { count: 1, began, last_began: began, ended, seconds }
    }

    /// The sum with a run that began no earlier, unless a pause lies between them.
    pub fn joined(self, next: Self) -> Option<Self> {
        let seconds = self.seconds?.checked_add(next.seconds?)?;
        (next.began <= self.ended + 10 * MINUTE).then_some(Self {
            count: self.count + next.count,
            began: self.began,
            last_began: next.last_began,
            ended: self.ended.max(next.ended),
            seconds: Some(seconds),
        })
    }

    /// Of one run, on average. A run of unknown length must count for something.
    pub fn duration(self) -> Time {
        self.seconds.map_or(HOUR, |seconds| Time::from(seconds / self.count))
    }

    /// Summed over the runs.
    pub fn hours(self) -> f64 {
        self.seconds.map_or(f64::from(self.count), |seconds| hours(seconds.into()))
    }

    /// How many of the runs began in this stretch, if they began at even intervals.
    pub fn begun_in(self, from: Time, before: Time) -> usize {
        let begun_before = |time: Time| match time {
            _ if time <= self.began => 0,
            _ if time > self.last_began => Time::from(self.count),
            _ => 1 + (time - 1 - self.began) * Time::from(self.count - 1) / (self.last_began - self.began),
        };
        (begun_before(before) - begun_before(from)).max(0) as usize
    }
}

impl Run {
    pub fn passed(&self) -> bool {
        self.outcome == RunOutcome::Passed
    }

    pub fn has_outcome(&self) -> bool {
        self.outcome != RunOutcome::Neither
    }

    pub fn count(&self) -> usize {
        self.times.count as usize
    }

    /// Whether its log fell silent for over an hour and over a quarter of the run.
    pub fn may_have_hung(&self) -> bool {
        let silence =
            self.failure.as_ref().and_then(|failure| Some(self.times.ended - failure.silent_since?));
        silence.is_some_and(|silence| silence > HOUR.max(self.times.duration() / 4))
    }
}
