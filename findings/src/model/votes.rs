//! One part's symptoms, with each burst of repeats as one vote.

use rapsheet_ingest::blame::CausedBy;

use super::controls::Chance;
use super::parts::{Part, PartKind};
use super::voices::{Bursts, Voice};
use super::{Evidence, Kind, Symptom};
use crate::history::HOUR;

/// The chance that a network error which names a node names the one at fault.
const NAMED_RIGHTLY: f64 = 0.5;

/// How much one voice can add to an episode's log odds, and the share that counts of what lies beyond.
#[derive(Clone, Copy)]
pub struct Cap {
    most: f64,
    beyond: f64,
}

const ONE_VOICE: Cap = Cap { most: 6.0, beyond: 0.2 };
/// However often a user fails all over the cluster, that says no more of the cluster.
const ONE_VOICE_OF_MANY_NODES: Cap = Cap { most: 6.0, beyond: 0.0 };
const A_CLASS: Cap = Cap { most: 4.0, beyond: 0.0 };

impl Cap {
    pub fn of(self, sum: f64) -> f64 {
        sum.min(self.most) + self.beyond * (sum - self.most).max(0.0)
    }
}

/// A symptom, as it bears on one part.
pub struct Vote<'a> {
    /// Its place among the part's symptoms.
    pub position: usize,
    pub symptom: &'a Symptom,
    /// The place of the symptom that it repeats. A repeat may be a victim, but adds nothing to a score.
    pub repeats: Option<usize>,
    /// Its run's share of a trial, and the same with those of its repeats within the hour.
    pub own_weight: f64,
    pub weight: f64,
    pub voice: Voice,
    /// None for an error that no job can bring upon itself.
    pub cap: Option<Cap>,
    pub chance: Chance,
    /// How much likelier it is to name the node that it names, if this part is at fault.
    pub pointing: f64,
    pub spans_nodes: bool,
}

/// `head_share` is the share of programs' errors that name the job's first node for being first.
pub fn of<'a>(
    evidence: &'a Evidence,
    part: &Part,
    chances: Vec<Chance>,
    is_explained: &[bool],
    head_share: f64,
) -> Vec<Vote<'a>> {
    let scope = evidence.scope;
    let mut votes = Vec::<Vote>::new();
    let mut bursts = Bursts::on(&part.kind);
    for (position, (&index, chance)) in part.symptoms.iter().zip(chances).enumerate() {
        let (index, symptom) = (index as usize, &evidence.symptoms[index as usize]);
        let observation = &scope.observations[symptom.observation];
        if is_explained[index] {
            continue;
        }
        let weight = symptom.run.map_or(1.0, |run| weight(evidence, part, symptom, run));
        let repeated = bursts.repeated(&evidence.voices, observation, symptom.kind, None, votes.len());
        let repeats = repeated.map(|vote| {
            let vote = &mut votes[vote];
            if symptom.at < vote.symptom.at + HOUR {
                vote.weight = (vote.weight + weight).min(1.0);
            }
            vote.position
        });
        let voice = evidence.voices.of(symptom.observation, observation);
        let cap = match (voice, &part.kind) {
            _ if observation.caused_by == CausedBy::Machine => None,
            (Voice::Class, _) => Some(A_CLASS),
            (_, PartKind::Node(_)) => Some(ONE_VOICE),
            _ => Some(ONE_VOICE_OF_MANY_NODES),
        };
        let pointing = pointing(evidence, part, symptom, head_share);
        let spans_nodes = symptom.run.is_some_and(|run| scope.runs[run].nodes.len() > 1);
        votes.push(Vote {
            position,
            symptom,
            repeats,
            own_weight: weight,
            weight,
            voice,
            cap,
            chance,
            pointing,
            spans_nodes,
        });
    }
    votes
}

/// No cap limits the machine's own errors. So where a lost file system kills an array, the place into which it was
/// packed must count its tasks as the whole cluster does, or it would seem the worse of the two.
fn weight(evidence: &Evidence, part: &Part, symptom: &Symptom, run: usize) -> f64 {
    let is_of_a_service = symptom.kind != Kind::Hardware
        && evidence.scope.observations[symptom.observation].caused_by == CausedBy::Machine;
    match part.kind {
        PartKind::Place(_) | PartKind::Change(_) if is_of_a_service => evidence.trial_shares[run].into(),
        _ => evidence.weight(part, run),
    }
}

/// How much likelier a failure is to name the nodes that it does, if this part is at fault.
fn pointing(evidence: &Evidence, part: &Part, symptom: &Symptom, head_share: f64) -> f64 {
    let observation = &evidence.scope.observations[symptom.observation];
    let Some(failed) = observation.failed_run().filter(|_| symptom.run.is_some()) else { return 1.0 };
    let (nodes, origin) = (&failed.run.nodes, &observation.origin);
    let inside = nodes.shared_with(&part.nodes) as f64 / nodes.len() as f64;
    if origin.is_empty() {
        // An error on every node needs a fault on every node.
        return if observation.is_blameless() && inside < 1.0 { 0.0 } else { 1.0 };
    }
    let mut by_chance = (inside * origin.len() as f64).max(1.0 / nodes.len() as f64);
    if symptom.kind != Kind::Hardware {
        let has_head = failed.failure.head.is_some_and(|head| part.nodes.contains(head));
        by_chance = by_chance * (1.0 - head_share) + if has_head { head_share } else { 0.0 };
    }
    let if_right = if origin.shared_with(&part.nodes) > 0 { 1.0 / by_chance.min(1.0) } else { 0.0 };
    let rightly = if symptom.kind == Kind::Network { NAMED_RIGHTLY } else { 1.0 };
    rightly * if_right + 1.0 - rightly
}
