//! What many runs say of a cluster's nodes, as the API, the pages, the report and alerts show it.

mod assessment;
mod cache;
pub mod events;
mod models;
mod naming;
mod query;

use std::sync::Arc;
use std::time::Duration;

pub use assessment::Assessment;
pub use cache::Cache;
pub use models::*;
pub use query::{DEFAULT_DAYS, Query};

use crate::app::App;
pub use crate::correlate::{Concern, Effect, Follows, Pattern, Place, Status, Verdict};
use crate::error::Result;
use crate::store::clusters::Cluster;
pub use crate::store::findings::CitedRun;

/// How old reused findings may be.
const REUSE_AGE: Duration = Duration::from_secs(90);
/// A window with fewer runs and nodes is assessed within milliseconds.
const SMALL: usize = 2000;

/// The cluster's assessment. Without `max_age` it reflects every write before this call.
pub async fn assess(app: &App, cluster: &Cluster, query: &Query) -> Result<Arc<Assessment>> {
    let max_age = Duration::from_secs(query.max_age.unwrap_or(0));
    app.findings.get(app, cluster, query.span(cluster.time_zone)?, |_| max_age).await
}

/// As `assess`, but unless the query says otherwise, a large cluster's may be a minute or so old.
pub async fn assess_or_reuse(app: &App, cluster: &Cluster, query: &Query) -> Result<Arc<Assessment>> {
    let max_age = |cached: &Assessment| match query.max_age {
        Some(seconds) => Duration::from_secs(seconds),
        None if cached.window.run_count + cached.standings.len() < SMALL => Duration::ZERO,
        None => REUSE_AGE,
    };
    app.findings.get(app, cluster, query.span(cluster.time_zone)?, max_age).await
}
