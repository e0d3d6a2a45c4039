//! A job's owner can print anything, so where people share a cluster, one person's logs make no offender.

use std::collections::{HashMap, HashSet};

use super::{Candidate, LARGEST_GROUP, Verdict};
use crate::history::hours;
use crate::scope::{Observation, Scope};

/// A cluster is shared once the other users are this many, or have this many runs,
const OTHER_USERS: usize = 3;
const OTHER_RUNS: usize = 20;
/// and have this share of its node-hours. Counted in runs, a retry loop would own any cluster.
const OTHERS_SHARE: f64 = 0.1;

/// Makes a suspect of each candidate that has, for any of its nodes, only one user's word.
pub fn require_agreement(scope: &Scope, has_shared_cause: &[bool], candidates: &mut [Candidate]) {
    let usage = usage_by_user(scope);
    let mut hardware_errors = vec![Vec::new(); scope.node_count()];
    for (observation, _) in
        scope.observations.iter().zip(has_shared_cause).filter(|&(_, has_shared_cause)| !has_shared_cause)
    {
        if (observation.is_hardware() || is_from_site(observation))
            && observation.origin.len() <= LARGEST_GROUP
        {
            observation.origin.iter().for_each(|node| hardware_errors[node].push(observation));
        }
    }
    for candidate in candidates.iter_mut().filter(|candidate| candidate.verdict != Verdict::Region) {
        candidate.rests_on_one_user = candidate.nodes.iter().any(|node| {
            let cited = candidate.observations.iter().map(|&index| &scope.observations[index]);
            let mut against = cited.chain(hardware_errors[node].iter().copied()).filter(|observation| {
                observation.touches().contains(node) && scope.is_current(node, observation.at)
            });
            let users: HashSet<_> = against.clone().map(Observation::user).collect();
            // A run with no user may be the same person's.
            users.iter().flatten().count() < 2 && !against.any(is_from_site) && is_shared(&usage, &users)
        });
        if candidate.rests_on_one_user {
            candidate.verdict = Verdict::Suspect;
        }
    }
}

/// A fault event or the scheduler says it, and not a job.
fn is_from_site(observation: &Observation) -> bool {
    observation.run().is_none_or(|run| run.lost_a_node && !run.self_reported)
}

#[derive(Default)]
struct Usage {
    runs: usize,
    node_hours: f64,
    /// Of those, the ones that the user's own token reported.
    claimed_node_hours: f64,
}

fn usage_by_user(scope: &Scope) -> HashMap<Option<usize>, Usage> {
    let mut by_user = HashMap::<_, Usage>::new();
    for run in scope.history.runs.iter().filter(|run| run.ended <= scope.window.to) {
        let node_hours = hours(run.assumed_duration()) * run.size().unwrap_or(1) as f64;
        let usage = by_user.entry(run.user).or_default();
        usage.runs += 1;
        usage.node_hours += node_hours;
        if run.self_reported {
            usage.claimed_node_hours += node_hours;
        }
    }
    by_user
}

/// Whether enough is run by others than these that somebody else could have agreed.
fn is_shared(usage: &HashMap<Option<usize>, Usage>, reporters: &HashSet<Option<usize>>) -> bool {
    let (mut users, mut runs, mut others_hours, mut own_hours) = (0, 0, 0.0, 0.0);
    for (user, usage) in usage {
        if reporters.contains(user) {
            own_hours += usage.node_hours - usage.claimed_node_hours;
        } else {
            users += 1;
            runs += usage.runs;
            others_hours += usage.node_hours;
        }
    }
    (users >= OTHER_USERS || runs >= OTHER_RUNS) && others_hours >= OTHERS_SHARE * (own_hours + others_hours)
}
