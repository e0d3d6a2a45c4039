//! The parts of an assessment, as they travel.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_findings::Component;
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CitedRun, Concern, Effect, Follows, Pattern, Place, Status, Verdict};
use crate::nodes::events::NodeEvent;

/// What an assessment covers.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = AssessedWindow)]
pub struct Window {
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub days: u32,
    /// It reflects every write before this time.
    pub computed_at: DateTime<Utc>,
    /// Something has been written since, which it may not reflect.
    pub outdated: bool,
    pub run_count: usize,
    /// The number of nodes that chance was reckoned over.
    pub fleet_size: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SignatureName {
    /// Null for a fault that is only a note.
    pub id: Option<String>,
    pub title: String,
}

/// What many runs say of a node, a group or a region.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    /// The first 1,000.
    pub nodes: Vec<NodeName>,
    pub node_count: usize,
    /// All of them, under the scheduler's names.
    pub hostlist: Hostlist,
    /// The blade, chassis, cabinet or switch that they make up.
    pub place: Option<Place>,
    pub verdict: Verdict,
    pub pattern: Pattern,
    /// Beside the window that ended a week earlier.
    pub status: Status,
    /// The decimal logarithm of the odds against chance.
    pub strength: f64,
    /// A sentence or two for a ticket.
    pub reason: String,
    pub next_step: String,
    /// The ids of the jobs in `runs`.
    pub jobs: Vec<String>,
    /// The newest 1,000 failed runs behind it.
    pub runs: Vec<CitedRun>,
    pub job_count: usize,
    /// The newest 1,000 reported faults behind it.
    pub faults: Vec<NodeEvent>,
    pub fault_count: usize,
    /// The most frequent first.
    pub signatures: Vec<SignatureName>,
    /// Of the runs whose times and sizes are known.
    pub node_hours_lost: f64,
    pub first_seen: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
    /// When it was drained, if it is still out of service.
    pub out_since: Option<DateTime<Utc>>,
    /// If one of several nodes is at fault, two hostlists: a rerun on each halves the suspicion.
    pub rerun_on: Vec<Hostlist>,
}

impl Finding {
    /// The hardware that its errors name.
    pub fn components(&self) -> Vec<Component> {
        self.signatures.iter().filter_map(|it| Component::named_in(&it.title)).sorted().dedup().collect()
    }
}

/// A node with a hardware error that is no offender or suspect.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NodeToCheck {
    pub node: NodeName,
    pub reason: String,
    pub hardware_errors: usize,
    /// The time and signature of the latest, and the run or fault that showed it.
    pub at: DateTime<Utc>,
    pub signature: SignatureName,
    pub run: Option<CitedRun>,
    pub fault: Option<NodeEvent>,
    pub clean_jobs_since: usize,
    pub out_since: Option<DateTime<Utc>>,
}

/// A time when the whole cluster, or a service of it, was at fault. It counts against no node.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Incident {
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub summary: String,
    pub signatures: Vec<SignatureName>,
    /// The first 100.
    pub runs: Vec<CitedRun>,
    pub job_count: usize,
    pub user_count: usize,
    pub node_hours_lost: f64,
}

/// Where one node stands.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Standing {
    pub node: NodeName,
    pub concern: Concern,
    /// The reason of its finding, or why it is not accused.
    pub reason: String,
    /// When its counts start: with the window, or after its last repair or clearing.
    pub counted_from: DateTime<Utc>,
    /// Those that passed or failed.
    pub jobs: usize,
    /// Failed jobs that it took part in.
    pub failed_jobs: usize,
    /// Failures that arose on it.
    pub failures_here: usize,
    /// Independent hardware errors and reported faults.
    pub hardware_errors: usize,
    /// How many failures arise on other nodes for as much work.
    pub peers_average: f64,
    pub out_since: Option<DateTime<Utc>>,
    /// When it was last repaired or cleared.
    pub afresh_since: Option<DateTime<Utc>>,
    /// The jobs that have passed on it since then.
    pub clean_jobs_since: Option<usize>,
    /// It has failed again since then.
    pub relapsed: bool,
}

/// What a signature follows.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Conclusion {
    pub signature_id: String,
    pub title: String,
    pub follows: Follows,
    pub evidence: String,
    /// The first 1,000 nodes of the findings that cite it.
    pub nodes: Vec<NodeName>,
    pub node_count: usize,
    pub job_count: usize,
}

/// Whether an action helped.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = ActionOutcome)]
pub struct Outcome {
    pub event: NodeEvent,
    /// The one that the event names, or else the one that it seems to answer.
    pub signature: Option<SignatureName>,
    pub effect: Effect,
    pub summary: String,
    /// The first 100 runs that failed in spite of it.
    pub runs: Vec<CitedRun>,
    pub job_count: usize,
    /// The time of the last run that failed, or fault that was reported, in spite of it.
    pub last_failed: Option<DateTime<Utc>>,
    pub clean_jobs: usize,
}
