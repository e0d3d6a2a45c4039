//! Reads a window's history from one snapshot, has it judged, and puts names to the result.

use chrono::{DateTime, TimeDelta, Utc};
use itertools::{Itertools, chain};
use sqlx::PgConnection;

use super::models::{SignatureName, Window};
use super::naming::{EXAMPLES, Naming, time};
use super::query::Extent;
use super::{Assessment, history};
use crate::base::error::Result;
use crate::base::paging::MAX_INNER_LIST;
use crate::clusters::Cluster;
use crate::nodes::Directory;
use crate::nodes::events;
use crate::nodes::events::CLOCK_SKEW;

/// How far a window that ends now may fall behind the clock.
const LONGEST_LAG: TimeDelta = TimeDelta::minutes(1);

/// The assessment, and the time at which it may change although nothing is written.
pub async fn assessment(
    snapshot: &mut PgConnection,
    cluster: &Cluster,
    extent: Extent,
) -> Result<(Assessment, Option<DateTime<Utc>>)> {
    let now = sqlx::query_scalar!(r#"select now() as "now!""#).fetch_one(&mut *snapshot).await?;
    let directory = Directory::load_fleet(snapshot, cluster).await?;
    let (to, valid_until) = match extent.to {
        Some(to) => (to.clamp(DateTime::UNIX_EPOCH, now), None),
        None => {
            let (newest, next) = history::newest_and_next(snapshot, cluster, now).await?;
            (newest.unwrap_or(now), next)
        }
    };
    let valid_until = if to == now { Some(now + LONGEST_LAG) } else { valid_until };
    let events_to = extent.to.unwrap_or(DateTime::<Utc>::MAX_UTC).min(now + CLOCK_SKEW).max(to);
    let window = rapsheet_findings::history::Window {
        to: to.timestamp(),
        days: extent.days,
        events_to: events_to.timestamp(),
    };

    let loaded = history::load(snapshot, cluster, &directory, window).await?;
    let judged = rapsheet_findings::assess(&loaded.history, window);

    let signatures = loaded.signature_ids.into_iter().zip(loaded.history.signatures);
    let (run_ids, event_ids) = cited(&judged);
    let runs = history::cited_runs(snapshot, &run_ids).await?;
    let events = events::by_ids(snapshot, cluster, &directory, &event_ids).await?.into_iter();
    let naming = Naming {
        signatures: signatures.map(|(id, title)| SignatureName { id, title }).collect(),
        runs: runs.into_iter().map(|run| (run.run_id, run)).collect(),
        events: events.map(|event| (event.id, event)).collect(),
        directory,
    };
    let window = Window {
        from: time(window.start()),
        to,
        days: extent.days,
        computed_at: now,
        outdated: false,
        run_count: judged.run_count,
        fleet_size: judged.fleet_size,
    };
    Ok((Assessment { window, contents: naming.contents(judged).into() }, valid_until))
}

/// The ids of the runs and of the events that it shows.
fn cited(judged: &rapsheet_findings::Assessment) -> (Vec<i64>, Vec<i64>) {
    let findings = || chain(&judged.findings, &judged.gone);
    let run_ids = chain!(
        findings().flat_map(|finding| finding.runs.iter().take(MAX_INNER_LIST)),
        judged.to_check.iter().flat_map(|check| &check.run),
        judged.incidents.iter().flat_map(|incident| incident.runs.iter().take(EXAMPLES)),
        judged.outcomes.iter().flat_map(|outcome| outcome.runs.iter().take(EXAMPLES)),
    );
    let event_ids = chain!(
        findings().flat_map(|finding| finding.faults.iter().take(MAX_INNER_LIST)),
        judged.to_check.iter().flat_map(|check| &check.fault),
        judged.outcomes.iter().map(|outcome| &outcome.event.id),
    );
    (run_ids.copied().collect_vec(), event_ids.copied().collect_vec())
}
