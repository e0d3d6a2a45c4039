//! Plain counts, which need no allocations and keep a floor under the odds.

use std::collections::BTreeMap;

use itertools::Itertools;
use rapsheet_ingest::diagnosis::Domain;

use super::{Case, LARGEST_GROUP, Pattern, Verdict};
use crate::evidence::{Channel, HardwareRates, Marks};
use crate::scope::{Scope, Sighting};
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
    marks: &Marks,
    rates: &HardwareRates,
) -> Vec<Case> {
    let sighting = |mark: usize| &scope.sightings[marks.all[mark].sighting];
    let counts = |mark: &usize| {
        marks.all[*mark].channel == Channel::Loud && sighting(*mark).origin.len() <= LARGEST_GROUP
    };
    let is_handful = (0..marks.all.len()).filter(counts).count() <= HANDFUL;
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for node in 0..scope.node_count() {
        let errors = marks.touching(node).map(|(mark, _)| mark).filter(counts).collect_vec();
        if errors.len() >= 2 {
            alike.entry(errors).or_default().push(node);
        }
    }
    // A node that only ever failed alongside a worse one has no case of its own.
    let is_outdone = |errors: &[usize]| {
        alike.keys().any(|more| more.len() > errors.len() && errors.iter().all(|mark| more.contains(mark)))
    };
    let case = |(errors, nodes): (&Vec<usize>, &Vec<usize>)| {
        let expected = rates.of_peers(scope, nodes[0], 1.0) * workload.watched_hours(nodes[0]);
        let on_this_node = chance::at_least(errors.len(), expected);
        let in_this_fleet = on_this_node * scope.fleet_size as f64;
        let is_unplaced = |&mark: &usize| sighting(mark).run().is_some_and(|run| run.nodes.is_empty());
        let are_unplaced = errors.iter().all(is_unplaced);
        let two_suffice = !scope.sees_all_work || are_unplaced;
        let is_one_error = errors.iter().map(|&mark| sighting(mark).signature).all_equal();
        let verdict = match errors.len() {
            2 if !two_suffice => return None,
            _ if in_this_fleet < IN_ANY_FLEET => Verdict::Offender,
            _ if !scope.knows_fleet_size && is_handful && is_one_error => Verdict::Offender,
            _ if is_handful && (are_unplaced || !scope.sees_fleet) => Verdict::Suspect,
            3.. if on_this_node < ON_FEW_NODES || in_this_fleet < IN_FEW_FLEETS => Verdict::Suspect,
            _ => return None,
        };
        let sightings = errors.iter().flat_map(|&mark| marks.all[mark].sightings());
        let sightings = sightings.filter(|&index| scope.sightings[index].origin.contains(nodes[0])).collect();
        let nodes = nodes.iter().copied().collect();
        let case = Case::new(nodes, verdict, Pattern::Loud, 1.0 / in_this_fleet, sightings);
        (!is_outdone(errors)).then_some(Case { count: errors.len(), ..case })
    };
    alike.iter().filter_map(case).collect()
}

/// One hardware error is enough to suspect a node that has lately been repaired or cleared.
pub fn relapses(scope: &Scope, marks: &Marks) -> Vec<Case> {
    let case = |node: usize| {
        scope.service[node].reset.filter(|&(_, at)| at >= scope.lives[node].until - scope.window.length())?;
        let errors = marks.touching(node).map(|(_, mark)| mark).filter(|mark| mark.channel == Channel::Loud);
        let errors =
            errors.filter(|mark| scope.sightings[mark.sighting].origin.only() == Some(node)).collect_vec();
        let sightings = errors.iter().flat_map(|mark| mark.sightings()).collect();
        let count = errors.len();
        let case =
            Case::new(NodeSet::from_iter([node]), Verdict::Suspect, Pattern::Loud, count as f64, sightings);
        (count > 0).then_some(Case { count, ..case })
    };
    (0..scope.node_count()).filter_map(case).collect()
}

/// Without allocations a crash that names a node cannot be weighed against that node's work. It
/// still stands out when three users meet it there, and mostly there.
pub fn unplaced_crashes(scope: &Scope, excused: &[bool]) -> Vec<Case> {
    let is_unplaced_crash = |s: &Sighting| {
        matches!(s.domain, Domain::Network | Domain::Storage | Domain::Application | Domain::Unknown)
            && s.run().is_some_and(|run| run.nodes.is_empty())
    };
    let mut by_signature = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for (index, sighting) in scope.sightings.iter().enumerate() {
        let node = sighting.origin.only().filter(|&node| scope.is_current(node, sighting.at));
        if let Some(node) = node.filter(|_| !excused[index] && is_unplaced_crash(sighting)) {
            by_signature.entry(sighting.signature).or_default().entry(node).or_default().push(index);
        }
    }
    let users =
        |sightings: &[usize]| sightings.iter().filter_map(|&i| scope.sightings[i].user()).unique().count();
    let cases = by_signature.into_values().flat_map(|by_node| {
        let anywhere: usize = by_node.values().map(|sightings| users(sightings)).sum();
        by_node.into_iter().filter_map(move |(node, sightings)| {
            let count = users(&sightings);
            let node = NodeSet::from_iter([node]);
            let case = Case::new(node, Verdict::Suspect, Pattern::Disguised, count as f64, sightings);
            (count >= 3 && count * 2 > anywhere).then_some(Case { count, ..case })
        })
    });
    cases.collect()
}
