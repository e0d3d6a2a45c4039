//! What the scheduler has on a node to give to jobs.

use serde::{Deserialize, Serialize};

use crate::nodes::Hostlist;

/// The size of each of some nodes.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeSize {
    /// The nodes that are this large.
    pub nodes: Hostlist,
    /// Counted as a job's `cpus` are.
    pub cpus: u32,
    /// Of any type.
    pub gpus: Option<u32>,
}
