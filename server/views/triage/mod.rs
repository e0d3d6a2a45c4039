//! From a failed job to an answer: signatures, jobs, logs and pasted text.

mod breakdown;
pub mod compare;
pub mod diagnose;
pub mod draft;
pub mod edit;
pub mod job;
pub mod jobs;
pub mod log;
pub mod log_search;
mod near;
pub mod params;
pub mod plan;
mod reply;
mod scope;
pub mod signature;
pub mod signatures;
mod trend;
mod wording;

use std::sync::Arc;

use super::findings::{self, Assessment};
use crate::app::App;
use crate::error::Result;
use crate::store::clusters::Cluster;
pub use signatures::Cache;

/// Who waits for a view. A page must come at once, so at a large site it may show less, and says so.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    Page,
    Program,
}

impl Reader {
    /// The assessment of the usual window, as fresh as this reader needs it.
    pub(super) async fn assess(self, app: &App, cluster: &Cluster) -> Result<Arc<Assessment>> {
        match self {
            Self::Page => findings::assess_or_reuse(app, cluster, &Default::default()).await,
            Self::Program => findings::assess(app, cluster, &Default::default()).await,
        }
    }
}
