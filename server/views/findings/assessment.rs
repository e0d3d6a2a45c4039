//! Reads a window and has it judged.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use itertools::{Itertools, chain};
use rapsheet_ingest::nodes::{Hostlist, NodeName};

use super::events::{CLOCK_SKEW, NodeEvent};
use super::models::{Conclusion, Finding, Incident, NodeToCheck, Outcome, SignatureName, Standing, Window};
use super::naming::{EXAMPLES, Naming, time};
use super::query::Span;
use crate::app::App;
use crate::error::Result;
use crate::store::clusters::Cluster;
use crate::store::names::Directory;
use crate::views::list::MAX_INNER_LIST;
use crate::{correlate, store};

/// All that one window of a cluster shows.
pub struct Assessment {
    pub window: Window,
    /// Offenders, suspects, then regions; each strongest first.
    pub findings: Vec<Finding>,
    /// The findings of a week earlier that no longer stand.
    pub gone: Vec<Finding>,
    /// Newest first, as are the next two.
    pub to_check: Vec<NodeToCheck>,
    pub incidents: Vec<Incident>,
    pub outcomes: Vec<Outcome>,
    /// For each signature with a failure in the window, the most frequent first.
    pub conclusions: Vec<Conclusion>,
    /// The offenders, under the scheduler's names.
    pub exclude: Hostlist,
    /// One for each node of `directory`, in its order.
    pub standings: Vec<Standing>,
    /// The nodes as they were when this was computed.
    pub directory: Arc<Directory>,
}

impl Assessment {
    /// By any name of the node. None for one that is newer than this assessment, or that a log only mentioned.
    pub fn standing(&self, node: &NodeName) -> Option<&Standing> {
        self.directory.by_name(node).map(|node| &self.standings[node.index])
    }

    /// The finding that names the node, be it a region.
    pub fn finding_of(&self, node: &NodeName) -> Option<&Finding> {
        self.standing(node)?.finding.map(|finding| &self.findings[finding])
    }

    pub fn outcomes_of_node(&self, node: &NodeName) -> impl Iterator<Item = &Outcome> {
        let name = self.directory.by_name(node).map(|node| &node.name);
        self.outcomes.iter().filter(move |outcome| Some(&outcome.event.node) == name)
    }

    pub fn outcomes_of_signature<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Outcome> {
        let is_for = move |signature: &SignatureName| signature.id.as_deref() == Some(id);
        self.outcomes.iter().filter(move |outcome| outcome.signature.as_ref().is_some_and(is_for))
    }

    pub fn conclusion(&self, signature_id: &str) -> Option<&Conclusion> {
        self.conclusions.iter().find(|conclusion| conclusion.signature_id == signature_id)
    }

    pub(super) async fn compute(app: &App, cluster: &Cluster, span: Span) -> Result<Self> {
        let now = Utc::now();
        let directory = app.names.fleet(&app.db, cluster).await?;
        let to = match span.to {
            Some(to) => to.clamp(DateTime::UNIX_EPOCH, now),
            None => store::findings::newest(&app.db, cluster, now).await?.unwrap_or(now),
        };
        let events_to = span.to.unwrap_or(DateTime::<Utc>::MAX_UTC).min(now + CLOCK_SKEW).max(to);
        let window = correlate::history::Window {
            to: to.timestamp(),
            days: span.days,
            events_to: events_to.timestamp(),
        };
        let (judged, signatures) = judge(app.clone(), cluster.clone(), directory.clone(), window).await?;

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
        let (run_ids, event_ids) = (run_ids.copied().collect_vec(), event_ids.copied().collect_vec());
        let runs = store::findings::cited_runs(&app.db, &run_ids).await?;
        let events = store::events::by_ids(&app.db, cluster, &event_ids).await?;
        let events = events.into_iter().filter_map(|row| NodeEvent::new(row, &directory));
        let naming = Naming {
            signatures,
            runs: runs.into_iter().map(|run| (run.run_id, run)).collect(),
            events: events.map(|event| (event.id, event)).collect(),
            directory,
        };
        let (run_count, fleet_size) = (judged.run_count, judged.fleet_size);
        let window = Window {
            from: time(window.start()),
            to,
            days: span.days,
            computed_at: now,
            run_count,
            fleet_size,
        };
        Ok(naming.assessment(window, judged))
    }
}

async fn judge(
    app: App,
    cluster: Cluster,
    directory: Arc<Directory>,
    window: correlate::history::Window,
) -> Result<(correlate::Assessment, Vec<SignatureName>)> {
    tokio::task::spawn_blocking(move || {
        let loading = store::findings::load(&app.db, &cluster, &directory, window);
        let loaded = tokio::runtime::Handle::current().block_on(loading)?;
        let judged = correlate::assess(&loaded.history, window);
        let signatures = loaded.signature_ids.into_iter().zip(loaded.history.signatures);
        Ok((judged, signatures.map(|(id, title)| SignatureName { id, title }).collect()))
    })
    .await?
}
