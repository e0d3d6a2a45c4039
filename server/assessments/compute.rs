//! Reads a window's history from one snapshot, has it judged, and puts names to the result.

use chrono::{DateTime, TimeDelta, Utc};
use itertools::{Itertools, chain};
use sqlx::PgConnection;

use super::history::NewSums;
use super::models::{SignatureName, Window};
use super::naming::{EXAMPLES, Naming, time};
use super::query::{DEFAULT_DAYS, Extent};
use super::{Assessment, blames, history};
use crate::base::error::Result;
use crate::base::paging::MAX_INNER_LIST;
use crate::clusters::Cluster;
use crate::nodes::Directory;
use crate::nodes::events;
use crate::nodes::events::CLOCK_SKEW;

/// How far a window that ends now may fall behind the clock.
const LONGEST_LAG: TimeDelta = TimeDelta::minutes(1);

pub struct Computed {
    pub assessment: Assessment,
    /// When it may change although nothing is written.
    pub valid_until: Option<DateTime<Utc>>,
    pub new_sums: NewSums,
}

/// Also stores the blame of the window's runs.
pub async fn assessment(snapshot: &mut PgConnection, cluster: &Cluster, extent: Extent) -> Result<Computed> {
    let now = sqlx::query_scalar!(r#"select now() as "now!""#).fetch_one(&mut *snapshot).await?;
    let directory = Directory::load_fleet(snapshot, cluster).await?;
    let (newest, next) = history::newest_and_next(snapshot, cluster, now).await?;
    let newest = newest.unwrap_or(now);
    let (to, valid_until) =
        extent.to.map_or((newest, next), |to| (to.clamp(DateTime::UNIX_EPOCH, now), None));
    let valid_until = if to == now { Some(now + LONGEST_LAG) } else { valid_until };
    let events_to = extent.to.unwrap_or(DateTime::<Utc>::MAX_UTC).min(now + CLOCK_SKEW).max(to);
    let window = rapsheet_findings::history::Window {
        to: to.timestamp(),
        days: extent.days,
        events_to: events_to.timestamp(),
    };

    let (loaded, new_sums) = history::load(snapshot, cluster, &directory, window).await?;
    let mut judged = rapsheet_findings::assess(&loaded.history, window);
    if extent.is_usual() {
        blames::replace(snapshot, cluster, time(window.start()), &judged.blames).await?;
    } else if extent.days == DEFAULT_DAYS {
        // Imported history may be older than any usual window. Its reports revise it.
        judged.blames.retain(|revised| revised.at <= newest.timestamp() - window.length());
        blames::add(snapshot, cluster, newest, &judged.blames).await?;
    }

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
    let assessment = Assessment { window, contents: naming.contents(judged).into() };
    Ok(Computed { assessment, valid_until, new_sums })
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
