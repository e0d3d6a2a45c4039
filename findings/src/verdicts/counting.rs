//! Rules that only count errors. They need no allocations, and catch what the weighing of odds may miss.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Candidate, LARGEST_GROUP, Pattern, Verdict};
use crate::evidence::{Channel, Episodes, HardwareRates};
use crate::scope::{Observation, Scope};
use crate::workload::Workload;
use crate::{NodeSet, chance};

/// An offender's count is one that luck gives some node in fewer than this share of fleets.
const IN_ANY_FLEET: f64 = 0.01;
/// Three errors make a suspect if luck gives them to fewer than this share of nodes, or of fleets.
const ON_FEW_NODES: f64 = 0.001;
const IN_FEW_FLEETS: f64 = 0.5;
/// Among so few hardware errors, two on one node are worth a look even if the fleet is unknown.
const HANDFUL: usize = 20;

pub fn hardware_errors(
    scope: &Scope,
    workload: &Workload,
    episodes: &Episodes,
    rates: &HardwareRates,
) -> Vec<Candidate> {
    let observation = |episode: usize| &scope.observations[episodes.all[episode].observation];
    let counts = |episode: &usize| {
        episodes.all[*episode].channel == Channel::Loud && observation(*episode).origin.len() <= LARGEST_GROUP
    };
    let is_handful = (0..episodes.all.len()).filter(counts).count() <= HANDFUL;
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for node in 0..scope.node_count() {
        let errors = episodes.touching(node).map(|(episode, _)| episode).filter(counts).collect_vec();
        if errors.len() >= 2 {
            alike.entry(errors).or_default().push(node);
        }
    }
    // A node that only ever failed alongside a worse one is not listed for that.
    let is_outdone = |errors: &[usize]| {
        alike
            .keys()
            .any(|more| more.len() > errors.len() && errors.iter().all(|episode| more.contains(episode)))
    };
    let candidate = |(errors, nodes): (&Vec<usize>, &Vec<usize>)| {
        let expected = rates.of_peers(scope, nodes[0], 1.0) * workload.watched_hours(nodes[0]);
        let on_this_node = chance::at_least(errors.len(), expected);
        let in_this_fleet = on_this_node * scope.fleet_size as f64;
        let is_unplaced =
            |&episode: &usize| observation(episode).run().is_some_and(|run| run.nodes.is_empty());
        let are_unplaced = errors.iter().all(is_unplaced);
        let two_suffice = !scope.sees_all_work || are_unplaced;
        let is_one_error = errors.iter().map(|&episode| observation(episode).signature).all_equal();
        let verdict = match errors.len() {
            2 if !two_suffice => return None,
            _ if in_this_fleet < IN_ANY_FLEET => Verdict::Offender,
            _ if !scope.knows_fleet_size && is_handful && is_one_error => Verdict::Offender,
            _ if is_handful && (are_unplaced || !scope.sees_fleet) => Verdict::Suspect,
            3.. if on_this_node < ON_FEW_NODES || in_this_fleet < IN_FEW_FLEETS => Verdict::Suspect,
            _ => return None,
        };
        let observations = errors.iter().flat_map(|&episode| episodes.all[episode].observations());
        let observations =
            observations.filter(|&index| scope.observations[index].origin.contains(nodes[0])).collect();
        let nodes = nodes.iter().copied().collect();
        let candidate = Candidate::new(nodes, verdict, Pattern::Loud, 1.0 / in_this_fleet, observations);
        (!is_outdone(errors)).then_some(Candidate { count: errors.len(), ..candidate })
    };
    alike.iter().filter_map(candidate).collect()
}

/// One hardware error is enough to suspect a node that has lately been repaired or cleared.
pub fn relapses(scope: &Scope, episodes: &Episodes) -> Vec<Candidate> {
    let candidate = |node: usize| {
        scope.service[node]
            .reset
            .filter(|&(_, at)| at >= scope.periods[node].until - scope.window.length())?;
        let errors = episodes
            .touching(node)
            .map(|(_, episode)| episode)
            .filter(|episode| episode.channel == Channel::Loud);
        let errors = errors
            .filter(|episode| scope.observations[episode.observation].origin.only() == Some(node))
            .collect_vec();
        let observations = errors.iter().flat_map(|episode| episode.observations()).collect();
        let count = errors.len();
        let candidate = Candidate::new(
            NodeSet::from_iter([node]),
            Verdict::Suspect,
            Pattern::Loud,
            count as f64,
            observations,
        );
        (count > 0).then_some(Candidate { count, ..candidate })
    };
    (0..scope.node_count()).filter_map(candidate).collect()
}

/// Without allocations a crash that names a node cannot be weighed against that node's work. It
/// still stands out when three users meet it there, and mostly there.
pub fn crashes_without_allocation(scope: &Scope, has_shared_cause: &[bool]) -> Vec<Candidate> {
    let is_unplaced_crash =
        |o: &Observation| o.domain.may_hide_bad_node() && o.run().is_some_and(|run| run.nodes.is_empty());
    let mut by_signature = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for (index, observation) in scope.observations.iter().enumerate() {
        let node = observation.origin.only().filter(|&node| scope.is_current(node, observation.at));
        if let Some(node) = node
            && !has_shared_cause[index]
            && is_unplaced_crash(observation)
        {
            by_signature.entry(observation.signature).or_default().entry(node).or_default().push(index);
        }
    }
    let users = |observations: &[usize]| {
        observations.iter().filter_map(|&i| scope.observations[i].user()).unique().count()
    };
    let candidates = by_signature.into_values().flat_map(|by_node| {
        let anywhere: usize = by_node.values().map(|observations| users(observations)).sum();
        by_node.into_iter().filter_map(move |(node, observations)| {
            let count = users(&observations);
            let node = NodeSet::from_iter([node]);
            let candidate =
                Candidate::new(node, Verdict::Suspect, Pattern::Disguised, count as f64, observations);
            (count >= 3 && count * 2 > anywhere).then_some(Candidate { count, ..candidate })
        })
    });
    candidates.collect()
}
