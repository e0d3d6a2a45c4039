//! Gathers explanations into troubles, each of which may become a finding or an incident.

mod bystanders;
mod ending;
mod joining;
mod verdict;

use std::ops::Range;

use itertools::Itertools;

use crate::NodeSet;
use crate::history::{Run, Time};
use crate::model::{self, Evidence, Explanation, LARGEST_GROUP, PartKind, Symptom, Victim};
use crate::observation::Observation;
use crate::scope::Scope;

/// One or more explanations that blame the same nodes.
pub struct Trouble {
    /// The part of its strongest explanation.
    pub part: PartKind,
    pub nodes: NodeSet,
    /// Strongest first.
    pub explanations: Vec<Explanation>,
    pub standing: Sureness,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sureness {
    /// Too weak to list, and too strong to blame its victims' owners.
    Possible,
    Likely,
    Incident,
}

/// What the evidence of one window comes to.
pub struct Analysis<'a> {
    pub scope: &'a Scope<'a>,
    pub evidence: &'a Evidence<'a>,
    pub troubles: Vec<Trouble>,
    /// For each observation, the likely trouble or the incident that accounts for it.
    trouble_of: Vec<Option<usize>>,
}

impl Explanation {
    pub fn cited(&self) -> impl DoubleEndedIterator<Item = &Victim> + Clone {
        self.episode.cited()
    }

    pub fn votes(&self) -> impl DoubleEndedIterator<Item = &Victim> + Clone {
        self.cited().filter(|victim| victim.voice.is_some())
    }

    pub fn most_votes(&self, which: impl Fn(&Victim) -> bool) -> bool {
        2 * self.votes().filter(|victim| which(victim)).count() > self.votes().count()
    }
}

impl<'a> Analysis<'a> {
    pub fn new(evidence: &'a Evidence<'a>) -> Self {
        let scope = evidence.scope;
        let mut analysis =
            Self { scope, evidence, troubles: Vec::new(), trouble_of: vec![None; scope.observations.len()] };
        let troubles = model::explain(evidence).into_iter().map(|explanation| {
            let part = evidence.parts[explanation.episode.part].kind.clone();
            let is_everywhere =
                part == PartKind::Cluster && 2 * explanation.nodes.len() >= scope.node_count();
            let is_likely = analysis.is_likely(&explanation, Time::MAX)
                && analysis.can_be_shown(&explanation)
                && !analysis.is_a_bystander(&explanation);
            let standing = match is_likely {
                true if is_everywhere => Sureness::Incident,
                true => Sureness::Likely,
                false => Sureness::Possible,
            };
            Trouble { part, nodes: explanation.nodes.clone(), explanations: vec![explanation], standing }
        });
        let troubles = analysis.join(troubles.collect());
        for (index, trouble) in troubles.iter().enumerate().filter(|(_, t)| t.standing != Sureness::Possible)
        {
            for observation in analysis.observations_of(&trouble.explanations) {
                analysis.trouble_of[observation] = Some(index);
            }
        }
        Self { troubles, ..analysis }
    }

    pub fn symptom(&self, victim: &Victim) -> &'a Symptom {
        &self.evidence.symptoms[victim.symptom]
    }

    pub fn observation(&self, victim: &Victim) -> &'a Observation<'a> {
        self.evidence.observation(victim)
    }

    /// Those that the explanations cite, in time order.
    pub fn observations_of<'e>(&self, explanations: impl IntoIterator<Item = &'e Explanation>) -> Vec<usize> {
        let victims = explanations.into_iter().flat_map(Explanation::cited);
        victims.flat_map(|victim| self.symptom(victim).observations()).sorted().collect()
    }

    /// The likely trouble or the incident that accounts for an observation, with its index.
    pub fn trouble_of(&self, observation: usize) -> Option<(usize, &Trouble)> {
        self.trouble_of[observation].map(|index| (index, &self.troubles[index]))
    }

    /// Whether an incident or a fault of many nodes accounts for an observation.
    pub fn has_shared_cause(&self, observation: usize) -> bool {
        self.trouble_of(observation).is_some_and(|(_, trouble)| trouble.is_shared())
    }

    /// The runs on any of these nodes, in order.
    pub fn runs_on(&self, nodes: &NodeSet) -> Vec<&'a Run> {
        let runs = nodes.iter().flat_map(|node| &self.evidence.parts[node].runs).sorted_unstable().dedup();
        runs.map(|&run| self.scope.runs[run as usize]).collect()
    }

    /// How many passing runs began on a node in a stretch of time.
    pub fn passes_on(&self, node: usize, from: Time, before: Time) -> usize {
        let runs = self.evidence.parts[node].runs.iter().map(|&run| self.scope.runs[run as usize]);
        runs.filter(|run| run.passed()).map(|run| run.times.begun_in(from, before)).sum()
    }

    /// From its first victim to its last.
    pub fn stretch(&self, explanation: &Explanation) -> Range<Time> {
        let times = explanation.cited().map(|victim| self.symptom(victim).at);
        times.minmax().into_option().map_or(0..0, |(first, last)| first..last)
    }
}

impl Trouble {
    /// Whether it is more than the fault of one node.
    pub fn is_shared(&self) -> bool {
        !matches!(self.part, PartKind::Node(_)) || self.nodes.len() > LARGEST_GROUP
    }

    pub fn log_odds(&self) -> f64 {
        self.explanations.iter().map(|explanation| explanation.log_odds).fold(f64::MIN, f64::max)
    }
}
