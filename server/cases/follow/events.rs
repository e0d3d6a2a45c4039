//! Which case each drain, repair, return and clearing belongs to.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::EventKind;
use regex::Regex;

use super::{Tracked, by_node};
use crate::cases::record::{CaseRecord, Outage};
use crate::cases::{FEW_NODES, Source};

/// A drain for the same reason within this time is the same fault.
const RECURRENCE: TimeDelta = TimeDelta::days(30);
/// A repair or a return within this time of a node's last event follows that up.
const FOLLOW_UP: TimeDelta = TimeDelta::days(7);
/// In a finding of more nodes than this, what is done to one of them is another matter.
const LARGEST_PART: usize = 64;

/// A node event that changes whether it is in service.
pub struct Action {
    pub id: i64,
    pub node: usize,
    pub kind: EventKind,
    pub at: DateTime<Utc>,
    pub note: String,
    pub signature_id: Option<String>,
}

/// What a case's events add up to.
#[derive(Default)]
pub struct Service {
    pub event_ids: Vec<i64>,
    /// Each node's last event.
    pub last: HashMap<usize, (EventKind, DateTime<Utc>)>,
    /// The nodes that are out, and since when.
    pub out: BTreeMap<usize, DateTime<Utc>>,
    /// Those that were drained, and whose return is not recorded.
    pub unreturned: BTreeSet<usize>,
    pub repaired: BTreeSet<usize>,
    pub cleared: BTreeSet<usize>,
    pub outages: Vec<Outage>,
    /// When a node last came back, was repaired or was cleared.
    pub back_at: Option<DateTime<Utc>>,
    pub drained_at: Option<DateTime<Utc>>,
    /// The notes and signatures of its drains.
    reasons: BTreeSet<String>,
    pub names_hardware: bool,
}

impl Service {
    fn add(&mut self, action: &Action) {
        let Action { node, kind, at, .. } = *action;
        self.event_ids.push(action.id);
        self.last.insert(node, (kind, at));
        if kind == EventKind::Drained {
            if self.out.is_empty() {
                self.outages.push(Outage { from: at, to: None });
            }
            self.out.entry(node).or_insert(at);
            self.unreturned.insert(node);
            self.cleared.remove(&node);
            self.drained_at = Some(at);
            self.reasons.extend(action.reasons().cloned());
            self.names_hardware = self.names_hardware || names_hardware(&action.note);
            return;
        }
        if self.out.remove(&node).is_some() || kind != EventKind::Returned {
            self.came_back(at);
        }
        match kind {
            EventKind::Repaired => {
                self.cleared.remove(&node);
                self.repaired.insert(node)
            }
            EventKind::Cleared => self.cleared.insert(node),
            _ => self.unreturned.remove(&node),
        };
    }

    fn came_back(&mut self, at: DateTime<Utc>) {
        self.back_at = Some(at);
        if let Some(outage) = self.outages.last_mut().filter(|_| self.out.is_empty()) {
            outage.to.get_or_insert(at);
        }
    }

    /// Takes a job as the return that nobody recorded.
    pub fn seen_working(&mut self, at: DateTime<Utc>) {
        if !self.out.is_empty() && self.drained_at < Some(at) {
            self.out.clear();
            self.unreturned.clear();
            self.came_back(at);
        }
    }
}

impl Action {
    fn reasons(&self) -> impl Iterator<Item = &String> {
        self.signature_id.iter().chain([&self.note]).filter(|reason| !reason.is_empty())
    }
}

/// Whether a drain's reason names a part of the machine.
fn names_hardware(note: &str) -> bool {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        let parts = "gpus?|s?xid|ecc|dimms?|(real)?memory|hbm|mce|machine.check|nvlink|nvswitch|nvidia|pcie?|hca|nic|ib|\
                     infiniband|cable|link|disk|ssd|nvme|psu|fans?|thermal|overheat[a-z]*|(mother|main|base)?board|\
                     hardware|hw|rma|powers off|not responding|unexpectedly rebooted";
        Regex::new(&format!("(?i)(^|[^a-z])({parts})($|[^a-z])")).expect("a valid pattern")
    });
    static PLANNED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("(?i)maint|upgrad|updat|reimag|install|benchmark").expect("a valid pattern")
    });
    PARTS.is_match(note) && !PLANNED.is_match(note)
}

/// Gives each case its events, and opens cases for those that have none. `actions` are in time order, with
/// those of the same time, kind and note together.
pub fn deal(cases: &mut Vec<Tracked>, actions: &[Action]) {
    cases.iter_mut().for_each(|case| case.service = Service::default());
    let mut dealer = Dealer { holding: by_node(cases), cases };
    for batch in actions.chunk_by(|a, b| (a.at, a.kind, &a.note) == (b.at, b.kind, &b.note)) {
        dealer.deal(batch);
    }
    for case in cases {
        case.record.progress.seen_working_at.into_iter().for_each(|at| case.service.seen_working(at));
    }
}

struct Dealer<'a> {
    cases: &'a mut Vec<Tracked>,
    holding: HashMap<usize, Vec<usize>>,
}

impl Dealer<'_> {
    fn deal(&mut self, batch: &[Action]) {
        let shared =
            batch.iter().flat_map(|action| self.holding.get(&action.node)).flatten().copied().counts();
        let mut strays = Vec::new();
        for &place in shared.keys() {
            let case = &mut self.cases[place];
            if let Some(at) = case.record.progress.seen_working_at.filter(|&at| at <= batch[0].at) {
                case.service.seen_working(at);
            }
        }
        // All are placed before any is added, so that one node's event does not close the door on the next's.
        let placed =
            batch.iter().map(|action| (action, self.places(action, batch.len(), &shared))).collect_vec();
        for (action, places) in placed {
            places.iter().for_each(|&place| self.cases[place].service.add(action));
            if places.is_empty() && matches!(action.kind, EventKind::Drained | EventKind::Repaired) {
                strays.push(action);
            }
        }
        let together = if batch.len() > FEW_NODES { batch.len() } else { 1 };
        strays.chunks(together).for_each(|actions| self.open(actions));
    }

    fn places(&self, action: &Action, at_once: usize, shared: &HashMap<usize, usize>) -> Vec<usize> {
        let holders =
            || self.holding.get(&action.node).into_iter().flatten().map(|&place| (place, &self.cases[place]));
        let is_drain = action.kind == EventKind::Drained;
        let is_maintenance = is_drain && at_once > FEW_NODES;
        let is_its_size = |&(place, case): &(usize, &Tracked)| {
            let is_part = case.record.evidence.is_some() && case.nodes.len() <= LARGEST_PART;
            let is_its_start = case.record.source == Source::Event && case.record.began_at == action.at;
            is_its_start
                || 2 * shared[&place] > case.nodes.len().max(at_once)
                || (!is_maintenance && (case.is_few() || is_part))
        };
        let out = holders().filter(|(_, case)| case.service.out.contains_key(&action.node));
        let out = out
            .filter(|held| !is_drain || is_maintenance || is_its_size(held))
            .map(|(place, _)| place)
            .collect_vec();
        if !out.is_empty() {
            return out;
        }
        let waiting = holders().filter(is_its_size).filter(|(_, case)| case.waits_for(action));
        let waiting =
            waiting.max_by_key(|(_, case)| (!case.has_lost_its_cause(), case.is_few(), case.record.began_at));
        let followed_up = || {
            let last = holders()
                .filter_map(|(place, case)| Some((case.service.last.get(&action.node)?.1, place)))
                .max();
            last.filter(|&(at, _)| !is_drain && action.at - at <= FOLLOW_UP).map(|(_, place)| place)
        };
        Vec::from_iter(waiting.map(|(place, _)| place).or_else(followed_up))
    }

    fn open(&mut self, actions: &[&Action]) {
        let record = CaseRecord::new(Source::Event, actions[0].at, &actions[0].note);
        let mut case = Tracked::new(actions.iter().map(|action| action.node).collect(), record);
        actions.iter().for_each(|action| case.service.add(action));
        case.nodes.iter().for_each(|&node| self.holding.entry(node).or_default().push(self.cases.len()));
        self.cases.push(case);
    }
}

impl Tracked {
    /// Whether this event, of a node that is in service, is for the fault of this case.
    fn waits_for(&self, action: &Action) -> bool {
        let (record, service) = (&self.record, &self.service);
        if action.kind == EventKind::Returned || action.at < record.began_at {
            return false;
        }
        if self.has_lost_its_cause() {
            return action.at == record.began_at;
        }
        let was_open = record.progress.closed_at.is_none_or(|closed| action.at <= closed);
        let Some(&(_, last_at)) = service.last.get(&action.node) else { return was_open };
        let signatures = || record.evidence.iter().flat_map(|evidence| &evidence.signature_ids);
        let is_same = |reason| service.reasons.contains(reason) || signatures().contains(reason);
        (was_open && self.trouble_at() > Some(last_at))
            || (action.at - last_at <= RECURRENCE && action.reasons().any(is_same))
    }
}

#[cfg(test)]
mod tests {
    use super::names_hardware;

    #[test]
    fn a_reason_names_hardware_by_whole_words() {
        for note in ["NHC: check_hw_ib failed", "GPU3 ECC", "Low RealMemory", "Not responding", "bad DIMM"] {
            assert!(names_hardware(note), "{note}");
        }
        for note in
            ["", "Kill task failed", "GPU driver update", "library missing", "unlink test", "Nick's run"]
        {
            assert!(!names_hardware(note), "{note}");
        }
    }
}
