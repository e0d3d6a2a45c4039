//! The cases against nodes. Four rules bring them, and a node keeps its strongest.

mod counting;
mod leads;
mod places;
mod streaks;
mod witnesses;

use std::cmp::Reverse;

use itertools::Itertools;
pub use places::Place;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::evidence::{HardwareRates, Marks, search};
use crate::incidents::Outage;
use crate::scope::Scope;
use crate::workload::Workload;
use crate::{NodeSet, incidents};

/// The most nodes that one accusation may name.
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

#[derive(Debug, Clone)]
pub struct Case {
    pub nodes: NodeSet,
    pub verdict: Verdict,
    pub pattern: Pattern,
    pub place: Option<Place>,
    /// The decimal logarithm of the odds against chance, over the whole fleet.
    pub strength: f64,
    /// The sightings behind it, repeats included.
    pub sightings: Vec<usize>,
    /// How many of them are independent.
    pub count: usize,
    /// Sightings of another pattern that point at the same nodes.
    pub further: Vec<usize>,
    /// How many of its nodes, in order, hold half of the suspicion.
    pub first_half: usize,
    /// It has only one user's word, on a cluster that others share.
    pub rests_on_one_user: bool,
}

impl Case {
    /// In time order.
    pub fn all_sightings(&self) -> impl Iterator<Item = usize> {
        self.sightings.iter().merge(&self.further).copied()
    }

    fn new(nodes: NodeSet, verdict: Verdict, pattern: Pattern, odds: f64, sightings: Vec<usize>) -> Self {
        Self {
            verdict: if nodes.len() > LARGEST_GROUP { Verdict::Region } else { verdict },
            pattern,
            place: None,
            strength: odds.clamp(1e-99, 1e99).log10(),
            count: sightings.len(),
            sightings,
            further: Vec::new(),
            first_half: nodes.len() / 2,
            rests_on_one_user: false,
            nodes,
        }
    }
}

/// What the evidence of one window comes to.
pub struct Trial {
    pub workload: Workload,
    pub outages: Vec<Outage>,
    /// Which sightings an outage or a place accounts for.
    pub excused: Vec<bool>,
    pub marks: Marks,
    pub hardware: HardwareRates,
    /// Strongest first.
    pub cases: Vec<Case>,
}

impl Trial {
    pub fn hold(scope: &Scope) -> Self {
        let workload = Workload::measure(scope);
        let outages = incidents::find(scope);
        let mut excused = vec![false; scope.sightings.len()];
        outages.iter().flat_map(|outage| &outage.sightings).for_each(|&sighting| excused[sighting] = true);
        let mut cases = places::find(scope, &workload, &mut excused);

        let marks = Marks::collect(scope, &excused);
        let (leads, weights) = search(scope, &workload, &marks, leads::threshold(scope));
        let hardware = HardwareRates::new(scope, &workload, &marks, &weights);
        cases.extend(streaks::find(scope, &excused));
        cases.extend(leads::judge(scope, &marks, &leads));
        cases.extend(counting::hardware_errors(scope, &workload, &marks, &hardware));
        cases.extend(counting::unplaced_crashes(scope, &excused));
        cases.extend(counting::relapses(scope, &marks));
        witnesses::require_agreement(scope, &excused, &mut cases);
        Self { workload, outages, excused, marks, hardware, cases: strongest(scope, cases) }
    }
}

/// Keeps one case for each node and each region, which takes in the others against the same nodes.
fn strongest(scope: &Scope, mut cases: Vec<Case>) -> Vec<Case> {
    cases.sort_by_key(|case| (case.verdict, case.nodes.len(), Reverse(case.sightings.len())));
    let mut kept = Vec::<Case>::new();
    let mut case_of = vec![None::<usize>; scope.node_count()];
    for case in cases {
        let earlier = match case.verdict {
            Verdict::Region => kept.iter().position(|kept| kept.nodes == case.nodes),
            _ => case.nodes.iter().find_map(|node| case_of[node]),
        };
        match earlier.map(|earlier| &mut kept[earlier]) {
            Some(earlier) if earlier.nodes == case.nodes => {
                earlier.strength = earlier.strength.max(case.strength);
                earlier.further.extend(case.all_sightings());
            }
            Some(_) => {}
            None => {
                case.nodes.iter().for_each(|node| case_of[node] = Some(kept.len()));
                kept.push(case);
            }
        }
    }
    for case in &mut kept {
        case.sightings.sort_unstable();
        case.sightings.dedup();
        let is_further = |sighting: &usize| case.sightings.binary_search(sighting).is_err();
        case.further = case.further.iter().copied().filter(is_further).sorted().dedup().collect();
    }
    kept.sort_by(|a, b| a.verdict.cmp(&b.verdict).then(b.strength.total_cmp(&a.strength)));
    kept
}
