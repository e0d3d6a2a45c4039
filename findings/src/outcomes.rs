//! Whether draining, repairing or clearing a node helped.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Component;
use crate::history::{DAY, Event, Run, Time};
use crate::model::{Kind, LARGEST_GROUP};
use crate::observation::Observation;
use crate::scope::Scope;
use crate::trouble::{Analysis, Sureness};
use crate::wording::{count, list};

/// An action that names no signature is taken to answer a hardware error or a cited failure at most this old,
const OLDEST_STRONG_FAILURE: Time = 14 * DAY;
/// or else any failure at most this old.
const OLDEST_FAILURE: Time = 2 * DAY;
const DATES_SHOWN: usize = 5;

/// What came of an action.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize, Serialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Effect {
    /// Jobs have passed since, and the failure has not come back.
    Holding,
    /// Nothing has run that would tell.
    Untested,
    /// The same user or code met the signature again while the node was out.
    DidNotStop,
    /// The same fault has struck the node again since it was repaired, cleared or returned.
    Relapsed,
}

#[derive(Debug, Clone)]
pub struct Outcome {
    pub event: Event,
    /// The one that it names, or else the one that it seems to answer.
    pub signature: Option<usize>,
    pub effect: Effect,
    pub summary: String,
    /// The runs that failed in spite of it, oldest first.
    pub runs: Vec<i64>,
    /// The time of the last such run or fault.
    pub last_failed: Option<Time>,
    pub clean_jobs: usize,
}

fn is_action(event: &Event) -> bool {
    !matches!(event.kind, EventKind::Fault | EventKind::Note)
}

/// The outcomes of the window's actions and of each node's last one, newest first.
pub fn all(analysis: &Analysis) -> Vec<Outcome> {
    let scope = analysis.scope;
    let actions = || scope.events.iter().copied().filter(|event| is_action(event));
    let mut failures = FailureIndex {
        scope,
        analysis,
        originated: vec![Vec::new(); scope.node_count()],
        blamed: vec![Vec::new(); scope.node_count()],
        is_blamed: vec![false; scope.observations.len()],
        by_signature: vec![Vec::new(); scope.history.signatures.len()],
        nodes_at_once: actions().counts_by(|event| event.at),
    };
    for (index, observation) in scope.observations.iter().enumerate() {
        observation.origin.iter().for_each(|node| failures.originated[node].push(index));
        failures.by_signature[observation.signature].push(index);
    }
    for trouble in analysis.troubles.iter().filter(|t| t.standing == Sureness::Likely && !t.is_shared()) {
        let observations = analysis.observations_of(&trouble.explanations);
        trouble.nodes.iter().for_each(|node| failures.blamed[node].extend(&observations));
        observations.into_iter().for_each(|observation| failures.is_blamed[observation] = true);
    }
    let by_node = actions().into_group_map_by(|event| event.node);
    let outcomes = by_node
        .values()
        .flat_map(|actions| (0..actions.len()).filter_map(|at| failures.outcome(actions, at)));
    outcomes.sorted_by_key(|outcome| Reverse((outcome.event.at, outcome.event.id))).collect()
}

/// The failures, indexed for asking what followed an action.
struct FailureIndex<'a> {
    scope: &'a Scope<'a>,
    analysis: &'a Analysis<'a>,
    /// By node: the observations that arose on it, and those that a finding against it cites.
    originated: Vec<Vec<usize>>,
    blamed: Vec<Vec<usize>>,
    is_blamed: Vec<bool>,
    by_signature: Vec<Vec<usize>>,
    nodes_at_once: HashMap<Time, usize>,
}

impl FailureIndex<'_> {
    /// The outcome of one of a node's actions, unless that action only follows up the one before.
    fn outcome(&self, actions: &[&Event], index: usize) -> Option<Outcome> {
        use EventKind::{Cleared, Drained, Repaired, Returned};
        let (event, later) = (actions[index], &actions[index + 1..]);
        if event.at <= self.scope.window.start() && !later.is_empty() {
            return None;
        }
        let next =
            |kinds: &[EventKind]| later.iter().find(|e| kinds.contains(&e.kind)).map_or(Time::MAX, |e| e.at);
        let drain_before = actions[..index].last().filter(|before| before.kind == Drained);
        match event.kind {
            Drained if drain_before.is_some_and(|before| before.signature == event.signature) => None,
            Drained => self.drain(event, next(&[Returned, Repaired, Cleared])),
            Returned if drain_before.and_then(|drain| self.target(drain)).is_none() => None,
            _ => Some(self.return_to_service(event, next(&[Repaired, Cleared]))),
        }
    }

    /// The signature that an action names, or else that of the failure which it seems to answer.
    fn target(&self, event: &Event) -> Option<usize> {
        let all = &self.scope.observations;
        let is_within = |o: &Observation, age: Time| (event.at - age..=event.at).contains(&o.at);
        let may_be_nodes = |o: &&Observation| !o.domain.is_jobs_own();
        let originated = || self.originated[event.node].iter().map(|&index| &all[index]);
        let blamed = self.blamed[event.node].iter().map(|&index| &all[index]);
        let strong = originated()
            .filter(|o| o.is_hardware())
            .chain(blamed)
            .filter(|o| is_within(o, OLDEST_STRONG_FAILURE));
        // Draining many nodes at once is maintenance.
        let is_targeted = event.kind == EventKind::Drained && self.nodes_at_once[&event.at] <= LARGEST_GROUP;
        let recent = || originated().filter(may_be_nodes).rfind(|o| is_within(o, OLDEST_FAILURE));
        // Staff may know what no log says: that this node was in a job whose allocation we lack.
        let unplaced = || {
            let around = all.partition_point(|o| o.at < event.at - OLDEST_FAILURE)
                ..all.partition_point(|o| o.at < event.at + DAY);
            let unplaced = all[around].iter().filter(may_be_nodes).filter(|o| o.touches().is_empty());
            unplaced.min_by_key(|o| (o.at > event.at, (o.at - event.at).abs()))
        };
        let answered =
            || strong.max_by_key(|o| o.at).or_else(|| is_targeted.then(|| recent().or_else(unplaced))?);
        event.signature.or_else(|| Some(answered()?.signature))
    }

    fn drain(&self, event: &Event, until: Time) -> Option<Outcome> {
        let (history, node, signature) = (self.scope.history, event.node, self.target(event)?);
        let alike =
            || self.by_signature[signature].iter().map(|&index| (index, &self.scope.observations[index]));
        // A drain entered as a bare date comes before that day's failures.
        let out_from = if alike().any(|(_, o)| o.at <= event.at) { event.at } else { event.at + DAY };
        let before = || alike().map(|(_, o)| o).take_while(|o| o.at <= out_from);
        let mut victims =
            before().filter(|o| o.touches().contains(node)).filter_map(Observation::failed_run).collect_vec();
        if victims.is_empty() {
            victims = before()
                .filter(|o| o.at > event.at - OLDEST_STRONG_FAILURE)
                .filter_map(Observation::failed_run)
                .collect();
        }
        let users: HashSet<_> = victims.iter().filter_map(|victim| victim.work.user).collect();
        let codes: HashSet<_> = victims.iter().filter_map(|victim| victim.work.code).collect();
        let is_test = |run: &Run| {
            let work = self.scope.work(run);
            let is_victim = work.user.is_some_and(|user| users.contains(&user))
                || work.code.is_some_and(|code| codes.contains(&code))
                || users.is_empty() && codes.is_empty() && !victims.is_empty();
            is_victim && run.times.began > out_from && run.times.ended <= until && !run.nodes.contains(node)
        };
        // With this node out, a hardware fault can only be another's.
        let is_anothers = |index: usize, o: &Observation| o.domain == Domain::Node || self.is_blamed[index];
        let again =
            alike().filter(|&(index, o)| !is_anothers(index, o) && !self.analysis.has_shared_cause(index));
        let again =
            again.filter_map(|(_, o)| o.failed_run()).filter(|failed| is_test(failed.run)).collect_vec();
        let runs = &self.scope.runs;
        let while_out = &runs[runs.partition_point(|run| run.times.began <= out_from)..];
        let while_out = while_out.iter().take_while(|run| run.times.began <= until);
        let clean_jobs = while_out.filter(|run| run.passed() && is_test(run)).map(|run| run.count()).sum();

        let (name, title, date) =
            (&history.nodes[node].name, &history.signatures[signature], history.date(event.at));
        let (effect, summary) = match (again.len(), clean_jobs) {
            (0, 0) => (
                Effect::Untested,
                format!(
                    "{name} was drained on {date}; nothing since tells whether that stopped it ({title})."
                ),
            ),
            (0, _) => {
                let passed = count(clean_jobs, "job");
                (
                    Effect::Holding,
                    format!(
                        "With {name} out from {date}, {passed} of the same users or codes passed ({title})."
                    ),
                )
            }
            _ => {
                let dates = self.dates(again.iter().map(|failed| failed.run.times.ended));
                let summary = format!(
                    "Draining {name} on {date} did not stop it: the same user or code met it again ({title}) \
                     on {dates}, while the node was out."
                );
                (Effect::DidNotStop, summary)
            }
        };
        let runs = again.iter().map(|failed| failed.failure.run_id).collect();
        let last_failed = again.last().map(|failed| failed.run.times.ended);
        Some(Outcome {
            event: event.clone(),
            signature: Some(signature),
            effect,
            summary,
            runs,
            last_failed,
            clean_jobs,
        })
    }

    /// A node relapses only with the fault that the action was for: the same error, or a like one that is
    /// plainly the node's and names no other component.
    fn return_to_service(&self, event: &Event, until: Time) -> Outcome {
        let (history, node, all) = (self.scope.history, event.node, &self.scope.observations);
        let target = self.target(event);
        let kind = target.and_then(|target| Kind::of(&all[*self.by_signature[target].first()?]));
        let named = |signature: usize| Component::named_in(&history.signatures[signature]);
        let is_same = |&index: &usize| {
            if Component::differ(target.and_then(named), named(all[index].signature)) {
                return false;
            }
            let is_the_nodes = all[index].is_hardware() || self.is_blamed[index];
            let is_alike =
                Some(all[index].signature) == target || (kind.is_some() && Kind::of(&all[index]) == kind);
            (is_alike && is_the_nodes) || Some(all[index].signature) == event.signature
        };
        let own =
            self.originated[node].iter().copied().filter(|&index| !self.analysis.has_shared_cause(index));
        let again = own.chain(self.blamed[node].iter().copied()).filter(is_same).sorted().dedup();
        let again = again.map(|index| &all[index]).filter(|o| o.at > event.at && o.at <= until).collect_vec();
        let clean_jobs =
            self.analysis.passes_on(node, event.at, again.first().map_or(until, |first| first.at));
        let action = format!("{} was {} on {}", history.nodes[node].name, event.kind, history.date(event.at));
        let clean = count(clean_jobs, "clean job");
        let (effect, summary) = match again.first() {
            Some(first) => {
                let (title, dates) =
                    (&history.signatures[first.signature], self.dates(again.iter().map(|o| o.at)));
                (
                    Effect::Relapsed,
                    format!("{action} and relapsed after {clean}: it failed again ({title}) on {dates}."),
                )
            }
            None if clean_jobs == 0 => {
                (Effect::Untested, format!("{action}; no job is known to have passed on it since."))
            }
            None => (Effect::Holding, format!("{action} and has run {clean} since.")),
        };
        let runs = again.iter().filter_map(|o| o.run_id()).collect();
        let last_failed = again.last().map(|observation| observation.at);
        Outcome { event: event.clone(), signature: target, effect, summary, runs, last_failed, clean_jobs }
    }

    fn dates(&self, times: impl Iterator<Item = Time>) -> String {
        let mut dates = times.map(|at| self.scope.history.date(at)).dedup().collect_vec();
        if dates.len() > DATES_SHOWN {
            let more = dates.drain(DATES_SHOWN..).count();
            dates.push(count(more, "later day"));
        }
        list(&dates)
    }
}
