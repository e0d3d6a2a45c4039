//! The troubles that stand, as staff see them.

use std::cmp::Reverse;
use std::f64::consts::LN_10;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::history::{DAY, Time};
use crate::model::{Explanation, Kind, Mode, PartKind, Place};
use crate::observation::Observation;
use crate::reason;
use crate::scope::Scope;
use crate::trouble::{Analysis, Sureness, Trouble};

/// The next step for a finding whose nodes are drained, and for one whose nodes have only just returned.
pub const OUT_OF_SERVICE: &str =
    "It is out of service. Record a repair when it is mended, or clear it if it proves sound.";
pub const BACK_IN_SERVICE: &str = "It is back in service. Watch its next jobs.";
/// A finding's status compares it with what stood this much earlier.
const LOOK_BACK: Time = 7 * DAY;

/// How sure a finding is.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, ToSchema, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// Sure enough to keep jobs off it.
    Offender,
    /// Likely bad.
    Suspect,
    /// Something that these nodes share is at fault, or one among too many to accuse.
    Region,
}

/// How the nodes of a finding fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize, Serialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Pattern {
    /// Hardware errors name it.
    Loud,
    /// Errors that look like the program's follow it.
    Disguised,
    /// No log names it, but it is common to the failed allocations.
    Silent,
    /// It kills jobs as they start: a black hole.
    Streak,
    /// The nodes of a blade, chassis, cabinet or switch fail together.
    Place,
    /// Many nodes began to fail alike at one time, as after a rollout.
    Rollout,
}

/// A finding beside those of a week earlier.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize, Serialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = FindingStatus)]
pub enum Status {
    New,
    Continuing,
    /// The same fault is back after a repair.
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
    /// Two halves to rerun on, if one of its nodes is at fault and nothing says which.
    pub halves: Vec<Vec<usize>>,
}

/// The findings that stand, and those that stood a week ago and no longer do.
pub fn all(analysis: &Analysis) -> (Vec<Finding>, Vec<Finding>) {
    let (scope, then) = (analysis.scope, analysis.scope.window.to - LOOK_BACK);
    let (mut findings, mut gone) = (Vec::new(), Vec::new());
    for trouble in analysis.troubles.iter().filter(|trouble| trouble.standing == Sureness::Likely) {
        let (now, before) = (analysis.ongoing(trouble, Time::MAX), analysis.ongoing(trouble, then));
        let is_continuing = now.iter().any(|&now| before.iter().any(|&before| std::ptr::eq(now, before)));
        let status = match (now.is_empty(), before.is_empty()) {
            (true, true) => continue,
            (true, false) => Status::Gone,
            _ if !is_continuing
                && now.iter().any(|explanation| analysis.is_relapse(trouble, explanation)) =>
            {
                Status::Relapsed
            }
            (false, false) => Status::Continuing,
            (false, true) => Status::New,
        };
        match status {
            Status::Gone => gone.push(Finding::new(analysis, trouble, &before, status)),
            _ => findings.push(Finding::new(analysis, trouble, &now, status)),
        }
    }
    findings.sort_by(|a, b| a.verdict.cmp(&b.verdict).then(b.strength.total_cmp(&a.strength)));
    // A node is in one accusation at most.
    let mut is_accused = vec![false; scope.node_count()];
    let mut is_first = |finding: &Finding| {
        let is_first = !finding.nodes.iter().any(|&node| is_accused[node]);
        if is_first && finding.verdict != Verdict::Region {
            finding.nodes.iter().for_each(|&node| is_accused[node] = true);
        }
        is_first || finding.verdict == Verdict::Region
    };
    findings.retain(&mut is_first);
    gone.retain(is_first);
    (findings, gone)
}

impl Finding {
    fn new(analysis: &Analysis, trouble: &Trouble, explanations: &[&Explanation], status: Status) -> Self {
        let (scope, strongest) = (analysis.scope, explanations[0]);
        let observations = analysis.observations_of(explanations.iter().copied());
        let observations = observations.into_iter().map(|index| &scope.observations[index]).collect_vec();
        let out_times: Option<Vec<_>> =
            trouble.nodes.iter().map(|node| scope.service[node].out_since).collect();
        let mut finding = Self {
            nodes: trouble.nodes.iter().collect(),
            verdict: analysis.verdict(trouble, explanations),
            pattern: pattern(analysis, trouble, strongest),
            place: if let PartKind::Place(place) = &trouble.part { Some(place.clone()) } else { None },
            status,
            strength: (strongest.log_odds / LN_10).min(99.0),
            reason: String::new(),
            next_step: String::new(),
            runs: observations.iter().rev().filter_map(|observation| observation.run_id()).collect(),
            faults: observations.iter().rev().filter_map(|observation| observation.fault_id()).collect(),
            signatures: by_frequency(&observations),
            node_hours_lost: observations.iter().fold(0.0, |sum, observation| sum + observation.node_hours()),
            first_seen: observations[0].at,
            last_seen: observations[observations.len() - 1].at,
            out_since: out_times.and_then(|times| times.into_iter().max()),
            halves: if matches!(trouble.part, PartKind::Node(_)) { halves(strongest) } else { Vec::new() },
        };
        finding.reason = reason::of(analysis, trouble, explanations, &finding, &observations);
        finding.next_step = finding.next_step(scope, analysis.is_relapse(trouble, strongest));
        finding
    }

    fn next_step(&self, scope: &Scope, is_relapse: bool) -> String {
        if self.status == Status::Gone {
            let resets = self.nodes.iter().filter_map(|&node| scope.service[node].reset);
            return match resets.filter(|&(_, at)| at >= self.last_seen).max_by_key(|&(_, at)| at) {
                Some((kind, at)) => format!("Nothing: {kind} on {}.", scope.history.date(at)),
                None => "Nothing: its work since has been clean.".into(),
            };
        }
        let step = match (self.verdict, self.pattern) {
            _ if self.out_since.is_some() => OUT_OF_SERVICE,
            (_, Pattern::Place) => {
                "Check what these nodes share: the switch and its cables, power and cooling."
            }
            (_, Pattern::Rollout) => "Find what these nodes share that the others lack, and undo or mend it.",
            (Verdict::Region, _) => {
                "Rerun a failing job on each half; the half that fails holds the bad node."
            }
            _ if self.nodes.len() > 1 => {
                "Run diagnostics on each of these nodes, or rerun a failing job on each half of them."
            }
            (Verdict::Offender, _) if is_relapse => {
                "Drain it, and tell whoever repaired it that the fault is back."
            }
            (Verdict::Offender, Pattern::Streak) => {
                "Drain it now: it will go on taking jobs and killing them."
            }
            (Verdict::Offender, Pattern::Loud) => "Drain it, run the vendor's diagnostics and open a ticket.",
            (Verdict::Offender, _) => {
                "Drain it, and stress its memory, GPUs and links or rerun a failed job on it."
            }
            _ if is_relapse => {
                "Run diagnostics on it, and tell whoever repaired it that it has failed again."
            }
            (_, Pattern::Streak) => "Run a test job on it now, and check its mounts, disks and drivers.",
            _ => "Run diagnostics on it when it is next idle, and read its kernel log.",
        };
        step.into()
    }
}

fn pattern(analysis: &Analysis, trouble: &Trouble, explanation: &Explanation) -> Pattern {
    let most = |which: &dyn Fn(&Observation, Kind) -> bool| {
        explanation.most_votes(|vote| which(analysis.observation(vote), analysis.symptom(vote).kind))
    };
    match trouble.part {
        PartKind::Place(_) => Pattern::Place,
        PartKind::Change(_) | PartKind::Cluster => Pattern::Rollout,
        PartKind::Node(_) if explanation.episode.mode == Mode::AtLaunch => Pattern::Streak,
        PartKind::Node(node) if !most(&|observation, _| observation.origin.contains(node)) => Pattern::Silent,
        PartKind::Node(_) if most(&|_, kind| kind == Kind::Hardware) => Pattern::Loud,
        PartKind::Node(_) => Pattern::Disguised,
    }
}

/// The nodes in order, cut where half of the suspicion lies on either side.
fn halves(explanation: &Explanation) -> Vec<Vec<usize>> {
    let (nodes, shares): (Vec<_>, Vec<_>) =
        explanation.alternatives.iter().copied().sorted_by_key(|a| a.0).unzip();
    if nodes.len() < 2 {
        return Vec::new();
    }
    let middles = shares.iter().scan(0.0, |sum, share| {
        *sum += share;
        Some(*sum - share / 2.0)
    });
    let cut = middles.take_while(|&sum| sum < explanation.coverage / 2.0).count().clamp(1, nodes.len() - 1);
    vec![nodes[..cut].to_vec(), nodes[cut..].to_vec()]
}

pub fn by_frequency(observations: &[&Observation]) -> Vec<usize> {
    let counts = observations.iter().counts_by(|observation| observation.signature).into_iter();
    counts
        .sorted_by_key(|&(signature, count)| (Reverse(count), signature))
        .map(|(signature, _)| signature)
        .collect()
}
