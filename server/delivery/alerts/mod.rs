//! Finds what deserves an alert. Only fresh evidence counts, so old history raises none. Alerts pass
//! through other people's servers, so they say only what may be said outside the centre.

pub mod raised;
mod spikes;
mod stalls;

use std::collections::HashSet;
use std::ops::RangeInclusive;

use chrono::{DateTime, TimeDelta, Utc};
use itertools::{Itertools, chain};
use raised::ReturnedSignature;
use rapsheet_ingest::job::EventKind;
use rapsheet_ingest::nodes::{Hostlist, NodeName};

use super::destinations::Destination;
use super::message::{Alert, AlertKind, DeliveryMessage};
use super::outbox;
use crate::assessments::{Assessment, Effect, Finding, Incident, Outcome, Query, Verdict};
use crate::base::error::Result;
use crate::base::text::format::{count, number};
use crate::cases::Source;
use crate::cases::read::Case;
use crate::clusters::Cluster;
use crate::dashboard::activity;
use crate::dashboard::activity::Uploads;
use crate::delivery::Deliverer;
use crate::nodes::Directory;
use crate::report::Links;
use crate::report::outside::Outside;

const FRESH: TimeDelta = TimeDelta::hours(24);
/// How far the start and the end of an incident may move as evidence arrives.
const INCIDENT_DRIFT: TimeDelta = TimeDelta::minutes(30);

/// Something that is wrong now, whether or not anyone has been told.
struct AlertCandidate {
    kind: AlertKind,
    /// With `span`, from its first evidence to its latest, this tells whether it is news.
    subject: String,
    span: RangeInclusive<DateTime<Utc>>,
    title: String,
    reason: String,
    nodes: Hostlist,
    url: String,
}

pub async fn queue(deliverer: &Deliverer, cluster: &Cluster, destinations: &[&Destination]) -> Result<()> {
    let subscribers = destinations.iter().filter(|destination| destination.settings.alerts).collect_vec();
    if subscribers.is_empty() {
        return Ok(());
    }
    for AlertCandidate { kind, subject, span, title, reason, nodes, url } in
        chain(stalls::candidates(deliverer, cluster).await?, candidates(deliverer, cluster).await?)
    {
        let mut tx = deliverer.sources.db.begin().await?;
        let covered = if matches!(kind, AlertKind::Incident) { with_drift(&span) } else { span.clone() };
        if let Some(id) = raised::raise(&mut tx, cluster, &subject, &covered).await? {
            let (title, cluster) = (format!("{}: {title}", cluster.name), Some(cluster.name.to_string()));
            let message = DeliveryMessage::Alert(Alert {
                id,
                kind,
                cluster,
                title,
                reason,
                nodes,
                at: *span.end(),
                url,
            });
            for subscriber in &subscribers {
                outbox::add(&mut *tx, subscriber.id, &format!("alert {id}"), &message).await?;
            }
        }
        tx.commit().await?;
    }
    Ok(())
}

fn with_drift(span: &RangeInclusive<DateTime<Utc>>) -> RangeInclusive<DateTime<Utc>> {
    *span.start() - INCIDENT_DRIFT..=*span.end() + INCIDENT_DRIFT
}

async fn candidates(deliverer: &Deliverer, cluster: &Cluster) -> Result<Vec<AlertCandidate>> {
    let now = Utc::now();
    let since = now - FRESH;
    let Some(assessment) = deliverer.sources.assessments.stored(cluster, &Query::default()).await? else {
        return Ok(Vec::new());
    };
    let directory = deliverer.sources.names.directory(&deliverer.sources.db, cluster).await?;
    let returned_signatures = raised::returned_signatures(&deliverer.sources.db, cluster, since).await?;
    let incidents =
        assessment.incidents.iter().map(|incident| with_drift(&(incident.from..=incident.to))).collect_vec();
    // A current one may hold runs that arrived just after it began.
    let assessed_at = if assessment.window.outdated { assessment.window.computed_at } else { now };
    let spikes = spikes::find(&deliverer.sources.db, cluster, now, assessed_at, &incidents).await?;
    let cases = deliverer.sources.cases.current(cluster).await?;
    let uploads = activity::uploads(&deliverer.sources, cluster).await?;

    let (links, outside) =
        (Links::new(deliverer.sources.address.url(), cluster), Outside::new(&deliverer.sources, cluster));
    let writer = CandidateWriter { cluster, assessment: &assessment, directory: &directory, links, outside };
    // Only a node's last return to service can have relapsed just now.
    let mut seen = HashSet::new();
    let returns = assessment.outcomes.iter().filter(|outcome| outcome.event.kind != EventKind::Drained);
    let returns = returns.filter(|outcome| seen.insert(&outcome.event.node));
    let candidates = chain!(
        returns.filter_map(|outcome| writer.relapse(outcome)),
        cases.iter().filter_map(|case| writer.reopened(case)),
        assessment.findings.iter().filter_map(|finding| writer.offender(finding)),
        assessment.incidents.iter().map(|incident| writer.incident(incident)),
        spikes.iter().map(|spike| writer.spike(spike)),
        returned_signatures
            .into_iter()
            .map(|returned_signature| writer.returned_signature(returned_signature)),
    );
    Ok(candidates
        .filter(|candidate| *candidate.span.end() >= since)
        .chain(writer.silence(&uploads))
        .collect())
}

struct CandidateWriter<'a> {
    cluster: &'a Cluster,
    assessment: &'a Assessment,
    directory: &'a Directory,
    links: Links,
    outside: Outside,
}

impl CandidateWriter<'_> {
    fn offender(&self, finding: &Finding) -> Option<AlertCandidate> {
        let (name, url) = self.links.finding(finding);
        (finding.verdict == Verdict::Offender).then(|| AlertCandidate {
            kind: AlertKind::Offender,
            subject: self.subject_of(&finding.nodes),
            span: finding.first_seen..=finding.last_seen,
            title: format!("new offender {name}"),
            reason: format!("{} {}", self.outside.finding(finding), finding.next_step),
            nodes: finding.hostlist.clone(),
            url,
        })
    }

    fn relapse(&self, outcome: &Outcome) -> Option<AlertCandidate> {
        let node = self.directory.by_name(&outcome.event.node)?;
        let finding = self.assessment.finding_of(&node.name).filter(|it| it.verdict != Verdict::Region);
        let latest = outcome.last_failed?;
        (outcome.effect == Effect::Relapsed).then(|| AlertCandidate {
            kind: AlertKind::Relapse,
            subject: format!("relapse of {}", self.subject_of([&node.name])),
            span: outcome.event.at..=latest,
            title: format!("{} has relapsed", node.name),
            reason: chain([&self.outside.outcome(outcome)], finding.map(|finding| &finding.next_step))
                .join(" "),
            nodes: Hostlist::fold([&node.scheduler_name]),
            url: self.links.node(&node.name),
        })
    }

    /// A relapse that no action's outcome shows: a repeated drain, a group's, or one after staff closed the case.
    fn reopened(&self, case: &Case) -> Option<AlertCandidate> {
        let relapse = case.relapse().filter(|_| case.source != Source::Incident)?;
        let shows_it = |it: &Outcome| it.effect == Effect::Relapsed && case.has_event(it.event.id);
        let [since, at] = [relapse.since, relapse.at].map(|time| self.outside.time(time));
        let (start, sign) = match relapse.is_drain {
            // A node that flaps is told of once.
            true => (relapse.since.min(relapse.at - FRESH), "was drained again for the same fault"),
            false if self.assessment.outcomes.iter().any(shows_it) => return None,
            false => (relapse.since, "showed the same fault again"),
        };
        Some(AlertCandidate {
            kind: AlertKind::Relapse,
            subject: match case.node_count {
                1 => format!("relapse of {}", self.subject_of(&case.nodes)),
                _ => format!("relapse of case {}", case.id),
            },
            span: start..=relapse.at,
            title: format!("{} has relapsed", case.title),
            reason: format!("It {sign} on {at}. Case {} had taken it to be over on {since}.", case.id),
            nodes: case.hostlist.clone(),
            url: format!("{}/cases/{}", self.links.overview(), case.id),
        })
    }

    fn incident(&self, incident: &Incident) -> AlertCandidate {
        let signature = incident.signatures.iter().find_map(|signature| signature.id.as_deref());
        AlertCandidate {
            kind: AlertKind::Incident,
            subject: "incident".into(),
            span: incident.from..=incident.to,
            title: format!("incident since {}", self.outside.time(incident.from)),
            reason: format!("{} It counts against no node.", self.outside.incident(incident)),
            nodes: Hostlist::default(),
            url: signature
                .map_or_else(|| self.links.overview(), |id| self.links.safe_signature(&self.outside, id)),
        }
    }

    fn spike(&self, spike: &spikes::Count) -> AlertCandidate {
        let usual = match spike.usual {
            0.0 => "none".into(),
            ..1.0 => "fewer than one".into(),
            usual => number(usual.round()),
        };
        AlertCandidate {
            kind: AlertKind::Spike,
            subject: format!("spike of {}", spike.id),
            span: spike.first_seen..=spike.last_seen,
            title: "an error has spiked".into(),
            reason: format!(
                "{} of {} failed with one signature ({}) since {}, against {usual} on a usual day.",
                count(spike.failures, "job"),
                count(spike.users, "user"),
                self.outside.glossary.title(&spike.id),
                self.outside.time(spike.first_seen),
            ),
            nodes: Hostlist::default(),
            url: self.links.safe_signature(&self.outside, &spike.id),
        }
    }

    fn returned_signature(&self, returned_signature: ReturnedSignature) -> AlertCandidate {
        let ReturnedSignature { id, resolved_at, last_seen, failures } = returned_signature;
        let title = self.outside.glossary.title(&id);
        AlertCandidate {
            kind: AlertKind::SignatureBack,
            subject: format!("signature {id}"),
            span: resolved_at..=last_seen,
            title: "a resolved signature is back".into(),
            reason: format!(
                "{} failed with a signature ({title}) that was resolved on {}, the latest on {}.",
                count(failures, "job"),
                self.outside.time(resolved_at),
                self.outside.time(last_seen)
            ),
            nodes: Hostlist::default(),
            url: self.links.safe_signature(&self.outside, &id),
        }
    }

    /// The end of an import of old jobs is no silence, and the demo has no uploads.
    fn silence(&self, uploads: &Uploads) -> Option<AlertCandidate> {
        let last = uploads.last_received_at?;
        let was_live = last - uploads.newest_job_at? < FRESH && !self.cluster.demo;
        (uploads.stalled && was_live).then(|| AlertCandidate {
            kind: AlertKind::UploadsStopped,
            subject: "uploads".into(),
            span: last..=last,
            title: "uploads have stopped".into(),
            reason: format!(
                "No job has arrived since {}, which is far longer than usual. Check the collector.",
                self.outside.time(last)
            ),
            nodes: Hostlist::default(),
            url: self.links.overview(),
        })
    }

    /// By the id of each node's oldest name, which a new alias leaves as it is.
    fn subject_of<'a>(&self, names: impl IntoIterator<Item = &'a NodeName>) -> String {
        let nodes = names.into_iter().filter_map(|name| self.directory.by_name(name));
        format!("nodes {}", nodes.filter_map(|node| node.name_ids.iter().min()).sorted().join(" "))
    }
}
