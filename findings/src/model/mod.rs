//! One explanation for every kind of trouble: the episode, a stretch of time in which one part killed jobs.
//! docs/method.md explains it.

mod contested;
mod controls;
mod episode;
mod fault;
mod ledger;
mod narrow;
mod parts;
mod scan;
mod search;
mod symptoms;
mod timeline;
mod users;
mod voices;
mod votes;

use controls::Controls;
pub use episode::{Episode, Victim};
pub use fault::Mode;
use itertools::Itertools;
use parts::Part;
pub use parts::{PartKind, Parts, Place};
pub use search::explain;
pub use symptoms::{Error, Kind, LAUNCH, Symptom};
pub use timeline::exposure_within;
pub use voices::{Voice, Voices};

use crate::history::Node;
use crate::observation::Observation;
use crate::scope::Scope;
use crate::{NodeSet, threads};

/// The most nodes that a suspect finding may name.
pub const LARGEST_GROUP: usize = 8;

/// The evidence of one window, arranged for weighing.
pub struct Evidence<'a> {
    pub scope: &'a Scope<'a>,
    pub voices: Voices,
    /// In the order of their times.
    pub symptoms: Vec<Symptom>,
    pub parts: Parts,
    /// For each of the scope's runs, its share of one trial of the whole cluster.
    trial_shares: Vec<f32>,
    /// The share of the symptoms, repeats aside, of which no message is known.
    pub unexplained_share: f64,
    /// For each node.
    families: Vec<usize>,
}

/// An episode that has won its victims against all rivals.
pub struct Explanation {
    pub episode: Episode,
    /// The logarithm of the odds that it or a rival is real.
    pub log_odds: f64,
    /// The fewest nodes that hold most of the suspicion.
    pub nodes: NodeSet,
    /// The share of the suspicion that they hold.
    pub coverage: f64,
    /// Each of those nodes with its share, if it is a single node that is at fault.
    pub alternatives: Vec<(usize, f64)>,
    /// Job-hours that are assumed on its part for each hour, for errors that come from no known job.
    pub unseen_jobs: f64,
}

impl<'a> Evidence<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Self {
        let (mut parts, (voices, symptoms)) = threads::both(
            || Parts::new(scope),
            || {
                let voices = Voices::new(scope);
                let symptoms = symptoms::all(scope, &voices);
                (voices, symptoms)
            },
        );
        parts.add_symptoms(scope, &symptoms);
        let votes = symptoms.iter().filter(|symptom| !symptom.is_repeat_anywhere);
        let unexplained = votes.clone().filter(|symptom| symptom.kind == Kind::Unexplained).count();
        Self {
            scope,
            unexplained_share: unexplained as f64 / votes.count().max(1) as f64,
            trial_shares: voices.trial_shares(scope),
            families: families(&scope.history.nodes),
            voices,
            symptoms,
            parts,
        }
    }

    /// How much of a trial of this part a run is, whether it fails or not.
    fn weight(&self, part: &Part, run: usize) -> f64 {
        if part.kind == PartKind::Cluster { self.trial_shares[run].into() } else { 1.0 }
    }

    pub fn observation(&self, victim: &Victim) -> &'a Observation<'a> {
        &self.scope.observations[self.symptoms[victim.symptom].observation]
    }

    /// Whether a log names one node for it, or its job had no other.
    pub fn is_on_one_node(&self, victim: &Victim) -> bool {
        self.observation(victim).touches().len() == 1
    }

    /// The node that it names for being at fault. Either end of a link may be named, and so may a job's first node.
    pub fn singles_out(&self, symptom: &Symptom) -> Option<usize> {
        let observation = &self.scope.observations[symptom.observation];
        let head = observation.failed_run().and_then(|failed| failed.failure.head);
        observation.origin.only().filter(|&node| match symptom.kind {
            Kind::Hardware => true,
            Kind::Network => false,
            _ => Some(node) != head,
        })
    }

    pub fn is_a_beginners(&self, symptom: &Symptom) -> bool {
        let observation = &self.scope.observations[symptom.observation];
        self.voices.is_beginner(observation.user(), observation.began())
    }

    pub fn commonest_kind(&self, episode: &Episode) -> Option<Kind> {
        let cited = episode.cited();
        let counts = cited.counts_by(|victim| self.symptoms[victim.symptom].kind);
        counts.into_iter().max_by_key(|&(kind, count)| (count, kind)).map(|(kind, _)| kind)
    }
}

/// Nodes that each have a name of their own are one family, or none would have any to be compared with.
fn families(nodes: &[Node]) -> Vec<usize> {
    let sizes = nodes.iter().counts_by(|node| node.family);
    nodes.iter().map(|node| if sizes[&node.family] == 1 { 0 } else { node.family + 1 }).collect()
}
