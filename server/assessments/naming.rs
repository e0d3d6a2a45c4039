//! Puts names and cause lines to the indices and ids of a judgement.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_findings::history::Time;
use rapsheet_ingest::job::EventKind;
use rapsheet_ingest::nodes::{Hostlist, NodeName};

use super::assessment::Contents;
use super::models::{Conclusion, Finding, Incident, NodeToCheck, Outcome, SignatureName, Standing};
use super::{CitedRun, Effect, Verdict};
use crate::base::paging::MAX_INNER_LIST;
use crate::nodes::Directory;
use crate::nodes::events::NodeEvent;

/// How many runs an incident or an outcome cites.
pub const EXAMPLES: usize = 100;

pub fn time(seconds: Time) -> DateTime<Utc> {
    DateTime::from_timestamp(seconds, 0).unwrap_or_default()
}

pub struct Naming {
    pub directory: Directory,
    pub signatures: Vec<SignatureName>,
    pub runs: HashMap<i64, CitedRun>,
    pub events: HashMap<i64, NodeEvent>,
}

impl Naming {
    pub fn contents(self, judged: rapsheet_findings::Assessment) -> Contents {
        let exclude = self.exclude_list(&judged);
        let to_check =
            judged.to_check.into_iter().map(|check| self.to_check(check, &judged.standings)).collect();
        let accused = judged.standings.iter().enumerate();
        let accused =
            accused.filter_map(|(node, standing)| Some((self.name(node), standing.finding?))).collect();
        let standings = judged.standings.into_iter().enumerate();
        let mut standings =
            standings.map(|(node, standing)| self.standing(node, standing, &judged.findings)).collect_vec();
        for rapsheet_findings::Outcome { event, .. } in
            judged.outcomes.iter().filter(|o| o.effect == Effect::Relapsed)
        {
            let standing = &mut standings[event.node];
            standing.relapsed |=
                event.kind != EventKind::Returned && standing.afresh_since == Some(time(event.at));
        }
        let conclusions = judged.conclusions.into_iter().sorted_by_key(|c| std::cmp::Reverse(c.failures));
        Contents {
            findings: judged.findings.into_iter().map(|finding| self.finding(finding)).collect(),
            gone: judged.gone.into_iter().map(|finding| self.finding(finding)).collect(),
            to_check,
            incidents: judged.incidents.into_iter().map(|incident| self.incident(incident)).collect(),
            outcomes: judged.outcomes.into_iter().filter_map(|outcome| self.outcome(outcome)).collect(),
            conclusions: conclusions.filter_map(|conclusion| self.conclusion(conclusion)).collect(),
            exclude,
            standings: standings.into_iter().map(|standing| (standing.node.clone(), standing)).collect(),
            accused,
        }
    }

    /// `sbatch --exclude` refuses a host that the scheduler does not know, such as a storage server.
    fn exclude_list(&self, judged: &rapsheet_findings::Assessment) -> Hostlist {
        let offenders = judged.findings.iter().filter(|finding| finding.verdict == Verdict::Offender);
        let may_run_jobs = |&node: &usize| !judged.sees_fleet || self.directory.nodes()[node].scheduled;
        self.hostlist(&offenders.flat_map(|finding| finding.nodes.clone()).filter(may_run_jobs).collect_vec())
    }

    fn finding(&self, finding: rapsheet_findings::Finding) -> Finding {
        let runs = self.runs(&finding.runs, MAX_INNER_LIST);
        let faults = finding.faults.iter().take(MAX_INNER_LIST).filter_map(|id| self.events.get(id));
        Finding {
            nodes: self.names(&finding.nodes),
            node_count: finding.nodes.len(),
            hostlist: self.hostlist(&finding.nodes),
            rerun_on: finding.halves.iter().map(|half| self.hostlist(half)).collect(),
            place: finding.place,
            verdict: finding.verdict,
            pattern: finding.pattern,
            status: finding.status,
            strength: (finding.strength * 10.0).round() / 10.0,
            reason: finding.reason,
            next_step: finding.next_step,
            jobs: runs.iter().map(|run| &run.job_id).unique().cloned().collect(),
            runs,
            job_count: finding.runs.len(),
            faults: faults.cloned().collect(),
            fault_count: finding.faults.len(),
            signatures: self.signatures(&finding.signatures),
            node_hours_lost: finding.node_hours_lost,
            first_seen: time(finding.first_seen),
            last_seen: time(finding.last_seen),
            out_since: finding.out_since.map(time),
        }
    }

    fn to_check(
        &self,
        check: rapsheet_findings::ToCheck,
        standings: &[rapsheet_findings::Standing],
    ) -> NodeToCheck {
        NodeToCheck {
            node: self.name(check.node),
            reason: check.reason,
            hardware_errors: check.errors,
            at: time(check.at),
            signature: self.signatures[check.signature].clone(),
            run: check.run.and_then(|id| self.runs.get(&id).cloned()),
            fault: check.fault.and_then(|id| self.events.get(&id).cloned()),
            clean_jobs_since: check.clean_jobs_since,
            out_since: standings[check.node].out_since.map(time),
        }
    }

    fn incident(&self, incident: rapsheet_findings::Incident) -> Incident {
        Incident {
            from: time(incident.from),
            to: time(incident.to),
            summary: incident.summary,
            signatures: self.signatures(&incident.signatures),
            runs: self.runs(&incident.runs, EXAMPLES),
            job_count: incident.runs.len(),
            user_count: incident.user_count,
            node_hours_lost: incident.node_hours_lost,
        }
    }

    fn standing(
        &self,
        node: usize,
        standing: rapsheet_findings::Standing,
        findings: &[rapsheet_findings::Finding],
    ) -> Standing {
        let accusation = || standing.finding.map(|finding| findings[finding].reason.clone());
        Standing {
            node: self.name(node),
            concern: standing.concern,
            reason: standing.why_not.or_else(accusation).unwrap_or_default(),
            counted_from: time(standing.since + 1),
            jobs: standing.jobs,
            failed_jobs: standing.failed_jobs,
            failures_here: standing.failures_here,
            hardware_errors: standing.hardware_errors,
            peers_average: standing.peers_average,
            out_since: standing.out_since.map(time),
            afresh_since: standing.reset.map(|(_, at)| time(at)),
            clean_jobs_since: standing.clean_jobs_since_reset,
            relapsed: false,
        }
    }

    fn conclusion(&self, conclusion: rapsheet_findings::Conclusion) -> Option<Conclusion> {
        let SignatureName { id, title } = self.signatures[conclusion.signature].clone();
        Some(Conclusion {
            signature_id: id?,
            title,
            follows: conclusion.follows,
            evidence: conclusion.evidence,
            nodes: self.names(&conclusion.nodes),
            node_count: conclusion.nodes.len(),
            job_count: conclusion.failures,
        })
    }

    fn outcome(&self, outcome: rapsheet_findings::Outcome) -> Option<Outcome> {
        Some(Outcome {
            event: self.events.get(&outcome.event.id)?.clone(),
            signature: outcome.signature.map(|signature| self.signatures[signature].clone()),
            effect: outcome.effect,
            summary: outcome.summary,
            runs: self.runs(&outcome.runs, EXAMPLES),
            job_count: outcome.runs.len(),
            last_failed: outcome.last_failed.map(time),
            clean_jobs: outcome.clean_jobs,
        })
    }

    fn name(&self, node: usize) -> NodeName {
        self.directory.nodes()[node].name.clone()
    }

    fn names(&self, nodes: &[usize]) -> Vec<NodeName> {
        nodes.iter().take(MAX_INNER_LIST).map(|&node| self.name(node)).collect()
    }

    fn hostlist(&self, nodes: &[usize]) -> Hostlist {
        Hostlist::fold_sorted(nodes.iter().map(|&node| &self.directory.nodes()[node].scheduler_name))
    }

    fn runs(&self, ids: &[i64], most: usize) -> Vec<CitedRun> {
        ids.iter().take(most).filter_map(|id| self.runs.get(id).cloned()).collect()
    }

    fn signatures(&self, signatures: &[usize]) -> Vec<SignatureName> {
        signatures.iter().take(MAX_INNER_LIST).map(|&signature| self.signatures[signature].clone()).collect()
    }
}
