//! Shows a drain or a return at once, while the worker is still weighing what else it changes.

use chrono::{TimeDelta, Utc};
use rapsheet_findings::{BACK_IN_SERVICE, DRAIN_GRACE, OUT_OF_SERVICE};
use rapsheet_ingest::job::EventKind;
use sqlx::PgPool;

use super::Assessment;
use crate::base::error::Result;
use crate::clusters::Cluster;
use crate::nodes::Names;
use crate::nodes::events::rows;
use crate::nodes::events::rows::Selection;

/// Replays the newest events. No job can contradict a drain that recent, so they need no history.
pub async fn bring_up_to_date(
    db: &PgPool,
    names: &Names,
    cluster: &Cluster,
    assessment: &mut Assessment,
) -> Result<()> {
    let since = Utc::now() - TimeDelta::seconds(DRAIN_GRACE);
    let selection = Selection { from: Some(since), limit: i64::MAX, ..Selection::default() };
    let recent = rows::list(db, cluster, &selection).await?;
    let directory = names.directory(db, cluster).await?;
    let contents = assessment.contents_mut();
    for standing in contents.standings.values_mut() {
        standing.out_since.take_if(|drained| *drained >= since);
    }
    for event in recent.iter().rev() {
        let node = directory.by_name_id(event.name_id);
        let Some(standing) = node.and_then(|node| contents.standings.get_mut(&node.name)) else { continue };
        match event.kind.0 {
            EventKind::Drained => standing.out_since = standing.out_since.or(Some(event.at)),
            EventKind::Returned | EventKind::Repaired | EventKind::Cleared => standing.out_since = None,
            EventKind::Fault | EventKind::Note => {}
        }
    }

    let out_since = |node| contents.standings.get(node)?.out_since;
    for check in &mut contents.to_check {
        check.out_since = out_since(&check.node);
    }
    for finding in &mut contents.findings {
        let times: Option<Vec<_>> = finding.nodes.iter().map(out_since).collect();
        let out_since = times.and_then(|times| times.into_iter().max());
        if out_since.is_some() != finding.out_since.is_some() {
            finding.next_step = if out_since.is_some() { OUT_OF_SERVICE } else { BACK_IN_SERVICE }.into();
        }
        finding.out_since = out_since;
    }
    Ok(())
}
