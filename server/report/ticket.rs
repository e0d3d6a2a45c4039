//! A node's case, put for its vendor: its own errors by title and code, with times in UTC.

use std::collections::HashSet;

use askama::Template;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::EventKind;
use rapsheet_ingest::{Glossary, SafeText};

use super::outside::Outside;
use crate::base::error::Result;
use crate::clusters::Cluster;
use crate::dashboard::Sources;
use crate::dashboard::node::{NodeFailure, NodeHistory};
use crate::jobs::failures;

#[derive(Template)]
#[template(path = "report/ticket.txt")]
struct Ticket<'a> {
    cluster: &'a Cluster,
    node: &'a NodeHistory,
    /// Oldest first, as are the actions.
    occurrences: Vec<Occurrence>,
    actions: Vec<(DateTime<Utc>, EventKind)>,
}

struct Occurrence {
    at: DateTime<Utc>,
    source: String,
    error: SafeText,
}

pub async fn write(sources: &Sources, cluster: &Cluster, node: &NodeHistory) -> Result<String> {
    let outside = Outside::new(sources, cluster);
    // What a job brought on itself is no matter for the vendor.
    let arisen = node.failures.iter().filter(|failure| failure.cited || !failure.domain.is_jobs_own());
    let diagnoses =
        failures::diagnoses(&sources.db, &arisen.clone().map(|it| it.run_id).collect_vec()).await?;
    let here_alone: HashSet<_> = diagnoses
        .iter()
        .filter(|(_, diagnosis)| diagnosis.origin.len() == 1)
        .map(|(run_id, _)| run_id)
        .collect();
    let failures = arisen
        .map(|failure| Occurrence::of(&outside.glossary, failure, here_alone.contains(&failure.run_id)));

    let events = node.events.iter().rev().filter(|event| event.kind != EventKind::Note);
    let (faults, actions): (Vec<_>, Vec<_>) = events.partition(|event| event.kind == EventKind::Fault);
    let faults = faults.into_iter().map(|fault| Occurrence {
        at: fault.at,
        source: "reported fault".into(),
        error: outside.fault(fault.signature.as_deref(), &fault.note),
    });
    let occurrences = failures.chain(faults).sorted_by_key(|each| each.at).collect();
    let actions = actions.into_iter().map(|action| (action.at, action.kind)).collect();
    Ok(Ticket { cluster, node, occurrences, actions }.render()?)
}

impl Occurrence {
    fn of(glossary: &Glossary, failure: &NodeFailure, here_alone: bool) -> Self {
        // A site's rule may take any text for a GPU.
        let is_address =
            |gpu: &&String| gpu.bytes().all(|byte| byte.is_ascii_hexdigit() || b":.".contains(&byte));
        let gpu = failure.gpu.as_ref().filter(is_address).map_or(String::new(), |gpu| format!(", GPU {gpu}"));
        // Where it arose on several nodes, the text may be another's.
        let text = if here_alone { &failure.cause_text } else { "" };
        Self {
            at: failure.at,
            source: format!("job {}{gpu}", Outside::job_id(&failure.job_id, failure.run_id)),
            error: glossary.error(Some(&failure.signature_id), text),
        }
    }
}

impl Ticket<'_> {
    fn is_cut(&self) -> bool {
        self.node.failure_count > self.node.failures.len() as i64
            || self.node.event_count > self.node.events.len() as i64
    }

    /// The failed jobs that point to this node only by having it in common.
    fn implicating_jobs(&self) -> usize {
        let is_alone = self.node.finding.as_ref().is_some_and(|finding| finding.node_count == 1);
        self.node.took_part.iter().filter(|failure| is_alone && failure.cited).count()
    }
}
