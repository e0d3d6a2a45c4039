//! What can be at fault, and the runs and symptoms that bear on each.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Kind, Symptom};
use crate::NodeSet;
use crate::scope::Scope;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, ToSchema, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = PlaceLevel)]
pub enum Level {
    Blade,
    Chassis,
    Cabinet,
    Switch,
}

/// A part of the machine that several nodes share.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, ToSchema)]
#[schema(as = FindingPlace)]
pub struct Place {
    pub level: Level,
    pub label: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PartKind {
    Node(usize),
    Place(Place),
    /// The nodes that one of the history's changes was made to.
    Change(usize),
    Cluster,
}

pub struct Part {
    pub kind: PartKind,
    pub nodes: NodeSet,
    /// Places among the scope's runs, in order.
    pub runs: Vec<u32>,
    /// In order.
    pub symptoms: Vec<u32>,
}

/// Each node at its own index, then the groups of nodes, and last the cluster.
pub struct Parts {
    parts: Vec<Part>,
    /// For each node.
    groups_of: Vec<Vec<usize>>,
}

impl std::ops::Deref for Parts {
    type Target = [Part];

    fn deref(&self) -> &[Part] {
        &self.parts
    }
}

impl Parts {
    /// With their runs, and no symptoms yet.
    pub fn new(scope: &Scope) -> Self {
        let node_count = scope.node_count();
        let nodes = (0..node_count).map(|node| (PartKind::Node(node), NodeSet::from_iter([node])));
        let is_a_part = |nodes: &NodeSet| nodes.len() > 1 && nodes.len() < scope.fleet_size;
        let groups = groups(scope).filter(|(_, nodes)| is_a_part(nodes));
        let parts = chain!(nodes, groups, [(PartKind::Cluster, (0..node_count).collect())]);
        let mut parts = parts
            .map(|(kind, nodes)| Part { kind, nodes, runs: Vec::new(), symptoms: Vec::new() })
            .collect_vec();

        let cluster = parts.len() - 1;
        let mut groups_of = vec![Vec::new(); node_count];
        for (group, part) in parts.iter().enumerate().take(cluster).skip(node_count) {
            part.nodes.iter().for_each(|node| groups_of[node].push(group));
        }
        for (run, index) in scope.runs.iter().zip(0..).filter(|(run, _)| !run.nodes.is_empty()) {
            let is_recent = run.times.ended > scope.window.start();
            for node in run.nodes.iter() {
                if is_recent || run.times.ended > scope.periods[node].since {
                    parts[node].runs.push(index);
                }
                if is_recent {
                    groups_of[node].iter().for_each(|&group| add_once(&mut parts[group].runs, index));
                }
            }
            if is_recent {
                parts[cluster].runs.push(index);
            }
        }
        Self { parts, groups_of }
    }

    pub fn add_symptoms(&mut self, scope: &Scope, symptoms: &[Symptom]) {
        let Self { parts, groups_of } = self;
        let cluster = parts.len() - 1;
        for (symptom, index) in symptoms.iter().zip(0..) {
            let observation = &scope.observations[symptom.observation];
            // Both ends of a broken link complain, so a network error may name the wrong node.
            let nodes = match symptom.run {
                Some(run) if symptom.kind == Kind::Network => &scope.runs[run].nodes,
                Some(_) => observation.touches(),
                None => &observation.origin,
            };
            let may_be_shared = observation.at > scope.window.start() && observation.is_dated();
            for node in nodes.iter().filter(|&node| !scope.service[node].was_cleared_after(observation.at)) {
                if !observation.is_blameless() && observation.at > scope.periods[node].since {
                    parts[node].symptoms.push(index);
                }
                if may_be_shared {
                    groups_of[node].iter().for_each(|&group| add_once(&mut parts[group].symptoms, index));
                }
            }
            if may_be_shared {
                parts[cluster].symptoms.push(index);
            }
        }
    }
}

fn add_once(list: &mut Vec<u32>, item: u32) {
    if list.last() != Some(&item) {
        list.push(item);
    }
}

fn groups<'a>(scope: &'a Scope) -> impl Iterator<Item = (PartKind, NodeSet)> + 'a {
    let history = scope.history;
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for (index, node) in history.nodes.iter().enumerate() {
        let at = &node.location;
        for (level, label) in
            [(Level::Blade, &at.blade), (Level::Chassis, &at.chassis), (Level::Cabinet, &at.cabinet)]
        {
            if let Some(label) = label {
                places.entry((level, label)).or_default().push(index);
            }
        }
    }
    let place = |level, label: &String| PartKind::Place(Place { level, label: label.clone() });
    let changes = history.changes.iter().enumerate().filter(|(_, change)| scope.window.holds(change.at));
    chain!(
        places
            .into_iter()
            .map(move |((level, label), nodes)| (place(level, label), NodeSet::from_iter(nodes))),
        history.switches.iter().map(move |switch| (place(Level::Switch, &switch.name), switch.nodes.clone())),
        changes.filter_map(|(index, change)| Some((PartKind::Change(index), change.nodes.clone()?))),
    )
}
