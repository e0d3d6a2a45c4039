//! Turns each explanation into a verdict on the fewest nodes that could be behind it.

use itertools::Itertools;

use super::{Candidate, LARGEST_GROUP, Pattern, Verdict};
use crate::NodeSet;
use crate::evidence::{Channel, Episode, Episodes, Explanation};
use crate::scope::Scope;

/// The odds that a candidate needs, with one bad node expected in the fleet.
const SUSPECT_ODDS: f64 = 3.0;
const OFFENDER_ODDS: f64 = 20.0;
/// Two hardware errors, hangs alone or one user's crashes need these odds, and make no offender.
const THIN_ODDS: f64 = 10.0;
/// Offenders that are beyond doubt show that bad nodes are less rare here, up to this many times.
const MOST_EXPECTED: f64 = 8.0;
/// A group holds this share of the suspicion if it can, and never less than `LEAST_COVERAGE`.
const COVERAGE: f64 = 0.95;
const LEAST_COVERAGE: f64 = 0.75;
/// The model is too sure of which alternative is the bad one, so their odds are raised to this power.
const FLATTENING: f64 = 0.6;
/// An episode is cited when at least this share of it falls on the node.
const CITED: f64 = 0.5;

/// The least Bayes factor that could make a candidate.
pub fn threshold(scope: &Scope) -> f64 {
    SUSPECT_ODDS * fleet_size(scope) / MOST_EXPECTED
}

/// Even in a small cluster most nodes are sound.
fn fleet_size(scope: &Scope) -> f64 {
    scope.fleet_size.max(50) as f64
}

pub fn candidates(scope: &Scope, episodes: &Episodes, explanations: &[Explanation]) -> Vec<Candidate> {
    let fleet = fleet_size(scope);
    let certain =
        explanations.iter().filter(|explanation| explanation.factor() >= OFFENDER_ODDS * fleet).count();
    let expected = (certain as f64).clamp(1.0, MOST_EXPECTED).min(fleet / 50.0);
    explanations
        .iter()
        .filter_map(|explanation| {
            candidate(scope, episodes, explanation, explanation.factor() / fleet, expected)
        })
        .collect()
}

fn candidate(
    scope: &Scope,
    episodes: &Episodes,
    explanation: &Explanation,
    odds: f64,
    expected: f64,
) -> Option<Candidate> {
    let alternatives = explanation
        .alternatives
        .iter()
        .map(|&(period, factor)| (period, factor.powf(FLATTENING)))
        .collect_vec();
    let (group, coverage) = group(&alternatives);
    let (current, repaired): (Vec<_>, Vec<_>) =
        group.iter().partition(|alternative| alternative.0 < scope.node_count());
    let mass =
        |alternatives: &[&(usize, f64)]| alternatives.iter().map(|alternative| alternative.1).sum::<f64>();
    // The repair of any one node of a group may have ended the matter.
    if odds * expected < SUSPECT_ODDS || mass(&repaired) * LARGEST_GROUP as f64 >= mass(&current) {
        return None;
    }
    let cited = explanation
        .blame
        .iter()
        .filter(|blame| blame.1 >= CITED)
        .map(|blame| &episodes.all[blame.0])
        .collect_vec();
    let by_channel = cited.iter().counts_by(|episode| episode.channel);
    let channel =
        by_channel.into_iter().max_by_key(|&(channel, count)| (count, std::cmp::Reverse(channel)))?.0;
    let (main, others): (Vec<_>, Vec<_>) = cited.into_iter().partition(|episode| episode.channel == channel);
    let firsts = || main.iter().map(|episode| &scope.observations[episode.observation]);
    let only_user = if channel == Channel::Loud {
        None
    } else {
        firsts().map(|observation| observation.user()).all_equal_value().ok()
    };
    if only_user.is_some_and(|user| mostly_runs_on(scope, user, scope.periods[group[0].0].node)) {
        return None;
    }
    let is_thin =
        main.len() < 3 || only_user.is_some() || firsts().all(|observation| observation.may_be_hang());
    let fewest = if channel == Channel::Loud { 2 } else { 3 };
    if main.len() < fewest || is_thin && odds * expected < THIN_ODDS {
        return None;
    }
    let is_sure = odds >= OFFENDER_ODDS && coverage >= COVERAGE && !is_thin;

    let nodes: NodeSet = current.iter().map(|alternative| alternative.0).collect();
    let touches_it = |&observation: &usize| {
        let observation = &scope.observations[observation];
        nodes
            .iter()
            .any(|node| observation.touches().contains(node) && scope.is_current(node, observation.at))
    };
    let observations = |episodes: &[&Episode]| {
        episodes.iter().flat_map(|episode| episode.observations()).filter(touches_it).collect()
    };
    let in_order = current.iter().sorted_by_key(|alternative| alternative.0).scan(0.0, |sum, alternative| {
        *sum += alternative.1;
        Some(*sum - alternative.1 / 2.0)
    });
    let half = mass(&current) / 2.0;
    let first_half = in_order.take_while(|&sum| sum < half).count().min(nodes.len() - 1).max(1);
    let pattern = match channel {
        Channel::Loud => Pattern::Loud,
        Channel::Disguised => Pattern::Disguised,
        Channel::Silent => Pattern::Silent,
    };
    let verdict = if is_sure { Verdict::Offender } else { Verdict::Suspect };
    let candidate = Candidate::new(nodes.clone(), verdict, pattern, odds, observations(&main));
    let candidate = Candidate { count: main.len(), further: observations(&others), first_half, ..candidate };
    (!candidate.observations.is_empty()).then_some(candidate)
}

/// If so, nothing tells the node's fault from the user's.
fn mostly_runs_on(scope: &Scope, user: Option<usize>, node: usize) -> bool {
    let own = || scope.runs.iter().filter(|run| run.user == user);
    own().filter(|run| run.nodes.contains(node)).count() * 2 > own().count()
}

/// The fewest alternatives that hold most of the suspicion, and the share that they hold. Nodes that the
/// evidence cannot tell apart stay together.
fn group(alternatives: &[(usize, f64)]) -> (&[(usize, f64)], f64) {
    let ties = alternatives.chunk_by(|a, b| b.1 >= a.1 * 0.99);
    let total: f64 = alternatives.iter().map(|alternative| alternative.1).sum();
    let cuts = ties.scan((0, 0.0), |(size, coverage), tie| {
        *size += tie.len();
        *coverage += tie.iter().map(|alternative| alternative.1).sum::<f64>() / total;
        Some((*size, *coverage))
    });
    let cuts = cuts.take_while_inclusive(|cut| cut.1 < COVERAGE).collect_vec();
    let small = cuts.iter().rfind(|cut| cut.0 <= LARGEST_GROUP).filter(|cut| cut.1 >= LEAST_COVERAGE);
    let &(size, coverage) = small.or(cuts.last()).expect("an explanation has a period");
    (&alternatives[..size], coverage)
}
