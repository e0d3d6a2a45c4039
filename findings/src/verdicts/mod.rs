//! Several rules each propose candidates for a finding, and a node keeps its strongest.

mod corroboration;
mod counting;
mod explanations;
mod places;
mod streaks;

use std::cmp::Reverse;

use itertools::Itertools;
pub use places::Place;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::evidence::{Episodes, HardwareRates, search};
use crate::incidents::Outage;
use crate::scope::Scope;
use crate::workload::Workload;
use crate::{NodeSet, incidents};

/// The most nodes that an offender or suspect finding may name.
pub const LARGEST_GROUP: usize = 8;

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
    /// Something is wrong among these nodes, but they are too many to accuse.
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
    /// It killed every job that it got.
    Streak,
    /// The nodes of a blade, chassis or cabinet fail together.
    Place,
}

/// A finding before it is worded.
#[derive(Debug, Clone)]
pub struct Candidate {
    pub nodes: NodeSet,
    pub verdict: Verdict,
    pub pattern: Pattern,
    pub place: Option<Place>,
    /// The decimal logarithm of the odds against chance, over the whole fleet.
    pub strength: f64,
    /// The observations behind it, repeats included.
    pub observations: Vec<usize>,
    /// How many of them are independent.
    pub count: usize,
    /// Observations of another pattern that point at the same nodes.
    pub further: Vec<usize>,
    /// How many of its nodes, in order, hold half of the suspicion.
    pub first_half: usize,
    /// It has only one user's word, on a cluster that others share.
    pub rests_on_one_user: bool,
}

impl Candidate {
    /// In time order.
    pub fn all_observations(&self) -> impl Iterator<Item = usize> {
        self.observations.iter().merge(&self.further).copied()
    }

    fn new(nodes: NodeSet, verdict: Verdict, pattern: Pattern, odds: f64, observations: Vec<usize>) -> Self {
        Self {
            verdict: if nodes.len() > LARGEST_GROUP { Verdict::Region } else { verdict },
            pattern,
            place: None,
            strength: odds.clamp(1e-99, 1e99).log10(),
            count: observations.len(),
            observations,
            further: Vec::new(),
            first_half: nodes.len() / 2,
            rests_on_one_user: false,
            nodes,
        }
    }
}

/// What the evidence of one window comes to.
pub struct Analysis {
    pub workload: Workload,
    pub outages: Vec<Outage>,
    /// Which observations an outage or a place accounts for.
    pub has_shared_cause: Vec<bool>,
    pub episodes: Episodes,
    pub hardware: HardwareRates,
    /// Strongest first.
    pub candidates: Vec<Candidate>,
}

impl Analysis {
    pub fn run(scope: &Scope) -> Self {
        let workload = Workload::measure(scope);
        let outages = incidents::find(scope);
        let mut has_shared_cause = vec![false; scope.observations.len()];
        outages
            .iter()
            .flat_map(|outage| &outage.observations)
            .for_each(|&observation| has_shared_cause[observation] = true);
        let mut candidates = places::find(scope, &workload, &mut has_shared_cause);

        let episodes = Episodes::collect(scope, &has_shared_cause);
        let (explanations, weights) = search(scope, &workload, &episodes, explanations::threshold(scope));
        let hardware = HardwareRates::new(scope, &workload, &episodes, &weights);
        candidates.extend(streaks::find(scope, &has_shared_cause));
        candidates.extend(explanations::candidates(scope, &episodes, &explanations));
        candidates.extend(counting::hardware_errors(scope, &workload, &episodes, &hardware));
        candidates.extend(counting::crashes_without_allocation(scope, &has_shared_cause));
        candidates.extend(counting::relapses(scope, &episodes));
        corroboration::require_agreement(scope, &has_shared_cause, &mut candidates);
        Self {
            workload,
            outages,
            has_shared_cause,
            episodes,
            hardware,
            candidates: strongest(scope, candidates),
        }
    }
}

/// Keeps one candidate for each node and each region, and merges the others for the same nodes into it.
fn strongest(scope: &Scope, mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    candidates.sort_by_key(|candidate| {
        (candidate.verdict, candidate.nodes.len(), Reverse(candidate.observations.len()))
    });
    let mut kept = Vec::<Candidate>::new();
    let mut candidate_of = vec![None::<usize>; scope.node_count()];
    for candidate in candidates {
        let earlier = match candidate.verdict {
            Verdict::Region => kept.iter().position(|kept| kept.nodes == candidate.nodes),
            _ => candidate.nodes.iter().find_map(|node| candidate_of[node]),
        };
        match earlier.map(|earlier| &mut kept[earlier]) {
            Some(earlier) if earlier.nodes == candidate.nodes => {
                earlier.strength = earlier.strength.max(candidate.strength);
                earlier.further.extend(candidate.all_observations());
            }
            Some(_) => {}
            None => {
                candidate.nodes.iter().for_each(|node| candidate_of[node] = Some(kept.len()));
                kept.push(candidate);
            }
        }
    }
    for candidate in &mut kept {
        candidate.observations.sort_unstable();
        candidate.observations.dedup();
        let is_further = |observation: &usize| candidate.observations.binary_search(observation).is_err();
        candidate.further = candidate.further.iter().copied().filter(is_further).sorted().dedup().collect();
    }
    kept.sort_by(|a, b| a.verdict.cmp(&b.verdict).then(b.strength.total_cmp(&a.strength)));
    kept
}
