//! Findings, worded so that they can be pasted into a ticket.

use std::cmp::Reverse;

use itertools::Itertools;
use rapsheet_ingest::job::EventKind;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::evidence::Channel;
use crate::history::Time;
use crate::scope::{Observation, Scope, Source};
use crate::verdicts::{Analysis, Candidate, Pattern, Place, Verdict};
use crate::wording::{average, count};

/// The next step for a finding whose nodes are drained, and for one whose nodes have only just returned.
pub const OUT_OF_SERVICE: &str =
    "It is out of service. Record a repair when it is mended, or clear it if it proves sound.";
pub const BACK_IN_SERVICE: &str = "It is back in service. Watch its next jobs.";

/// A finding beside those of an earlier window.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize, Serialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = FindingStatus)]
pub enum Status {
    New,
    Continuing,
    /// Listed although it has been repaired or cleared.
    Relapsed,
    /// Listed then, and not now.
    Gone,
}

#[derive(Debug, Clone)]
pub struct Finding {
    pub nodes: Vec<usize>,
    pub verdict: Verdict,
    pub pattern: Pattern,
    pub place: Option<Place>,
    pub status: Status,
    pub strength: f64,
    pub reason: String,
    pub next_step: String,
    /// Ids of runs and of fault events, newest first.
    pub runs: Vec<i64>,
    pub faults: Vec<i64>,
    /// The most frequent first.
    pub signatures: Vec<usize>,
    pub node_hours_lost: f64,
    pub first_seen: Time,
    pub last_seen: Time,
    /// When the last of its nodes was drained, if all are out.
    pub out_since: Option<Time>,
    /// How many of `nodes` make the first of two halves to rerun on.
    pub first_half: usize,
}

impl Finding {
    pub(super) fn new(scope: &Scope, analysis: &Analysis, candidate: &Candidate) -> Self {
        let observations = candidate.all_observations().map(|index| &scope.observations[index]).collect_vec();
        let runs = || observations.iter().rev().filter_map(|observation| observation.run());
        let fault = |observation: &&Observation| match observation.source {
            Source::Fault(event) => Some(event.id),
            Source::Run(_) => None,
        };
        let out_times: Option<Vec<_>> =
            candidate.nodes.iter().map(|node| scope.service[node].out_since).collect();
        let mut finding = Self {
            nodes: candidate.nodes.iter().collect(),
            verdict: candidate.verdict,
            pattern: candidate.pattern,
            place: candidate.place.clone(),
            status: Status::New,
            strength: candidate.strength,
            reason: String::new(),
            next_step: String::new(),
            runs: runs().map(|run| run.id).collect(),
            faults: observations.iter().rev().filter_map(fault).collect(),
            signatures: by_frequency(&observations),
            node_hours_lost: runs().fold(0.0, |sum, run| sum + run.node_hours()),
            first_seen: observations[0].at,
            last_seen: observations[observations.len() - 1].at,
            out_since: out_times.and_then(|times| times.into_iter().max()),
            first_half: candidate.first_half,
        };
        finding.reason = finding.reason(scope, analysis, candidate);
        finding.next_step = finding.next_step(scope);
        finding
    }

    fn reason(&self, scope: &Scope, analysis: &Analysis, candidate: &Candidate) -> String {
        let observations =
            candidate.observations.iter().map(|&index| &scope.observations[index]).collect_vec();
        let (history, node) = (scope.history, self.nodes[0]);
        let titles = history.titles(&by_frequency(&observations));
        let users = match observations.iter().filter_map(|observation| observation.user()).unique().count() {
            0 => String::new(),
            1 => ", striking one user".into(),
            users => format!(", striking {}", count(users, "user")),
        };
        let jobs = analysis.workload.work[node].jobs as usize;
        let work = if scope.sees_all_work && jobs >= self.runs.len().max(1) {
            format!("in {} since {}", count(jobs, "job"), history.date(scope.periods[node].since + 1))
        } else {
            format!("since {}", history.date(self.first_seen))
        };
        let peers = |channel| match self.peers_average(scope, analysis, channel) {
            Some(value) => format!("; its peers average {}", average(value)),
            None => String::new(),
        };
        let failures = |noun| format!("{} ({titles})", count(candidate.count, noun));
        let mut reason = match (self.pattern, &self.place) {
            (_, Some(Place { level, label })) => {
                let struck =
                    self.nodes.iter().filter(|&&node| observations.iter().any(|o| o.origin.contains(node)));
                format!(
                    "{} on {} of {level} {label} since {}, too many in one place for chance.",
                    failures("hardware error"),
                    count(struck.count(), "node"),
                    history.date(self.first_seen)
                )
            }
            (Pattern::Streak, _) => format!(
                "{} in a row from {}{users}, with no success between them.",
                failures("failed job"),
                history.format(observations[0].at, "%-d %B %Y %H:%M %Z")
            ),
            (Pattern::Disguised, _) => {
                format!("{} arose here {work}{users}{}.", failures("failure"), peers(Channel::Disguised))
            }
            (Pattern::Silent, _) if self.nodes.len() == 1 => format!(
                "No log names it, but it is common to {} {work}{users}{}.",
                failures("failure"),
                peers(Channel::Silent)
            ),
            (Pattern::Silent, _) => format!(
                "No log names them, but they are common to {} since {}{users}.",
                failures("failure"),
                history.date(self.first_seen)
            ),
            _ => format!("{} {work}{users}{}.", failures("hardware error"), peers(Channel::Loud)),
        };
        if candidate.rests_on_one_user {
            reason += " This rests on one user's logs, and a job can print anything, so it is only a suspect \
                       until another user, the scheduler or a fault event agrees.";
        }
        if !candidate.further.is_empty() {
            reason +=
                &format!(" The case also rests on {}.", count(candidate.further.len(), "other failure"));
        }
        if self.nodes.len() > 1 && self.place.is_none() {
            reason += &format!(" The evidence cannot tell these {} apart.", count(self.nodes.len(), "node"));
        }
        if observations.iter().any(|observation| observation.may_be_hang()) {
            reason += " The time limits count as possible hangs: those logs fell silent long before the end.";
        }
        if let Some((kind, at)) = scope.service[node].reset
            && self.nodes.len() == 1
        {
            reason += &format!(" All of this came after it was {kind} on {}.", history.date(at));
        }
        reason
    }

    /// How many such failures other nodes have for as much work. A few pasted logs cannot say.
    fn peers_average(&self, scope: &Scope, analysis: &Analysis, channel: Channel) -> Option<f64> {
        let node = self.nodes[0];
        if channel == Channel::Loud {
            let average =
                analysis.hardware.of_peers(scope, node, 0.0) * analysis.workload.watched_hours(node);
            return scope.knows_fleet_size.then_some(average);
        }
        let episodes = analysis.episodes.all.iter().filter(|episode| episode.channel == channel);
        let alike = episodes
            .map(|episode| &scope.observations[episode.observation])
            .filter(|o| self.signatures.contains(&o.signature));
        let touches: usize = alike.filter(|o| !o.touches().contains(node)).map(|o| o.touches().len()).sum();
        let busy = analysis.workload.work[node].busy_hours();
        let peers_busy = analysis.workload.work.iter().map(|work| work.busy_hours()).sum::<f64>() - busy;
        (busy > 0.0 && peers_busy > 0.0).then(|| touches as f64 * busy / peers_busy)
    }

    fn next_step(&self, scope: &Scope) -> String {
        let was_repaired = matches!(scope.service[self.nodes[0]].reset, Some((EventKind::Repaired, _)));
        let step = match (self.verdict, self.pattern) {
            _ if self.out_since.is_some() => OUT_OF_SERVICE,
            (_, Pattern::Place) => {
                "Check what these nodes share: power, cooling, the backplane and the switch."
            }
            (Verdict::Region, _) => {
                "Rerun a failing job on each half; the half that fails holds the bad node."
            }
            _ if self.nodes.len() > 1 => {
                "Run diagnostics on each of these nodes, or rerun a failing job on each half of them."
            }
            (Verdict::Offender, _) if was_repaired => {
                "Drain it, and tell whoever repaired it that the fault is back."
            }
            (Verdict::Offender, Pattern::Streak) => {
                "Drain it now: it will go on taking jobs and killing them."
            }
            (Verdict::Offender, Pattern::Loud) => "Drain it, run the vendor's diagnostics and open a ticket.",
            (Verdict::Offender, _) => "Drain it, and stress its memory and GPUs or rerun a failed job on it.",
            (Verdict::Suspect, _) if was_repaired => {
                "Run diagnostics on it, and tell whoever repaired it that it has failed again."
            }
            (Verdict::Suspect, _) => "Run diagnostics on it when it is next idle, and read its kernel log.",
        };
        step.into()
    }

    /// Whether two findings are about the same trouble.
    fn is_like(&self, other: &Self) -> bool {
        let shared = self.nodes.iter().filter(|node| other.nodes.binary_search(node).is_ok()).count();
        match (self.verdict, other.verdict) {
            (Verdict::Region, Verdict::Region) => shared * 2 > self.nodes.len().min(other.nodes.len()),
            (Verdict::Region, _) | (_, Verdict::Region) => false,
            _ => shared > 0,
        }
    }
}

fn by_frequency(observations: &[&Observation]) -> Vec<usize> {
    let counts = observations.iter().counts_by(|observation| observation.signature).into_iter();
    counts
        .sorted_by_key(|&(signature, count)| (Reverse(count), signature))
        .map(|(signature, _)| signature)
        .collect()
}

/// Gives each finding its status beside those that stood at `then`, and returns the ones now gone.
pub fn compare(scope: &Scope, findings: &mut [Finding], earlier: Vec<Finding>, then: Time) -> Vec<Finding> {
    let last_reset = |finding: &Finding| {
        let resets = finding.nodes.iter().filter_map(|&node| scope.service[node].reset);
        if finding.verdict == Verdict::Region { None } else { resets.max_by_key(|&(_, at)| at) }
    };
    for finding in findings.iter_mut() {
        let was_listed = earlier.iter().any(|before| before.is_like(finding));
        finding.status = match last_reset(finding) {
            Some((_, at)) if (at > then || !was_listed) && at < finding.last_seen => Status::Relapsed,
            _ if was_listed => Status::Continuing,
            _ => Status::New,
        };
    }
    let gone = earlier.into_iter().filter(|before| !findings.iter().any(|finding| finding.is_like(before)));
    let gone = gone.map(|before| {
        let next_step = match last_reset(&before).filter(|&(_, at)| at > then) {
            Some((kind, at)) => format!("Nothing: {kind} on {}.", scope.history.date(at)),
            None => "Nothing: the evidence no longer holds.".into(),
        };
        Finding { status: Status::Gone, next_step, ..before }
    });
    gone.collect()
}
