//! The part of a history that one window judges.

use itertools::Itertools;
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind;

use crate::history::{DAY, Event, History, Run, Time, Window};
use crate::service::Service;
use crate::{NodeSet, service};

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
    /// The window's runs and the earlier ones of stopped nodes, by their end. Each passed or failed.
    pub runs: Vec<&'a Run>,
    /// By time.
    pub events: Vec<&'a Event>,
    /// Failures and faults, by time.
    pub observations: Vec<Observation<'a>>,
    pub service: Vec<Service>,
    /// Each node's current period at its own index, then the periods that a repair ended.
    pub periods: Vec<ServicePeriod>,
    period_before_repair: Vec<Option<usize>>,
    pub fleet_size: usize,
    /// Whether passing runs arrive with their allocations, so that a node with no run was idle.
    pub sees_all_work: bool,
    /// Whether enough runs have allocations that the nodes in them can be taken for the fleet.
    pub sees_fleet: bool,
    /// Whether anything but the nodes that logs name says how large the fleet is.
    pub knows_fleet_size: bool,
}

/// The stretch of time over which a node is judged. The one before a repair yields no finding, but
/// it still explains failures that would otherwise be blamed on the node's neighbours.
#[derive(Debug, Clone, Copy)]
pub struct ServicePeriod {
    pub node: usize,
    pub since: Time,
    pub until: Time,
}

/// A run's failure or a reported fault.
#[derive(Debug, Clone)]
pub struct Observation<'a> {
    pub at: Time,
    pub signature: usize,
    pub domain: Domain,
    /// Where it arose: as named, or the only node of the job.
    pub origin: NodeSet,
    /// Whether the log or report names the origin.
    pub named: bool,
    /// Whether it is known to be evidence against no node.
    pub blameless: bool,
    pub source: Source<'a>,
}

#[derive(Debug, Clone, Copy)]
pub enum Source<'a> {
    Run(&'a Run),
    Fault(&'a Event),
}

impl<'a> Observation<'a> {
    pub fn of_run(run: &'a Run) -> Option<Self> {
        let failure = run.failure.as_deref()?;
        let named = !failure.origin.is_empty();
        let only_node = if failure.blameless { None } else { run.nodes.only() };
        Some(Self {
            at: run.ended,
            signature: failure.signature,
            domain: failure.domain,
            origin: if named { failure.origin.clone() } else { only_node.into_iter().collect() },
            named,
            blameless: failure.blameless,
            source: Source::Run(run),
        })
    }

    pub fn of_fault(event: &'a Event) -> Option<Self> {
        if event.kind != EventKind::Fault {
            return None;
        }
        Some(Self {
            at: event.at,
            signature: event.signature?,
            domain: Domain::Node,
            origin: NodeSet::from_iter([event.node]),
            named: true,
            blameless: false,
            source: Source::Fault(event),
        })
    }

    pub fn run(&self) -> Option<&'a Run> {
        match self.source {
            Source::Run(run) => Some(run),
            Source::Fault(_) => None,
        }
    }

    pub fn user(&self) -> Option<usize> {
        self.run()?.user
    }

    pub fn began(&self) -> Time {
        self.run().map_or(self.at, Run::began)
    }

    pub fn is_dated(&self) -> bool {
        self.run().is_none_or(|run| !run.undated)
    }

    /// A hardware error on a known node.
    pub fn is_hardware(&self) -> bool {
        self.domain == Domain::Node && !self.origin.is_empty()
    }

    pub fn may_be_hang(&self) -> bool {
        self.domain == Domain::Limit && self.run().is_some_and(Run::may_have_hung)
    }

    /// The nodes that could be to blame: its origin, or else its whole allocation.
    pub fn touches(&self) -> &NodeSet {
        match self.source {
            Source::Run(run) if self.origin.is_empty() => &run.nodes,
            _ => &self.origin,
        }
    }
}

impl<'a> Scope<'a> {
    pub fn new(history: &'a History, window: Window) -> Self {
        let mut runs = history.runs.iter().filter(|run| run.ended <= window.to).collect_vec();
        runs.sort_by_cached_key(|run| (run.ended, run.id));
        let mut events = history.events.iter().filter(|event| event.at <= window.events_to).collect_vec();
        events.sort_by_key(|event| (event.at, event.id));
        let events = events.into_iter().unique_by(|e| (e.node, e.kind, e.at, e.signature)).collect_vec();

        let recent = &runs[runs.partition_point(|run| run.ended <= window.start())..];
        let placed = || recent.iter().filter(|run| !run.nodes.is_empty());
        let sees_all_work = are_passes_uploaded(recent);
        let sees_fleet = sees_all_work || placed().count() >= ENOUGH_ALLOCATIONS;
        let widest = runs.iter().filter_map(|run| run.size()).max().unwrap_or(0);
        let assumed = if sees_fleet { 1 } else { UNSEEN_FLEET };
        let given = history.configured_size.map_or(assumed, |size| size as usize);

        let first_fault = events.iter().find(|event| event.kind == EventKind::Fault).map(|event| event.at);
        let first_seen = runs.iter().map(|run| run.began()).chain(first_fault).min().unwrap_or(window.to);
        let mut scope = Self {
            history,
            window,
            service: service::records(history.nodes.len(), &runs, &events, window, sees_all_work),
            runs: Vec::new(),
            events,
            observations: Vec::new(),
            periods: Vec::new(),
            period_before_repair: vec![None; history.nodes.len()],
            fleet_size: given.max(history.nodes.len() - history.unconfirmed_nodes).max(widest).max(1),
            sees_all_work,
            sees_fleet,
            knows_fleet_size: sees_fleet || history.configured_size.is_some() || widest > history.nodes.len(),
        };
        scope.lay_out_periods((first_seen - 1).min(window.to - SHORTEST_HISTORY));
        scope.gather(runs);
        scope
    }

    fn lay_out_periods(&mut self, history_start: Time) {
        let mut former = Vec::new();
        for (node, service) in self.service.iter().enumerate() {
            // A frozen window keeps its full length, as ending it at an error would overstate the rate.
            let full_at =
                service.reset.map_or(history_start, |(_, at)| at.max(history_start)) + self.window.length();
            let frozen_at = match service.last_heard {
                Some(last) if service.is_frozen => Some(last.max(full_at).min(self.window.to)),
                _ => None,
            };
            let until = service.stopped.or(frozen_at).unwrap_or(self.window.to);
            let start = (until - self.window.length()).max(history_start);
            let reset = service.reset.filter(|&(_, at)| at > start);
            if let Some((EventKind::Repaired, at)) = reset {
                self.period_before_repair[node] = Some(self.service.len() + former.len());
                former.push(ServicePeriod { node, since: start, until: at.min(until).max(start + 1) });
            }
            let since = reset.map_or(start, |(_, at)| at);
            self.periods.push(ServicePeriod { node, since, until: until.max(since + 1) });
        }
        self.periods.extend(former);
    }

    fn gather(&mut self, mut runs: Vec<&'a Run>) {
        let counts = |nodes: &NodeSet, at| nodes.iter().any(|node| self.period_at(node, at).is_some());
        runs.retain(|run| run.has_outcome());
        runs.retain(|run| {
            run.ended > self.window.start()
                || counts(&run.nodes, run.ended)
                || run.failure.as_ref().is_some_and(|failure| counts(&failure.origin, run.ended))
        });
        let faults = self.events.iter().filter_map(|event| Observation::of_fault(event)).filter(|fault| {
            fault.at <= self.window.to && (fault.at > self.window.start() || counts(&fault.origin, fault.at))
        });
        let failures = runs.iter().filter_map(|run| Observation::of_run(run));
        self.observations = failures.merge_by(faults, |a, b| a.at <= b.at).collect();
        self.runs = runs;
    }

    /// The period of `node` that something at this time counts for.
    pub fn period_at(&self, node: usize, at: Time) -> Option<usize> {
        if self.is_current(node, at) {
            return Some(node);
        }
        self.period_before_repair[node].filter(|&period| at > self.periods[period].since)
    }

    /// Whether something at this time counts against `node` as it is now.
    pub fn is_current(&self, node: usize, at: Time) -> bool {
        at > self.periods[node].since
    }

    pub fn node_count(&self) -> usize {
        self.service.len()
    }

    /// The runs that ended within the window itself.
    pub fn recent_runs(&self) -> &[&'a Run] {
        &self.runs[self.runs.partition_point(|run| run.ended <= self.window.start())..]
    }

    /// The failed runs of the window itself, each with its index among the observations.
    pub fn recent_failures(&self) -> impl Iterator<Item = (usize, &Observation<'a>)> {
        let is_recent =
            |observation: &Observation| observation.at > self.window.start() && observation.run().is_some();
        self.observations.iter().enumerate().filter(move |(_, observation)| is_recent(observation))
    }
}

/// One user's retry loop may outnumber all other runs, so it is enough that the others' passes arrive.
fn are_passes_uploaded(runs: &[&Run]) -> bool {
    let never_ran = |run: &Run| {
        run.nodes.is_empty()
            && run.failure.as_ref().is_some_and(|failure| failure.domain == Domain::Cancelled)
    };
    let runs = runs.iter().copied().filter(|run| run.has_outcome() && !never_ran(run)).collect_vec();
    let suffice = |runs: &[&Run]| {
        let passes = runs.iter().filter(|run| run.passed() && !run.nodes.is_empty()).count();
        passes >= ENOUGH_PASSES && passes * FEWEST_PASSES > runs.len()
    };
    let failures = runs.iter().filter(|run| !run.passed()).counts_by(|run| run.user);
    let most_failing = failures.into_iter().max_by_key(|&(user, count)| (count, user)).map(|(user, _)| user);
    suffice(&runs)
        || suffice(&runs.iter().copied().filter(|run| Some(run.user) != most_failing).collect_vec())
}
