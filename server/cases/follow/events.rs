//! Which case each drain, repair, return and clearing belongs to.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_findings::Component;
use rapsheet_ingest::job::EventKind;

use super::reasons::{gist, is_planned, names_hardware};
use super::waves::Wave;
use super::{DRAIN_GRACE, Tracked, by_node, waves};
use crate::cases::Source;
use crate::cases::record::{CaseRecord, Outage, Relapse};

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
    pub gist: String,
    pub signature_id: Option<String>,
    /// The case on which staff took it as a step.
    pub case_id: Option<i64>,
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
    /// The last time that a node which had come back was drained for the same fault.
    pub redrain: Option<Relapse>,
    /// The gists and signatures of its drains, and what they name.
    reasons: BTreeSet<String>,
    pub components: BTreeSet<Component>,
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
            self.components.extend(action.component());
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
        let gist = Some(&self.gist).filter(|gist| !gist.is_empty() && !is_planned(&self.note));
        self.signature_id.iter().chain(gist)
    }

    fn component(&self) -> Option<Component> {
        Component::named_in(&self.note).filter(|_| !is_planned(&self.note))
    }
}

/// Gives each case its events, and opens cases for those that have none. `actions` are in time order, with
/// those of the same time, kind and note together.
pub fn deal(cases: &mut Vec<Tracked>, actions: &[Action]) {
    cases.iter_mut().for_each(|case| case.service = Service::default());
    let (waves, wave_of) = waves::find(actions);
    let mut dealer = Dealer { holding: by_node(cases), cases, wave_cases: HashMap::new() };
    let mut shared_by_wave = HashMap::new();
    for batch in
        actions.chunk_by(|a, b| (a.at, a.kind, &a.note, a.case_id) == (b.at, b.kind, &b.note, b.case_id))
    {
        let company = match wave_of.get(&batch[0].id) {
            Some(&place) => {
                let nodes = &waves[place].nodes;
                let shared = shared_by_wave.entry(place).or_insert_with(|| dealer.shared(nodes.iter()));
                Company { wave: Some((place, &waves[place])), size: nodes.len(), shared: shared.clone() }
            }
            None => {
                let shared = dealer.shared(batch.iter().map(|action| &action.node));
                Company { wave: None, size: batch.len(), shared }
            }
        };
        dealer.deal(batch, &company);
    }
    for case in cases {
        case.record.progress.seen_working_at.into_iter().for_each(|at| case.service.seen_working(at));
    }
}

/// The nodes that an event was for together: those of its wave, or else of its batch.
struct Company<'a> {
    wave: Option<(usize, &'a Wave)>,
    size: usize,
    /// By the place of a case, how many of them it holds.
    shared: Rc<HashMap<usize, usize>>,
}

struct Dealer<'a> {
    cases: &'a mut Vec<Tracked>,
    holding: HashMap<usize, Vec<usize>>,
    /// By the place of a wave, that of its case.
    wave_cases: HashMap<usize, usize>,
}

impl Dealer<'_> {
    fn shared<'n>(&self, nodes: impl Iterator<Item = &'n usize>) -> Rc<HashMap<usize, usize>> {
        Rc::new(nodes.filter_map(|node| self.holding.get(node)).flatten().copied().counts())
    }

    fn deal(&mut self, batch: &[Action], company: &Company) {
        for &place in batch.iter().filter_map(|action| self.holding.get(&action.node)).flatten().unique() {
            let case = &mut self.cases[place];
            if let Some(at) = case.record.progress.seen_working_at.filter(|&at| at <= batch[0].at) {
                case.service.seen_working(at);
            }
        }
        // All are placed before any is added, so that one node's event does not close the door on the next's.
        let placed = batch.iter().map(|action| (action, self.places(action, company))).collect_vec();
        for (action, mut places) in placed {
            if places.is_empty() && matches!(action.kind, EventKind::Drained | EventKind::Repaired) {
                places.push(self.adopt(action, company));
            }
            places.into_iter().for_each(|place| self.cases[place].take(action, company));
        }
    }

    fn places(&self, action: &Action, company: &Company) -> Vec<usize> {
        let holders =
            || self.holding.get(&action.node).into_iter().flatten().map(|&place| (place, &self.cases[place]));
        let is_drain = action.kind == EventKind::Drained;
        let is_maintenance = is_drain && company.wave.is_some();
        let is_same_size = |&(place, case): &(usize, &Tracked)| {
            2 * company.shared.get(&place).unwrap_or(&0) > case.nodes.len().max(company.size)
        };
        // Staff may well drain the whole exclude list with one command.
        let may_be_for_findings = company.size <= LARGEST_PART && !is_planned(&action.note);
        let is_its_size = |held: &(usize, &Tracked)| {
            let case = held.1;
            let is_named = case.record.evidence.is_some();
            let is_part = is_named && case.nodes.len() <= LARGEST_PART;
            // The first events of a wave came alone, and opened cases that it now takes back.
            let is_its_start = case.record.source == Source::Event
                && case.record.began_at == action.at
                && (company.wave.is_none() || is_named || case.staff.is_touched);
            is_its_start
                || is_same_size(held)
                || match is_maintenance {
                    true => may_be_for_findings && is_named && case.is_few(),
                    false => case.is_few() || is_part,
                }
        };
        let own = holders().find(|(_, case)| case.id().is_some_and(|id| action.case_id == Some(id)));
        let out = holders().filter(|(_, case)| case.service.out.contains_key(&action.node));
        let out = out.filter(|held| !is_drain || is_maintenance || is_its_size(held));
        let certain = own.into_iter().chain(out).map(|(place, _)| place).unique().collect_vec();
        if !certain.is_empty() {
            return certain;
        }
        let waiting =
            holders().filter(is_its_size).filter(|(_, case)| case.waits_for(action, is_maintenance));
        let waiting = waiting.max_by_key(|held| {
            let case = held.1;
            (
                !case.has_lost_its_cause(),
                is_maintenance && is_same_size(held),
                case.is_few(),
                case.record.began_at,
            )
        });
        let followed_up = || {
            let last = holders()
                .filter_map(|(place, case)| Some((case.service.last.get(&action.node)?.1, place)))
                .max();
            last.filter(|&(at, _)| !is_drain && action.at - at <= FOLLOW_UP).map(|(_, place)| place)
        };
        Vec::from_iter(waiting.map(|(place, _)| place).or_else(followed_up))
    }

    /// The place of a case for an event that belongs to none: its wave's, or a new one.
    fn adopt(&mut self, action: &Action, company: &Company) -> usize {
        let of_wave = company.wave.and_then(|(place, wave)| {
            let is_its_own = |&place: &usize| {
                let record = &self.cases[place].record;
                record.source == Source::Event
                    && record.evidence.is_none()
                    && wave.span.contains(&record.began_at)
                    && gist(&record.reason) == action.gist
            };
            let rank = |&place: &usize| {
                (self.cases[place].nodes.len(), self.cases[place].staff.is_touched, Reverse(place))
            };
            let stored = || company.shared.keys().copied().filter(is_its_own).max_by_key(rank);
            self.wave_cases.get(&place).copied().or_else(stored)
        });
        let place = of_wave.unwrap_or_else(|| {
            let record = CaseRecord::new(Source::Event, action.at, &action.note);
            self.cases.push(Tracked::new(BTreeSet::new(), record));
            self.cases.len() - 1
        });
        self.wave_cases.extend(company.wave.map(|(wave, _)| (wave, place)));
        let case = &mut self.cases[place];
        case.record.began_at = case.record.began_at.min(action.at);
        case.record.opened_at = case.record.began_at;
        if case.nodes.insert(action.node) {
            self.holding.entry(action.node).or_default().push(place);
        }
        place
    }
}

impl Tracked {
    fn take(&mut self, action: &Action, company: &Company) {
        let service = &self.service;
        // Staff may word the reason anew while a repaired node is still drained.
        let came_back = service.back_at.filter(|&at| {
            !service.out.contains_key(&action.node)
                && (!service.unreturned.contains(&action.node) || action.at - at > DRAIN_GRACE)
        });
        // Whoever records a drain on the case needs no telling.
        let is_news = action.kind == EventKind::Drained && action.case_id.is_none() && company.wave.is_none();
        if let Some(since) = came_back.filter(|_| is_news && self.recurs_with(action)) {
            self.service.redrain = Some(Relapse { since, from: action.at, at: action.at, is_drain: true });
        }
        self.service.add(action);
    }

    /// Whether this event, of a node that is in service, is for the fault of this case.
    fn waits_for(&self, action: &Action, is_maintenance: bool) -> bool {
        let record = &self.record;
        if action.kind == EventKind::Returned || action.at < record.began_at {
            return false;
        }
        if self.has_lost_its_cause() {
            return action.at == record.began_at;
        }
        if action.kind == EventKind::Drained && Component::differ(action.component(), self.components()) {
            return false;
        }
        // Staff may close a case first, and drain its node afterwards.
        let was_listed =
            record.evidence.as_ref().is_some_and(|it| it.unlisted_at.is_none_or(|at| action.at <= at));
        let was_open = was_listed || record.progress.closed_at.is_none_or(|closed| action.at <= closed);
        let Some(&(_, last_at)) = self.service.last.get(&action.node) else { return was_open };
        (was_open && self.trouble_at() > Some(last_at)) || (!is_maintenance && self.recurs_with(action))
    }

    /// Whether it gives a reason, or names a component, that this case had lately on the same node.
    fn recurs_with(&self, action: &Action) -> bool {
        let (evidence, service) = (self.record.evidence.as_ref(), &self.service);
        let is_known = |reason| {
            service.reasons.contains(reason) || evidence.is_some_and(|it| it.signature_ids.contains(reason))
        };
        service.last.get(&action.node).is_some_and(|&(_, at)| action.at - at <= RECURRENCE)
            && (action.reasons().any(is_known)
                || action.component().is_some_and(|it| self.components().contains(&it)))
    }
}
