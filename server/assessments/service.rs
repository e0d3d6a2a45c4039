//! Shows a drain or a return at once, while the worker is still weighing what else it changes.

use chrono::{TimeDelta, Utc};
use rapsheet_findings::{BACK_IN_SERVICE, DRAIN_GRACE, OUT_OF_SERVICE};
use rapsheet_ingest::job::EventKind;
use sqlx::PgPool;

use super::Assessment;
use crate::base::error::Result;
use crate::base::time::TimeBound;
use crate::clusters::Cluster;
use crate::nodes::events::EventFilter;
use crate::nodes::{Names, events};

/// Replays the newest events. No job can contradict a drain that recent, so they need no history.
pub async fn bring_up_to_date(
    db: &PgPool,
    names: &Names,
    cluster: &Cluster,
    assessment: &mut Assessment,
) -> Result<()> {
    let since = Utc::now() - TimeDelta::seconds(DRAIN_GRACE);
    let filter = EventFilter { from: Some(TimeBound::Moment(since)), ..EventFilter::default() };
    let recent = events::all(db, names, cluster, &filter).await?;
    let contents = assessment.contents_mut();
    for standing in contents.standings.values_mut() {
        standing.out_since.take_if(|drained| *drained >= since);
    }
    for event in recent.iter().rev() {
        let Some(standing) = contents.standings.get_mut(&event.node) else { continue };
        match event.kind {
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
