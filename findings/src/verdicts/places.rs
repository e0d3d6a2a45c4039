//! A blade, chassis or cabinet whose nodes fail together, or one after another.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use rapsheet_ingest::nodes::Location;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Candidate, Pattern, Verdict};
use crate::history::{HOUR, Time, hours};
use crate::scope::Scope;
use crate::workload::Workload;
use crate::{NodeSet, chance};

/// How many places may be flagged by chance in a window.
const BY_CHANCE: f64 = 0.01;
const TOGETHER: Time = HOUR;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, ToSchema, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = PlaceLevel)]
pub enum Level {
    Blade,
    Chassis,
    Cabinet,
}

/// A part of the machine.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, ToSchema)]
#[schema(as = FindingPlace)]
pub struct Place {
    pub level: Level,
    pub label: String,
}

impl Level {
    fn label(self, location: &Location) -> Option<&str> {
        match self {
            Self::Blade => location.blade.as_deref(),
            Self::Chassis => location.chassis.as_deref(),
            Self::Cabinet => location.cabinet.as_deref(),
        }
    }

    /// A Cray XC's, for a cluster that has named few of its nodes.
    fn usual_size(self) -> usize {
        match self {
            Self::Blade => 4,
            Self::Chassis => 64,
            Self::Cabinet => 192,
        }
    }
}

/// One node's part in a hardware error.
#[derive(Clone, Copy)]
struct Hit {
    node: usize,
    at: Time,
    observation: usize,
}

/// Also sets `has_shared_cause` for the errors that a flagged place's nodes had together.
pub fn find(scope: &Scope, workload: &Workload, has_shared_cause: &mut [bool]) -> Vec<Candidate> {
    let errors =
        scope.observations.iter().enumerate().filter(|(_, o)| o.is_hardware() && o.at > scope.window.start());
    let hits = errors
        .flat_map(|(observation, o)| o.origin.iter().map(move |node| Hit { node, at: o.at, observation }));
    let hits = hits.filter(|hit| scope.is_current(hit.node, hit.at)).collect_vec();
    let mut places = BTreeMap::<_, (Vec<usize>, Vec<Hit>)>::new();
    for level in [Level::Blade, Level::Chassis, Level::Cabinet] {
        let key = |node: usize| Some((level, level.label(&scope.history.nodes[node].location)?));
        for (key, node) in (0..scope.node_count()).filter_map(|node| Some((key(node)?, node))) {
            places.entry(key).or_default().0.push(node);
        }
        for (key, &hit) in hits.iter().filter_map(|hit| Some((key(hit.node)?, hit))) {
            places.entry(key).or_default().1.push(hit);
        }
    }
    let fleet = Fleet::new(scope, workload, hits);
    let flagged = places.into_iter().filter_map(|((level, label), (nodes, hits))| {
        let (by_chance, cited, together) = fleet.examine(level, &nodes, &hits)?;
        Some((by_chance, Place { level, label: label.into() }, nodes, cited, together))
    });
    let mut taken = HashSet::new();
    let mut candidates = Vec::new();
    for (by_chance, place, nodes, cited, together) in flagged.sorted_by(|a, b| a.0.total_cmp(&b.0)) {
        // A bad blade makes its chassis look bad, and a bad chassis its blades.
        if cited.iter().filter(|observation| taken.contains(*observation)).count() * 2 >= cited.len() {
            continue;
        }
        taken.extend(cited.iter().copied());
        together.into_iter().for_each(|observation| has_shared_cause[observation] = true);
        let candidate = Candidate::new(
            NodeSet::from_iter(nodes),
            Verdict::Region,
            Pattern::Place,
            1.0 / by_chance,
            cited,
        );
        candidates.push(Candidate { place: Some(place), ..candidate });
    }
    candidates
}

struct Fleet<'a> {
    scope: &'a Scope<'a>,
    workload: &'a Workload,
    /// In time order.
    hits: Vec<Hit>,
    /// How many nodes each family has, and how many of them were hit.
    families: HashMap<usize, (usize, usize)>,
    nodes_hit: usize,
    watched_hours: f64,
}

fn nodes_hit(hits: &[Hit]) -> usize {
    hits.iter().map(|hit| hit.node).unique().count()
}

fn observations<'a>(hits: impl IntoIterator<Item = &'a Hit>) -> Vec<usize> {
    hits.into_iter().map(|hit| hit.observation).dedup().collect()
}

impl<'a> Fleet<'a> {
    fn new(scope: &'a Scope<'a>, workload: &'a Workload, hits: Vec<Hit>) -> Self {
        let struck: HashSet<_> = hits.iter().map(|hit| hit.node).collect();
        let mut families = HashMap::<_, (usize, usize)>::new();
        for (index, node) in scope.history.nodes.iter().enumerate() {
            let (size, hit) = families.entry(node.family).or_default();
            *size += 1;
            *hit += usize::from(struck.contains(&index));
        }
        let watched_hours = (0..scope.node_count()).map(|node| workload.watched_hours(node)).sum();
        Self { scope, workload, hits, families, nodes_hit: struck.len(), watched_hours }
    }

    /// If the place stands out: how many would by chance, the observations that show it, and those of
    /// them that came together.
    fn examine(&self, level: Level, nodes: &[usize], hits: &[Hit]) -> Option<(f64, Vec<usize>, Vec<usize>)> {
        let is_partly_known = self.scope.node_count() * 2 < self.scope.fleet_size;
        let size = nodes.len().max(if is_partly_known { level.usual_size() } else { 0 });
        let outside = self.scope.fleet_size.checked_sub(size).filter(|&outside| outside > 0)?;
        if nodes_hit(hits) < 2 || observations(hits).len() < 2 {
            return None;
        }
        let places = self.scope.fleet_size as f64 / size as f64;
        let in_window = self.share_hit(nodes, nodes_hit(hits), outside);
        let moments = hours(self.scope.window.length());

        let bursts = hits.chunk_by(|a, b| b.at - a.at <= TOGETHER).filter_map(|burst| {
            let (from, to) = (burst[0].at - TOGETHER, burst[burst.len() - 1].at + TOGETHER);
            let around =
                self.hits.partition_point(|hit| hit.at < from)..self.hits.partition_point(|hit| hit.at <= to);
            let count = Some(nodes_hit(burst)).filter(|&count| count >= 2)?;
            let elsewhere = (around.len() - burst.len()) as f64 / outside as f64;
            let each = elsewhere.max(in_window * hours(to - from) / moments);
            let by_chance = chance::hits_of(count, size, each) * moments;
            (by_chance < 1.0).then_some((by_chance, burst))
        });
        let bursts = bursts.collect_vec();
        let is_convincing =
            bursts.len() >= 2 || bursts.iter().any(|(_, hits)| nodes_hit(hits) >= size.min(3));
        let together = places * bursts.iter().map(|burst| burst.0).product::<f64>();
        if is_convincing && together < BY_CHANCE {
            let cited = observations(bursts.iter().flat_map(|burst| burst.1));
            return Some((together, cited.clone(), cited));
        }
        let in_turn = places * chance::hits_of(nodes_hit(hits), size, in_window);
        (nodes_hit(hits) >= 3 && in_turn < BY_CHANCE).then(|| (in_turn, observations(hits), Vec::new()))
    }

    /// The share of other nodes that had a hardware error, raised if these are busier or of a more
    /// fragile family.
    fn share_hit(&self, nodes: &[usize], hit_here: usize, outside: usize) -> f64 {
        let in_fleet = (self.nodes_hit - hit_here + 1) as f64 / (outside + 1) as f64;
        if !self.scope.sees_all_work {
            return in_fleet;
        }
        let (size, hit) = self.families[&self.scope.history.nodes[nodes[0]].family];
        let in_family = hit.saturating_sub(hit_here) as f64 / (size.saturating_sub(nodes.len()) + 1) as f64;
        let watched: f64 = nodes.iter().map(|&node| self.workload.watched_hours(node)).sum();
        let usual = self.watched_hours * nodes.len() as f64 / self.scope.node_count() as f64;
        (in_fleet.max(in_family) * (watched / usual).max(1.0)).min(1.0)
    }
}
