//! One alert for each run that stalls.

use rapsheet_ingest::nodes::Hostlist;

use super::AlertCandidate;
use crate::base::error::Result;
use crate::base::text::format::count;
use crate::clusters::Cluster;
use crate::delivery::Deliverer;
use crate::delivery::message::AlertKind;
use crate::jobs::stalls::{self, Stall};
use crate::report::Links;
use crate::report::outside::Outside;

pub(super) async fn candidates(deliverer: &Deliverer, cluster: &Cluster) -> Result<Vec<AlertCandidate>> {
    let sources = &deliverer.sources;
    let stalls = stalls::costliest(&sources.db, cluster.id, None).await?;
    if stalls.is_empty() || cluster.demo {
        return Ok(Vec::new());
    }
    let (links, outside) = (Links::new(sources.address.url(), cluster), Outside::new(sources, cluster));
    let candidate = |stall: &Stall| {
        let likely = stall.likely_node.as_ref();
        AlertCandidate {
            kind: AlertKind::Stall,
            subject: format!("stall of {}", stall.job_id),
            // A run has one start, however often it stalls.
            span: stall.started_at..=stall.stalled_at.max(stall.started_at),
            title: format!("job {} has stalled", Outside::job_id(&stall.job_id, 0)),
            reason: format!(
                "{} It has held {} idle since {}.{} It has not been cancelled.",
                stall.reason(),
                count(stall.node_count, "node"),
                outside.time(stall.stalled_at),
                likely.map(|node| format!(" The likely node is {node}.")).unwrap_or_default(),
            ),
            nodes: likely.and_then(|node| node.parse::<Hostlist>().ok()).unwrap_or_default(),
            url: links.overview(),
        }
    };
    Ok(stalls.iter().map(candidate).collect())
}
