//! Findings and node histories as lanes of a timeline.

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::EventKind;

use crate::assessments::{Assessment, CitedRun, Finding, NodeToCheck, Window};
use crate::base::text::format::count;
use crate::base::time::day_start;
use crate::clusters::Cluster;
use crate::dashboard::node::{NodeDay, NodeFailure, NodeHistory};
use crate::nodes::events::NodeEvent;
use crate::nodes::lines::NodeLine;
use crate::report::charts::timeline::{Lane, Mark, Shape, Timeline};
use crate::web::pages::Frame;

const MOST_FINDINGS: usize = 24;
const MOST_TO_CHECK: usize = 6;
/// More would only cover each other, and weigh the page down.
const MOST_MARKS: usize = 600;
/// The axis reaches this far past the newest job to show what staff have done since.
const AFTERMATH: TimeDelta = TimeDelta::days(7);

pub struct Plotter<'a> {
    pub frame: &'a Frame,
    pub cluster: &'a Cluster,
    pub window: &'a Window,
}

impl Plotter<'_> {
    /// A lane for each finding and, to compare them with, some for nodes that are only to be checked.
    pub fn offenders(&self, assessment: &Assessment, findings: &[&Finding]) -> Timeline {
        let findings = &findings[..findings.len().min(MOST_FINDINGS)];
        let accused =
            findings.iter().map(|finding| self.finding(assessment, finding, MOST_MARKS / findings.len()));
        let to_check = assessment.to_check.iter().take(MOST_TO_CHECK).map(|check| self.check(check));
        self.timeline(accused.chain(to_check).collect())
    }

    pub fn node(&self, node: &NodeHistory) -> Timeline {
        let is_shown = |at: DateTime<Utc>| (self.window.from..=self.end()).contains(&at);
        let bars = |value: fn(&NodeDay) -> u32| {
            let days = node.jobs_by_day.iter().filter(|day| value(day) > 0);
            days.map(|day| (day_start(day.day, self.cluster.time_zone), value(day))).collect()
        };
        let failures = |all: &[NodeFailure], keep: fn(&NodeFailure) -> bool| {
            all.iter()
                .filter(|failure| is_shown(failure.at) && keep(failure))
                .map(|failure| self.failure(failure))
                .collect_vec()
        };
        let (arisen, cited) =
            (failures(&node.failures, |_| true), failures(&node.took_part, |failure| failure.cited));
        let events = node.events.iter().filter(|event| is_shown(event.at)).map(event).collect_vec();
        let out_since = node.standing.as_ref().and_then(|standing| standing.out_since);

        let mut lanes = vec![marked("Arose here", arisen, "failure")];
        if !cited.is_empty() {
            lanes.push(marked("Likely its fault", cited, "failure"));
        }
        if node.job_count() > 0 {
            lanes.push(daily("Took part in", bars(|day| day.took_part), "failure"));
            lanes.push(daily("All its jobs", bars(|day| day.jobs), "job"));
        }
        let logged = node.node_lines.iter().filter_map(line).filter(|mark| is_shown(mark.at)).collect_vec();
        if !logged.is_empty() {
            lanes.push(marked("Its own log", logged, "message"));
        }
        let out_of_service = self.time_out(node.events.iter().rev(), out_since);
        lanes.push(Lane { out_of_service, ..marked("Events", events, "event") });
        self.timeline(lanes)
    }

    fn timeline(&self, lanes: Vec<Lane>) -> Timeline {
        Timeline { from: self.window.from, to: self.end(), zone: self.cluster.time_zone, lanes }
    }

    fn end(&self) -> DateTime<Utc> {
        let now = Utc::now();
        if now - self.window.to < AFTERMATH { now } else { self.window.to }
    }

    fn finding(&self, assessment: &Assessment, finding: &Finding, most_marks: usize) -> Lane {
        let first = &finding.nodes[0];
        let actions = assessment.outcomes_of_node(first).map(|outcome| &outcome.event);
        let actions = if finding.node_count == 1 {
            actions.sorted_by_key(|event| event.at).collect_vec()
        } else {
            Vec::new()
        };
        let evidence = finding.runs.iter().map(|run| self.run(run)).chain(finding.faults.iter().map(event));
        let stride = (finding.runs.len() + finding.faults.len()).div_ceil(most_marks).max(1);
        Lane {
            label: match (&finding.place, finding.node_count) {
                (Some(place), _) => place.label.clone(),
                (None, 1) => first.to_string(),
                (None, nodes) => format!("{first} +{}", nodes - 1),
            },
            link: if finding.node_count == 1 {
                Some(self.frame.node_url(&self.cluster.name, first))
            } else {
                None
            },
            summary: match finding.job_count {
                0 => count(finding.fault_count, "fault"),
                jobs => count(jobs, "job"),
            },
            marks: evidence.step_by(stride).chain(actions.iter().copied().map(event)).collect(),
            out_of_service: self.time_out(actions.into_iter(), finding.out_since),
            ..Lane::default()
        }
    }

    fn check(&self, check: &NodeToCheck) -> Lane {
        Lane {
            label: check.node.to_string(),
            link: Some(self.frame.node_url(&self.cluster.name, &check.node)),
            summary: "to check".into(),
            faint: true,
            marks: check.run.iter().map(|run| self.run(run)).chain(check.fault.iter().map(event)).collect(),
            out_of_service: self.time_out(std::iter::empty(), check.out_since),
            ..Lane::default()
        }
    }

    fn run(&self, run: &CitedRun) -> Mark {
        let link = Some(self.frame.job_url(&self.cluster.name, &run.job_id, run.run_id));
        Mark { at: run.at, shape: Shape::Failure(run.domain), title: format!("job {}", run.job_id), link }
    }

    fn failure(&self, failure: &NodeFailure) -> Mark {
        let link = Some(self.frame.job_url(&self.cluster.name, &failure.job_id, failure.run_id));
        let title = format!("job {}, {}", failure.job_id, failure.title);
        Mark { at: failure.at, shape: Shape::Failure(failure.domain), title, link }
    }

    /// From each drain to the action that ended it, given events in the order of time.
    fn time_out<'e>(
        &self,
        events: impl Iterator<Item = &'e NodeEvent>,
        out_since: Option<DateTime<Utc>>,
    ) -> Vec<(DateTime<Utc>, DateTime<Utc>)> {
        let actions = events.filter(|event| !matches!(event.kind, EventKind::Fault | EventKind::Note));
        let ended = actions.tuple_windows().filter(|(first, _)| first.kind == EventKind::Drained);
        let spans =
            ended.map(|(drain, next)| (drain.at, next.at)).chain(out_since.map(|since| (since, self.end())));
        spans.filter(|&(start, end)| start < self.end() && end > self.window.from).collect()
    }
}

fn event(event: &NodeEvent) -> Mark {
    Mark { at: event.at, shape: Shape::Event(event.kind), title: event.kind.to_string(), link: None }
}

fn line(line: &NodeLine) -> Option<Mark> {
    let kind = if line.event_id.is_some() { EventKind::Fault } else { EventKind::Note };
    Some(Mark { at: line.first_at?, shape: Shape::Event(kind), title: line.title.clone(), link: None })
}

fn marked(label: &str, marks: Vec<Mark>, noun: &str) -> Lane {
    Lane { label: label.into(), summary: count(marks.len(), noun), marks, ..Lane::default() }
}

fn daily(label: &str, bars: Vec<(DateTime<Utc>, u32)>, noun: &str) -> Lane {
    let total: u32 = bars.iter().map(|(_, count)| count).sum();
    Lane { label: label.into(), summary: count(total, noun), bars, ..Lane::default() }
}
