use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{ClusterName, JobId, JobState, Step};
use crate::nodes::{Hostlist, NodeName};

/// What is known of one run of a job. Records of one run fill in and correct each other.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct JobRecord {
    /// The cluster that ran it.
    pub cluster: ClusterName,
    /// Its id. With a step's id, the record only fills gaps in its job's.
    pub job_id: JobId,
    /// Another id of the same job, such as the array task `19_2` beside the raw id `32`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_alias: Option<JobId>,
    /// Its owner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The job's name, which stands for its code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its partition or queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<String>,
    /// Its nodes, in the scheduler's order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Hostlist>,
    /// How many nodes it had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_count: Option<u32>,
    /// How many tasks it had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_count: Option<u32>,
    /// The account or project that it is charged to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// How many CPUs it had, on all its nodes together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpus: Option<u32>,
    /// How many GPUs it had, on all its nodes together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<u32>,
    /// When it started, which identifies the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<DateTime<Utc>>,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<DateTime<Utc>>,
    /// How the scheduler says that it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<JobState>,
    /// Its exit code; 128 + N for signal N.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Its steps, which place ranks on hosts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// The node that the scheduler blames for a `NODE_FAIL`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_node: Option<NodeName>,
    /// Who cancelled it: a user's name, or the uid where only that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cancelled_by: Option<String>,
    /// It ended while it still waited for nodes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub never_started: bool,
    /// Why the run has no log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_log_reason: Option<String>,
    /// When the log was last written. Long before a time limit, it suggests a hang.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_modified_at: Option<DateTime<Utc>>,
    /// A short log, inline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
}

impl JobRecord {
    /// A record that says only that the job exists.
    pub fn new(cluster: ClusterName, job_id: JobId) -> Self {
        Self {
            cluster,
            job_id,
            job_alias: None,
            user: None,
            name: None,
            partition: None,
            nodes: None,
            node_count: None,
            task_count: None,
            account: None,
            cpus: None,
            gpus: None,
            started_at: None,
            ended_at: None,
            state: None,
            exit_code: None,
            steps: Vec::new(),
            failed_node: None,
            cancelled_by: None,
            never_started: false,
            no_log_reason: None,
            log_modified_at: None,
            log: None,
        }
    }
}
