use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::JobId;
use crate::nodes::{Hostlist, NodeName};

/// Why a running job is thought to have stalled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = StallSign))]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "stall_sign", rename_all = "lowercase"))]
#[serde(rename_all = "lowercase")]
pub enum Sign {
    /// It wrote steadily, and stopped.
    Stopped,
    /// It printed a fatal error, and did not exit.
    Error,
    /// One of its nodes logged a fault, and it has been silent since.
    Fault,
}

/// A running job that has written nothing for a while.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct QuietJob {
    /// Its id.
    pub job_id: JobId,
    /// Its owner.
    pub user: Option<String>,
    /// Its name.
    pub name: Option<String>,
    /// Its nodes.
    pub nodes: Hostlist,
    /// Another running job holds one of them too.
    #[serde(default)]
    pub shares_nodes: bool,
    /// When this run started.
    pub started_at: DateTime<Utc>,
    /// When its log last changed.
    pub last_output_at: DateTime<Utc>,
    /// What its log shows; none if it may be quiet by nature.
    pub sign: Option<Sign>,
    /// The fatal error.
    pub error: Option<String>,
    /// The node where that arose.
    pub origin: Option<NodeName>,
}
