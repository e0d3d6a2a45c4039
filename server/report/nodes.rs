//! The parts of a report that come from the assessment of the cluster's nodes.

use std::cmp::Reverse;
use std::collections::HashMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::EventKind;
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Capped, Request};
use crate::assessments;
use crate::assessments::{CitedRun, Effect, Outcome, Status, Verdict};
use crate::base::error::Result;
use crate::base::time::TimeBound;
use crate::nodes::events;
use crate::nodes::events::{EventFilter, NodeEvent};

/// How many jobs a finding, an action or an incident cites.
const CITED: usize = 8;

/// A failed job that something rests on.
#[derive(Serialize, ToSchema)]
pub struct ReportEvidence {
    pub job_id: String,
    pub run_id: i64,
    pub at: DateTime<Utc>,
    pub cause: String,
    pub url: String,
}

#[derive(Serialize, ToSchema)]
pub struct ReportFinding {
    /// The node's name, or the hostlist of several.
    pub name: String,
    /// The first 1,000.
    pub nodes: Vec<NodeName>,
    pub node_count: usize,
    /// All of them, under the scheduler's names.
    pub hostlist: Hostlist,
    pub verdict: Verdict,
    pub status: Status,
    pub reason: String,
    pub next_step: String,
    /// The newest of `job_count`.
    pub jobs: Vec<ReportEvidence>,
    pub job_count: usize,
    pub fault_count: usize,
    pub node_hours_lost: f64,
    pub last_seen: DateTime<Utc>,
    /// When it was drained, if it was still out of service.
    pub out_since: Option<DateTime<Utc>>,
    pub url: String,
}

/// A node with a hardware error that is no offender or suspect.
#[derive(Serialize, ToSchema)]
pub struct ReportNodeToCheck {
    pub node: NodeName,
    /// The title of its latest hardware error's signature, and that error's time and job.
    pub error: String,
    pub at: DateTime<Utc>,
    pub job: Option<ReportEvidence>,
    pub hardware_errors: usize,
    pub clean_jobs_since: usize,
    pub out_since: Option<DateTime<Utc>>,
    pub url: String,
}

#[derive(Serialize, ToSchema)]
pub struct ReportAction {
    pub node: NodeName,
    pub kind: EventKind,
    pub at: DateTime<Utc>,
    pub note: String,
    pub recorded_by: Option<String>,
    /// Whether it helped. Null if it answered no known failure, or another action on the node is judged.
    pub effect: Option<Effect>,
    pub summary: Option<String>,
    pub url: String,
}

#[derive(Serialize, ToSchema)]
pub struct ReportIncident {
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub summary: String,
    /// The first of `job_count`.
    pub jobs: Vec<ReportEvidence>,
    pub job_count: usize,
    pub user_count: usize,
    pub node_hours_lost: f64,
}

impl ReportEvidence {
    fn new(request: &Request<'_>, run: &CitedRun) -> Self {
        let (job_id, url) = request.audience.job(&request.links, &run.job_id, run.run_id);
        Self {
            job_id,
            run_id: run.run_id,
            at: run.at,
            cause: request.audience.cause(&run.signature_id, &run.cause_text),
            url,
        }
    }

    fn first_of(request: &Request<'_>, runs: &[CitedRun]) -> Vec<Self> {
        runs.iter().take(CITED).map(|run| Self::new(request, run)).collect()
    }
}

impl ReportFinding {
    pub fn new(request: &Request<'_>, finding: &assessments::Finding) -> Self {
        let (name, url) = request.links.finding(finding);
        Self {
            name,
            nodes: finding.nodes.clone(),
            node_count: finding.node_count,
            hostlist: finding.hostlist.clone(),
            verdict: finding.verdict,
            status: finding.status,
            reason: request.audience.finding(finding),
            next_step: finding.next_step.clone(),
            jobs: ReportEvidence::first_of(request, &finding.runs),
            job_count: finding.job_count,
            fault_count: finding.fault_count,
            node_hours_lost: finding.node_hours_lost,
            last_seen: finding.last_seen,
            out_since: finding.out_since,
            url,
        }
    }

    /// What the scheduler calls its nodes, where that is not its name.
    pub fn scheduler_name(&self) -> Option<&str> {
        Some(self.hostlist.as_str()).filter(|&hostlist| hostlist != self.name)
    }

    pub fn uncited_jobs(&self) -> usize {
        self.job_count - self.jobs.len()
    }

    /// The first line of the newest job's error.
    pub fn latest_error(&self) -> Option<&str> {
        self.jobs.first()?.cause.lines().next()
    }
}

impl ReportNodeToCheck {
    pub fn new(request: &Request<'_>, check: &assessments::NodeToCheck) -> Self {
        Self {
            node: check.node.clone(),
            error: request.audience.title(&check.signature),
            at: check.at,
            job: check.run.as_ref().map(|run| ReportEvidence::new(request, run)),
            hardware_errors: check.hardware_errors,
            clean_jobs_since: check.clean_jobs_since,
            out_since: check.out_since,
            url: request.links.node(&check.node),
        }
    }
}

impl ReportAction {
    fn new(request: &Request<'_>, event: &NodeEvent, outcome: Option<&Outcome>) -> Self {
        Self {
            node: event.node.clone(),
            kind: event.kind,
            at: event.at,
            note: request.audience.private(&event.note).unwrap_or_default(),
            recorded_by: request.audience.private(&event.recorded_by),
            effect: outcome.map(|outcome| outcome.effect),
            summary: outcome.map(|outcome| request.audience.outcome(outcome)),
            url: request.links.node(&event.node),
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.effect, Some(Effect::DidNotStop | Effect::Relapsed))
    }
}

/// Within each verdict, what has changed comes first and what is drained already last.
pub fn findings(request: &Request<'_>, all: &[assessments::Finding]) -> Capped<ReportFinding> {
    let urgency = |it: &&assessments::Finding| {
        let verdict = (it.verdict == Verdict::Region, it.verdict == Verdict::Suspect);
        (verdict, it.out_since.is_some(), it.status == Status::Continuing)
    };
    all.iter().sorted_by_key(urgency).map(|finding| ReportFinding::new(request, finding)).collect()
}

pub async fn actions(request: &Request<'_>, outcomes: &[Outcome]) -> Result<Capped<ReportAction>> {
    let Request { sources, cluster, period, .. } = request;
    let failed_in_period = |outcome: &&Outcome| outcome.last_failed.is_some_and(|at| period.contains(at));
    let mut done =
        outcomes.iter().filter(failed_in_period).map(|outcome| outcome.event.clone()).collect_vec();
    for kind in [EventKind::Drained, EventKind::Repaired, EventKind::Returned, EventKind::Cleared] {
        let (from, to) = (Some(TimeBound::Day(period.first_day)), Some(TimeBound::Day(period.last_day)));
        let filter = EventFilter { kind: Some(kind), from, to, ..EventFilter::default() };
        done.extend(events::all(&sources.db, &sources.names, cluster, &filter).await?);
    }
    let outcomes: HashMap<_, _> = outcomes.iter().map(|outcome| (outcome.event.id, outcome)).collect();
    let action = |event: &NodeEvent| ReportAction::new(request, event, outcomes.get(&event.id).copied());
    let actions = done.iter().unique_by(|event| event.id).map(action);
    Ok(actions.sorted_by_key(|it| Reverse((it.has_failed(), it.effect.is_some(), it.at))).collect())
}

/// Those that touch the period.
pub fn incidents(request: &Request<'_>, all: &[assessments::Incident]) -> Capped<ReportIncident> {
    let incident = |incident: &assessments::Incident| ReportIncident {
        from: incident.from,
        to: incident.to,
        summary: request.audience.incident(incident),
        jobs: ReportEvidence::first_of(request, &incident.runs),
        job_count: incident.job_count,
        user_count: incident.user_count,
        node_hours_lost: incident.node_hours_lost,
    };
    all.iter().filter(|incident| incident.to >= request.period.from).map(incident).collect()
}
