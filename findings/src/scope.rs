//! The part of a history that one window judges.

use std::collections::HashMap;

use itertools::Itertools;
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind;

use crate::history::{DAY, Event, History, Run, Time, Window, Work};
use crate::observation::{self, Observation};
use crate::service::Service;
use crate::{NodeSet, other_repairs, service};

/// A few hours of history say little about what is usual.
const SHORTEST_HISTORY: Time = 7 * DAY;
/// What to assume of a cluster that is known only from the few nodes that its logs name.
const UNSEEN_FLEET: usize = 256;
/// Where fewer runs than one in this many passed, the successes are not being uploaded.
const FEWEST_PASSES: usize = 5;
/// Fewer passing runs than this are no accounting, whatever their share.
const ENOUGH_PASSES: usize = 8;
/// Fewer allocations than this show only a corner of the fleet.
const ENOUGH_ALLOCATIONS: usize = 20;

pub struct Scope<'a> {
    pub history: &'a History,
    pub window: Window,
    /// The window's runs and the earlier ones of stopped nodes, by their start. Each passed or failed.
    pub runs: Vec<&'a Run>,
    /// By time.
    pub events: Vec<&'a Event>,
    /// Failures and faults, by time.
    pub observations: Vec<Observation<'a>>,
    pub service: Vec<Service>,
    /// The window, cut to the history's length.
    pub period: Period,
    /// The same for each node. It lies earlier for one that has stopped working.
    pub periods: Vec<Period>,
    pub fleet_size: usize,
    /// Whether passing runs arrive with their allocations, so that a node with no run was idle.
    pub sees_all_work: bool,
    /// Whether enough runs have allocations that the nodes in them can be taken for the fleet.
    pub sees_fleet: bool,
    /// Whether anything but the nodes that logs name says how large the fleet is.
    pub knows_fleet_size: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Period {
    /// The last second before it.
    pub since: Time,
    pub until: Time,
}

/// What a first pass over a history shows.
pub struct Survey<'a> {
    runs: Vec<&'a Run>,
    events: Vec<&'a Event>,
    pub sees_all_work: bool,
    pub service: Vec<Service>,
}

impl<'a> Survey<'a> {
    pub fn new(history: &'a History, window: Window) -> Self {
        let runs = history.runs.iter().filter(|run| run.times.ended <= window.to).collect_vec();
        let mut events = history.events.iter().filter(|event| event.at <= window.events_to).collect_vec();
        events.sort_by_key(|event| (event.at, event.id));
        let mut events = events.into_iter().unique_by(|e| (e.node, e.kind, e.at, e.signature)).collect_vec();
        let beside_the_point = other_repairs::find(history, &runs, &events, window);
        events.retain(|event| !beside_the_point.contains(&event.id));
        let sees_all_work =
            are_passes_uploaded(history, runs.iter().copied().filter(|run| window.holds(run.times.ended)));
        let service = service::records(history, &runs, &events, window, sees_all_work);
        Self { runs, events, sees_all_work, service }
    }
}

impl<'a> Scope<'a> {
    pub fn new(history: &'a History, window: Window) -> Self {
        let Survey { mut runs, events, sees_all_work, service } = Survey::new(history, window);
        runs.sort_by_cached_key(|run| run.times.began);
        let placed =
            runs.iter().filter(|run| window.holds(run.times.ended)).filter(|run| !run.nodes.is_empty());
        let sees_fleet = sees_all_work || placed.take(ENOUGH_ALLOCATIONS).count() == ENOUGH_ALLOCATIONS;
        let widest = history.works.iter().filter_map(|work| work.size).max().unwrap_or(0);
        let assumed = if sees_fleet { 1 } else { UNSEEN_FLEET };
        let given = history.configured_size.map_or(assumed, |size| size as usize);

        let first_fault = events.iter().find(|event| event.kind == EventKind::Fault).map(|event| event.at);
        let first_seen = runs.first().map(|run| run.times.began).into_iter().chain(first_fault).min();
        let history_start = (first_seen.unwrap_or(window.to) - 1).min(window.to - SHORTEST_HISTORY);
        let period_to = |until: Time| Period { since: (until - window.length()).max(history_start), until };
        let periods = service.iter().map(|service| {
            let frozen_at = if service.is_frozen { service.last_heard } else { None };
            period_to(service.stopped.or(frozen_at).unwrap_or(window.to).min(window.to))
        });
        let mut scope = Self {
            history,
            window,
            runs: Vec::new(),
            events,
            observations: Vec::new(),
            period: period_to(window.to),
            periods: periods.collect(),
            service,
            fleet_size: given.max(history.nodes.len() - history.unconfirmed_nodes).max(widest).max(1),
            sees_all_work,
            sees_fleet,
            knows_fleet_size: sees_fleet || history.configured_size.is_some() || widest > history.nodes.len(),
        };
        scope.gather(runs);
        scope
    }

    fn gather(&mut self, mut runs: Vec<&'a Run>) {
        let counts = |nodes: &NodeSet, at: Time| {
            at > self.window.start() || nodes.iter().any(|node| at > self.periods[node].since)
        };
        runs.retain(|run| {
            let as_origin = || run.failure.as_ref().is_some_and(|f| counts(&f.origin, run.times.ended));
            run.has_outcome() && (counts(&run.nodes, run.times.ended) || as_origin())
        });
        let faults = self.events.iter().filter_map(|event| Observation::of_fault(event));
        let faults = faults.filter(|fault| fault.at <= self.window.to && counts(&fault.origin, fault.at));
        let failures =
            runs.iter().enumerate().filter_map(|(index, run)| Observation::of_run(self.history, index, run));
        let mut observations = failures.chain(faults).collect_vec();
        observations.sort_by_cached_key(|observation| (observation.at, observation.run_id()));
        observation::discount_first_nodes(&mut observations);
        (self.runs, self.observations) = (runs, observations);
    }

    pub fn work(&self, run: &Run) -> &'a Work {
        &self.history.works[run.work]
    }

    /// The last second before what counts against `node` as it is now.
    pub fn current_since(&self, node: usize) -> Time {
        self.service[node].reset.map_or(Time::MIN, |(_, at)| at).max(self.periods[node].since)
    }

    /// The last repair of a node before some time.
    pub fn repair_before(&self, node: usize, at: Time) -> Option<Time> {
        let repairs =
            self.events.iter().filter(|event| event.node == node && event.kind == EventKind::Repaired);
        repairs.map(|event| event.at).rfind(|&repaired| repaired < at)
    }

    pub fn node_count(&self) -> usize {
        self.service.len()
    }

    /// The runs that ended within the window itself.
    pub fn recent_runs(&self) -> impl Iterator<Item = &'a Run> {
        self.runs.iter().copied().filter(|run| run.times.ended > self.window.start())
    }

    /// The failed runs of the window itself, each with its index among the observations.
    pub fn recent_failures(&self) -> impl Iterator<Item = (usize, &Observation<'a>)> {
        let is_recent = |o: &Observation| o.at > self.window.start() && o.failed_run().is_some();
        self.observations.iter().enumerate().filter(move |(_, observation)| is_recent(observation))
    }
}

/// One user's retry loop may outnumber all other runs, so it is enough that the others' passes arrive.
fn are_passes_uploaded<'a>(history: &History, runs: impl Iterator<Item = &'a Run>) -> bool {
    let never_ran = |run: &Run| {
        run.nodes.is_empty()
            && run.failure.as_ref().is_some_and(|failure| failure.domain == Domain::Cancelled)
    };
    let (mut all, mut placed_passes, mut failures) = (0, 0, HashMap::<_, usize>::new());
    for run in runs.filter(|run| run.has_outcome() && !never_ran(run)) {
        all += run.count();
        if !run.passed() {
            *failures.entry(history.works[run.work].user).or_default() += 1;
        } else if !run.nodes.is_empty() {
            placed_passes += run.count();
        }
    }
    let most_of_one_user = failures.into_values().max().unwrap_or(0);
    placed_passes >= ENOUGH_PASSES && placed_passes * FEWEST_PASSES > all - most_of_one_user
}
