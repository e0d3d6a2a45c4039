//! Which case each finding and incident belongs to. Their nodes and times shift as evidence arrives, so
//! they are matched by overlap.

use std::collections::{BTreeSet, HashMap, HashSet};

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_findings::Component;

use super::{Tracked, by_node};
use crate::assessments::{Assessment, Effect, Finding, Incident, Pattern, SignatureName, Status, Verdict};
use crate::base::text::format::count;
use crate::cases::record::{CaseRecord, Evidence};
use crate::cases::steps::StepKind;
use crate::cases::{FEW_NODES, Source, Stage};
use crate::nodes::Directory;

/// A drain answers failures that are at most this old.
const LONGEST_DELAY: TimeDelta = TimeDelta::days(14);
/// How far the start and the end of an incident may move.
const INCIDENT_DRIFT: TimeDelta = TimeDelta::minutes(30);

/// One failure is too little for a finding, but enough to show that a repair has not held.
pub fn take_relapses(cases: &mut [Tracked], assessment: &Assessment) {
    let relapses = assessment.outcomes.iter().filter(|outcome| outcome.effect == Effect::Relapsed);
    let relapses: HashMap<_, _> = relapses.map(|outcome| (outcome.event.id, outcome.last_failed)).collect();
    for case in cases.iter_mut().filter(|case| case.is_few()) {
        let latest = case.service.event_ids.iter().filter_map(|id| *relapses.get(id)?).max();
        case.record.last_seen = case.record.last_seen.max(latest);
    }
}

pub fn take_findings(cases: &mut Vec<Tracked>, assessment: &Assessment, directory: &Directory) {
    let now = assessment.window.to;
    let nodes_of = |finding: &Finding| -> BTreeSet<_> {
        finding.hostlist.hosts().filter_map(|name| Some(directory.by_name(&name)?.index)).collect()
    };
    let findings = assessment.findings.iter().map(|finding| (finding, nodes_of(finding))).collect_vec();
    let holding = by_node(cases);
    let mut pairs = Vec::new();
    for (index, (finding, nodes)) in findings.iter().enumerate() {
        for (&place, shared) in nodes.iter().filter_map(|node| holding.get(node)).flatten().counts() {
            let case = &cases[place];
            let is_same_size = 2 * shared > nodes.len().max(case.nodes.len());
            if case.is_about(finding, is_same_size) {
                let (record, is_named) = (&case.record, case.record.evidence.is_some());
                let rank = (is_same_size, record.is_listed(), is_named, !case.is_bare(), record.began_at);
                pairs.push((rank, place, index));
            }
        }
    }
    // The best fits go first, so that an offender within a region does not take the region's case.
    let (mut case_of, mut taken, mut passed_over) = (HashMap::new(), HashSet::new(), HashSet::new());
    for (_, place, index) in pairs.into_iter().sorted().rev() {
        if !case_of.contains_key(&index) && taken.insert(place) {
            case_of.insert(index, place);
        } else {
            passed_over.insert(place);
        }
    }
    for (index, (finding, nodes)) in findings.into_iter().enumerate() {
        let place = case_of.get(&index).copied().unwrap_or_else(|| {
            let record =
                CaseRecord { began_at: finding.first_seen, ..CaseRecord::new(Source::Finding, now, "") };
            cases.push(Tracked::new(BTreeSet::new(), record));
            cases.len() - 1
        });
        taken.insert(place);
        cases[place].take_finding(finding, nodes, now);
    }
    let mut places = 0..;
    cases.retain_mut(|case| {
        let place = places.next().expect("it has no end");
        if taken.contains(&place) {
            return true;
        }
        if let Some(evidence) = &mut case.record.evidence {
            evidence.unlisted_at.get_or_insert(now);
        }
        // Its finding has become part of another.
        !(passed_over.contains(&place) && case.is_bare() && case.record.progress.stage == Stage::Open)
    });
}

pub fn take_incidents(cases: &mut Vec<Tracked>, assessment: &Assessment) {
    for incident in &assessment.incidents {
        let overlapping = cases.iter().positions(|case| case.overlaps(incident)).collect_vec();
        let kept =
            overlapping.iter().copied().min_by_key(|&place| cases[place].is_bare()).unwrap_or_else(|| {
                cases.push(Tracked::new(
                    BTreeSet::new(),
                    CaseRecord::new(Source::Incident, incident.from, ""),
                ));
                cases.len() - 1
            });
        let record = &mut cases[kept].record;
        record.reason.clone_from(&incident.summary);
        record.last_seen = Some(incident.to);
        record.evidence = Some(Evidence {
            named_at: incident.from,
            unlisted_at: Some(incident.to),
            first_seen: incident.from,
            last_seen: incident.to,
            signature_ids: ids(&incident.signatures).cloned().collect(),
            job_count: incident.job_count,
            node_hours_lost: incident.node_hours_lost.round(),
            ..Evidence::default()
        });
        // Two incidents have grown into one.
        for place in overlapping.into_iter().rev().filter(|&place| place != kept) {
            if cases[place].is_bare() {
                cases.remove(place);
            }
        }
    }
}

fn ids(signatures: &[SignatureName]) -> impl Iterator<Item = &String> {
    signatures.iter().filter_map(|signature| signature.id.as_ref())
}

impl Tracked {
    /// Whether a finding on some of its nodes is about its fault.
    fn is_about(&self, finding: &Finding, is_same_size: bool) -> bool {
        let (record, service) = (&self.record, &self.service);
        let back_at = service.back_at.filter(|&at| service.out.is_empty() && self.trouble_at() <= Some(at));
        let ended_at = back_at.or(record.progress.closed_at);
        let is_at_the_time = ended_at.is_none_or(|ended| {
            finding.first_seen <= ended
                && (record.evidence.is_some() || finding.last_seen >= record.began_at - LONGEST_DELAY)
        });
        let known = || record.evidence.iter().flat_map(|evidence| &evidence.signature_ids);
        let has_same_error = ids(&finding.signatures).any(|id| known().contains(id));
        if !has_same_error
            && record.evidence.is_some()
            && Component::differ(self.components(), finding.components())
        {
            return false;
        }
        let is_same_fault =
            has_same_error || (finding.status == Status::Relapsed && !service.repaired.is_empty());
        let may_change_size = (self.is_few() && finding.node_count <= FEW_NODES)
            || (record.evidence.is_some() && service.event_ids.is_empty());
        (is_at_the_time && (is_same_size || may_change_size)) || (is_same_size && is_same_fault)
    }

    fn take_finding(&mut self, finding: &Finding, nodes: BTreeSet<usize>, now: DateTime<Utc>) {
        let record = &mut self.record;
        if record.evidence.is_none() {
            self.news.push((StepKind::Named, now));
        }
        self.nodes = nodes;
        record.reason.clone_from(&finding.reason);
        record.last_seen = record.last_seen.max(Some(finding.last_seen));
        record.evidence = Some(Evidence {
            named_at: record.evidence.as_ref().map_or(now, |earlier| earlier.named_at),
            unlisted_at: None,
            first_seen: finding.first_seen,
            last_seen: finding.last_seen,
            place: match (&finding.place, finding.pattern) {
                (Some(place), _) => Some(format!("{} {}", place.level, place.label)),
                (None, Pattern::Rollout) => Some(format!("rollout on {}", count(finding.node_count, "node"))),
                (None, _) => None,
            },
            is_offender: finding.verdict == Verdict::Offender,
            is_continuing: finding.status == Status::Continuing,
            signature_ids: ids(&finding.signatures).cloned().collect(),
            components: finding.components(),
            job_count: finding.job_count,
            fault_count: finding.fault_count,
            node_hours_lost: finding.node_hours_lost.round(),
        });
    }

    fn overlaps(&self, incident: &Incident) -> bool {
        let is_near = |known: &Evidence| {
            known.first_seen <= incident.to + INCIDENT_DRIFT
                && incident.from <= known.last_seen + INCIDENT_DRIFT
        };
        self.record.source == Source::Incident && self.record.evidence.as_ref().is_some_and(is_near)
    }
}
