//! The node that kills every job it gets. It does so within minutes, so its failures would
//! otherwise be counted once.

use std::collections::BTreeMap;

use itertools::Itertools;
use rapsheet_ingest::diagnosis::Domain;

use super::{Candidate, LARGEST_GROUP, Pattern, Verdict};
use crate::NodeSet;
use crate::history::{DAY, HOUR, MINUTE, Run};
use crate::scope::{Observation, Scope};

const SHORTEST: usize = 3;
/// The odds against chance that a streak of errors other than hardware ones needs.
const ODDS: f64 = 20.0;
/// A node that has done this many jobs well since has recovered, though nobody knows why.
const RECOVERED: u32 = 20;

#[derive(Default, Clone)]
struct Track {
    streak: Vec<usize>,
    /// A run has passed, or lasted, since the streak's last kill.
    is_broken: bool,
    /// The node's passes so far, and how many there were when the streak began.
    good_runs: u32,
    good_runs_before: u32,
}

pub fn find(scope: &Scope, has_shared_cause: &[bool]) -> Vec<Candidate> {
    let mut tracks = vec![Track::default(); scope.node_count()];
    let mut ended = Vec::new();
    let mut failures = scope.observations.iter().enumerate().filter(|(_, o)| o.run().is_some());
    for run in &scope.runs {
        let failure = run.failure.as_ref().and_then(|_| failures.next());
        let killed = failure.filter(|&(index, o)| !has_shared_cause[index] && is_kill(o));
        if let Some((index, observation)) = killed {
            for node in observation.touches().iter().filter(|&node| scope.is_current(node, run.ended)) {
                let track = &mut tracks[node];
                // Where successes go unreported, only closeness in time suggests that there were none.
                let is_stale =
                    |&last: &usize| !scope.sees_all_work && run.ended - scope.observations[last].at > DAY;
                if track.is_broken || track.streak.last().is_some_and(is_stale) {
                    ended.push((node, std::mem::take(&mut track.streak), track.good_runs_before));
                    (track.is_broken, track.good_runs_before) = (false, track.good_runs);
                    ended.pop_if(|ended| ended.1.len() < SHORTEST);
                }
                track.streak.push(index);
            }
        } else if run.passed() || is_long(run) {
            for span in run.nodes.spans() {
                for track in &mut tracks[span] {
                    track.is_broken = true;
                    track.good_runs += u32::from(run.passed());
                }
            }
        }
    }
    let open = tracks.iter().enumerate().filter(|(_, track)| track.streak.len() >= SHORTEST);
    ended.extend(open.map(|(node, track)| (node, track.streak.clone(), track.good_runs_before)));

    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for (node, streak, good_runs_before) in ended {
        alike.entry(streak).or_default().push((node, tracks[node].good_runs - good_runs_before));
    }
    let usual = KillRates::new(scope);
    let mut cited = vec![false; scope.observations.len()];
    let longest_first = alike.into_iter().sorted_by_key(|(streak, _)| std::cmp::Reverse(streak.len()));
    let candidates = longest_first.filter_map(|(mut streak, nodes)| {
        streak.retain(|&observation| !cited[observation]);
        let (odds, observations) =
            of_hardware(scope, &streak).or_else(|| usual.of_one_error(scope, &streak))?;
        observations.iter().for_each(|&observation| cited[observation] = true);
        let recovered = nodes.iter().all(|&(_, good_runs)| good_runs >= RECOVERED);
        let verdict = if recovered { Verdict::Suspect } else { Verdict::Offender };
        let nodes: NodeSet = nodes.iter().map(|&(node, _)| node).collect();
        Some(Candidate::new(nodes, verdict, Pattern::Streak, odds, observations))
    });
    candidates.collect()
}

fn is_long(run: &Run) -> bool {
    run.duration().is_some_and(|duration| duration >= HOUR)
}

fn is_kill(observation: &Observation) -> bool {
    let at_once = observation.run().is_some_and(|run| !is_long(run) && !run.nodes.is_empty());
    let by_anything = at_once && !observation.blameless && observation.domain != Domain::Cancelled;
    observation.touches().len() <= LARGEST_GROUP && (observation.is_hardware() || by_anything)
}

/// Those that began after the one before had ended: the jobs that one crash takes with it are one.
fn in_turn<'a>(scope: &'a Scope, kills: &[usize]) -> Vec<&'a Observation<'a>> {
    let follows = |a: &Observation, b: &Observation| match b.run().and_then(|run| run.started) {
        Some(started) => started >= a.at,
        None => b.at - a.at >= MINUTE,
    };
    let observations = kills.iter().map(|&index| &scope.observations[index]);
    observations.coalesce(|a, b| if follows(a, b) { Err((a, b)) } else { Ok(a) }).collect()
}

fn of_hardware(scope: &Scope, streak: &[usize]) -> Option<(f64, Vec<usize>)> {
    let errors =
        streak.iter().copied().filter(|&index| scope.observations[index].is_hardware()).collect_vec();
    let in_turn = in_turn(scope, &errors);
    (in_turn.len() >= SHORTEST && !follows_its_user(scope, &in_turn))
        .then(|| (10f64.powi(in_turn.len() as i32), errors))
}

/// A job that asks for no GPU finds none, wherever it runs.
fn follows_its_user(scope: &Scope, streak: &[&Observation]) -> bool {
    let Ok((Some(user), signature)) = streak.iter().map(|o| (o.user(), o.signature)).all_equal_value() else {
        return false;
    };
    let around = streak[0].at - DAY..=streak[streak.len() - 1].at + DAY;
    let alike =
        |o: &&Observation| o.signature == signature && o.user() == Some(user) && around.contains(&o.at);
    scope.observations.iter().filter(alike).map(|o| &o.origin).unique().count() > 2
}

/// How often runs are killed at once, by signature: in the fleet and for each user.
struct KillRates {
    runs: BTreeMap<Option<usize>, usize>,
    kills: BTreeMap<(usize, Option<usize>), usize>,
}

impl KillRates {
    fn new(scope: &Scope) -> Self {
        let fleet_and = |user: Option<usize>| [None].into_iter().chain(user.map(Some));
        let runs = scope.runs.iter().flat_map(|run| fleet_and(run.user));
        let kills = scope.observations.iter().filter(|o| o.run().is_some_and(|run| !is_long(run)));
        let kills = kills.flat_map(|o| fleet_and(o.user()).map(|user| (o.signature, user)));
        Self { runs: runs.counts().into_iter().collect(), kills: kills.counts().into_iter().collect() }
    }

    /// One error that met user after user, as when a node has lost a mount.
    fn of_one_error(&self, scope: &Scope, streak: &[usize]) -> Option<(f64, Vec<usize>)> {
        let by_signature =
            streak.iter().copied().into_group_map_by(|&index| scope.observations[index].signature);
        let (signature, kills) =
            by_signature.into_iter().find(|(_, kills)| kills.len() * 3 > streak.len() * 2)?;
        let by_user = kills.iter().filter_map(|&index| scope.observations[index].user()).counts();
        let users = in_turn(scope, &kills).into_iter().filter_map(Observation::user).unique().collect_vec();
        let elsewhere = |user, here: usize| {
            let kills = self.kills.get(&(signature, user)).map_or(0, |kills| kills.saturating_sub(here));
            (kills as f64, (self.runs[&user] - here) as f64)
        };
        let (fleet_kills, fleet_runs) = elsewhere(None, kills.len());
        let in_fleet = (fleet_kills + 1.0) / (fleet_runs + 2.0);
        let chances = users.iter().map(|&user| {
            let (kills, runs) = elsewhere(Some(user), by_user[&user]);
            in_fleet.max(kills / (runs + 1.0))
        });
        let odds = 1.0 / (chances.product::<f64>() * scope.runs.len() as f64);
        (scope.sees_all_work && users.len() >= SHORTEST && odds >= ODDS).then_some((odds, kills))
    }
}
