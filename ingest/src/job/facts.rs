use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::JobState;
use crate::node_log::NodeFault;
use crate::nodes::{Hostlist, NodeName};

/// What the scheduler knows of a run, as far as it bears on the diagnosis. All of it may be missing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Facts {
    /// How the scheduler says that it ended.
    pub state: Option<JobState>,
    /// Its exit code; 128 + N for signal N.
    pub exit_code: Option<i32>,
    /// Its nodes, in the scheduler's order.
    pub allocation: Option<Hostlist>,
    /// How many nodes it had.
    pub node_count: Option<u32>,
    /// How many tasks it had.
    pub task_count: Option<u32>,
    /// Its steps, which place ranks on hosts.
    pub steps: Vec<Step>,
    /// The node that the scheduler blames for a `NODE_FAIL`.
    pub failed_node: Option<NodeName>,
    /// Whether it ended while it still waited for nodes.
    pub never_started: bool,
    /// When it ended.
    pub ended_at: Option<DateTime<Utc>>,
    /// When it stalled, if it never went on.
    pub stalled_at: Option<DateTime<Utc>>,
    /// What its nodes logged while it ran, and that could have ended it.
    pub node_faults: Vec<NodeFault>,
}

/// One step of a run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Step {
    /// What follows the dot in the step's id, such as `0` or `batch`.
    pub id: String,
    /// Its nodes, in the scheduler's order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Hostlist>,
    /// How many tasks it had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_count: Option<u32>,
    /// How it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<JobState>,
    /// Its exit code; 128 + N for signal N.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
}
