//! A node's case, put for its vendor: its own errors by title and code, with times in UTC.

use std::collections::HashSet;

use askama::Template;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::EventKind;
use rapsheet_ingest::node_log::pci_address;
use rapsheet_ingest::{Glossary, SafeText};

use super::outside::Outside;
use crate::base::error::Result;
use crate::clusters::Cluster;
use crate::dashboard::Sources;
use crate::dashboard::node::{NodeFailure, NodeHistory};
use crate::jobs::failures;
use crate::nodes::gpus::Gpu;
use crate::nodes::lines::NodeLine;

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
    let faults = faults.into_iter().map(|fault| {
        let Some(line) = node.node_lines.iter().rfind(|line| line.event_id == Some(fault.id)) else {
            let error = outside.fault(fault.signature.as_deref(), &fault.note);
            return Occurrence { at: fault.at, source: "reported fault".into(), error };
        };
        Occurrence::logged(sources, &outside.glossary, line, "node log")
    });
    let elsewhere = node.known_gpus.iter().filter(|gpu| gpu.place_in(&node.name).is_some());
    let elsewhere = elsewhere.flat_map(|gpu| gpu.faults(&node.name, false)).map(|line| {
        Occurrence::logged(sources, &outside.glossary, line, &format!("the same GPU while in {}", line.node))
    });
    let faults = faults.chain(elsewhere);
    let occurrences = failures.chain(faults).sorted_by_key(|each| each.at).collect();
    let actions = actions.into_iter().map(|action| (action.at, action.kind)).collect();
    Ok(Ticket { cluster, node, occurrences, actions }.render()?)
}

impl Occurrence {
    fn logged(sources: &Sources, glossary: &Glossary, line: &NodeLine, source: &str) -> Self {
        let signature = sources.catalogue.node_rule(&line.rule).map(|rule| rule.signature(&line.detail).id);
        let times = if line.count > 1 { format!(", {} times", line.count) } else { String::new() };
        Self {
            at: line.first_at.unwrap_or(line.received_at),
            source: format!("{source}{times}"),
            error: glossary.error(signature.as_deref(), &line.text),
        }
    }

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
    /// The GPUs that have had a fault or that a failure names, each in a line of parts that were checked when read.
    fn gpus(&self) -> Vec<String> {
        let named = self.node.gpus().into_iter().filter_map(|(gpu, _)| pci_address(gpu)).collect_vec();
        let describe = |gpu: &Gpu| {
            let slot = gpu.place_in(&self.node.name).map(|place| place.address.as_ref());
            let has_failed = |here| !gpu.faults(&self.node.name, here).is_empty();
            let place = match slot {
                Some(address)
                    if has_failed(true)
                        || has_failed(false)
                        || address.is_some_and(|at| named.contains(at)) =>
                {
                    address.map_or("address unknown", String::as_str)
                }
                None if has_failed(true) => "since taken out",
                _ => return None,
            };
            Some(format!("serial {}, {}, {place}", gpu.serial.as_deref().unwrap_or("unknown"), gpu.uuid))
        };
        self.node.known_gpus.iter().filter_map(describe).collect()
    }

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
