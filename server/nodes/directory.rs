//! A cluster's nodes, in memory.

use std::collections::{HashMap, HashSet};
use std::sync::{LazyLock, OnceLock};

use itertools::Itertools;
use rapsheet_ingest::nodes::{Aliases, Location, NodeName};
use regex::Regex;

use super::NameRow;
use super::aliases::Link;
use super::grouping::Grouping;
use crate::base::error::{Error, Result};
use crate::clusters::Cluster;

/// One machine under all its names.
#[derive(Debug, Clone)]
pub struct Node {
    /// Its place in `Directory::nodes`, which holds only for that directory.
    pub index: usize,
    /// The name to show: the scheduler's if an allocation has held it, else the first seen.
    pub name: NodeName,
    pub aliases: Vec<NodeName>,
    /// The name to give `sbatch --exclude`.
    pub scheduler_name: NodeName,
    pub location: Location,
    /// The ids under which runs, failures and events refer to it.
    pub name_ids: Vec<i32>,
    /// An allocation has held it.
    pub scheduled: bool,
    /// The scheduler or the site has named it, and not only logs.
    pub confirmed: bool,
}

/// The nodes of one cluster, in the natural order of their names.
#[derive(Debug, Default)]
pub struct Directory {
    nodes: Vec<Node>,
    by_name: HashMap<NodeName, usize>,
    by_stem: HashMap<String, usize>,
    by_nid: HashMap<u32, usize>,
    by_guess: OnceLock<HashMap<String, Vec<usize>>>,
    /// Indexed by a name's id less `first_id`: findings look up millions.
    by_id: Vec<Option<u32>>,
    first_id: i32,
    stored_ids: HashMap<NodeName, i32>,
    aliases: Aliases,
}

impl Directory {
    pub(super) fn new(names: &[NameRow], links: &[Link]) -> Self {
        let grouping = Grouping::new(names, links);
        let groups = grouping.groups().filter(|rows| rows.iter().any(|row| !row.deleted)).collect_vec();
        let stored_ids: HashMap<_, _> =
            groups.iter().flatten().map(|row| (row.name.clone(), row.id)).collect();
        let twins = Aliases::new(Vec::new(), grouping.xc_row_width);
        // A twin that is stored is in the group already, or was kept out of it.
        let unstored_twin =
            |name: &NodeName| twins.xc_twin(name).filter(|twin| !stored_ids.contains_key(twin));
        let stated = links.iter().filter(|link| link.stated && !link.undone);
        let stated: HashSet<_> = stated.map(|link| link.name_id).collect();
        let mut nodes = groups.iter().map(|rows| Node::new(rows, &stated, unstored_twin)).collect_vec();
        nodes.sort_by(|a, b| a.name.natural_cmp(&b.name));

        let groups =
            nodes.iter().filter(|node| node.name_ids.len() > 1).map(|node| node.names().cloned().collect());
        let aliases = Aliases::new(groups.collect(), grouping.xc_row_width);
        Self::of_nodes(nodes, stored_ids, aliases)
    }

    /// Without the nodes that only logs have named, but for those with one of the `cited` ids. One with
    /// a `reported` id counts as confirmed.
    pub(super) fn fleet(&self, reported: &HashSet<i32>, cited: &HashSet<i32>) -> Self {
        let is_in = |ids: &HashSet<i32>, node: &Node| node.name_ids.iter().any(|id| ids.contains(id));
        let kept = self.nodes.iter().filter_map(|node| {
            let confirmed = node.confirmed || is_in(reported, node);
            (confirmed || is_in(cited, node)).then(|| Node { confirmed, ..node.clone() })
        });
        Self::of_nodes(kept.collect(), self.stored_ids.clone(), self.aliases.clone())
    }

    fn of_nodes(mut nodes: Vec<Node>, stored_ids: HashMap<NodeName, i32>, aliases: Aliases) -> Self {
        let (first_id, last_id) = stored_ids.values().copied().minmax().into_option().unwrap_or_default();
        let mut directory = Self {
            aliases,
            by_id: vec![None; (last_id - first_id) as usize + 1],
            first_id,
            stored_ids,
            ..Self::default()
        };
        for (index, node) in nodes.iter_mut().enumerate() {
            node.index = index;
            for name in node.names() {
                directory.by_name.insert(name.clone(), index);
                directory.by_stem.entry(name.stem()).or_insert(index);
                directory.by_nid.extend(name.nid().map(|nid| (nid, index)));
            }
            for id in &node.name_ids {
                directory.by_id[(id - first_id) as usize] = Some(index as u32);
            }
        }
        Self { nodes, ..directory }
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The node that has exactly this name or alias.
    pub fn by_name(&self, name: &NodeName) -> Option<&Node> {
        self.by_name.get(name).map(|&index| &self.nodes[index])
    }

    /// The node that has a name with this `NodeName::stem`.
    pub(super) fn by_stem(&self, stem: &str) -> Option<&Node> {
        self.by_stem.get(stem).map(|&index| &self.nodes[index])
    }

    /// The node that a person means: by any alias, in any letter case, with or without a domain, or
    /// by the bare number of a nid.
    pub fn find(&self, typed: &str) -> Option<&Node> {
        let name: NodeName = typed.trim().parse().ok()?;
        let index = (self.by_name.get(&name))
            .or_else(|| self.by_stem.get(&name.stem()))
            .or_else(|| self.by_nid.get(&name.nid().or_else(|| name.as_str().parse().ok())?))?;
        Some(&self.nodes[*index])
    }

    /// As `find`, or a 404.
    pub fn get(&self, cluster: &Cluster, typed: &str) -> Result<&Node> {
        let missing = || Error::NotFound(format!("there is no node named {typed:?} on {}", cluster.name));
        self.find(typed).ok_or_else(missing)
    }

    /// For a search, which may guess where a write must not: `node42` also means `node042`, and the label
    /// of a blade, chassis or cabinet means its nodes.
    pub fn search(&self, typed: &str) -> Vec<&Node> {
        if let Some(node) = self.find(typed) {
            return vec![node];
        }
        let by_guess = self.by_guess.get_or_init(|| {
            let guesses = self.nodes.iter().flat_map(|node| {
                let Location { cabinet, chassis, blade } = &node.location;
                let labels = [cabinet, chassis, blade].into_iter().flatten().cloned();
                let words = node.names().map(NodeName::stem).chain(labels);
                words.map(|word| (without_padding(&word), node.index)).unique()
            });
            guesses.into_group_map()
        });
        let word = typed.trim().parse().map_or_else(|_| typed.trim().into(), |name: NodeName| name.stem());
        by_guess.get(&without_padding(&word)).into_iter().flatten().map(|&index| &self.nodes[index]).collect()
    }

    /// The node that a stored id refers to; none for a name that is newer than this directory.
    pub fn by_name_id(&self, id: i32) -> Option<&Node> {
        self.index_of_name_id(id).map(|index| &self.nodes[index])
    }

    pub fn index_of_name_id(&self, id: i32) -> Option<usize> {
        Some((*self.by_id.get(usize::try_from(id - self.first_id).ok()?)?)? as usize)
    }

    /// The id of exactly this name, if it is stored.
    pub fn name_id(&self, name: &NodeName) -> Option<i32> {
        self.stored_ids.get(name).copied()
    }

    /// What a diagnosis needs to know.
    pub fn aliases(&self) -> &Aliases {
        &self.aliases
    }
}

/// In lower case, and with no zeros in front of its numbers.
fn without_padding(word: &str) -> String {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new("0*([0-9]+)").expect("a valid pattern"));
    NUMBER.replace_all(word, "$1").to_lowercase()
}

impl Node {
    fn new(
        rows: &[&NameRow],
        stated_ids: &HashSet<i32>,
        twin: impl Fn(&NodeName) -> Option<NodeName>,
    ) -> Self {
        let scheduled = rows.iter().find(|row| row.scheduled).map(|row| &row.name);
        let stored = rows.iter().map(|row| &row.name);
        let names = stored.clone().cloned().chain(stored.filter_map(twin)).collect_vec();
        let plain = names.iter().find(|name| !name.is_address() && name.as_str() == name.stem());
        let name = scheduled.or(plain).unwrap_or(&names[0]);
        let nid = names.iter().find(|name| name.nid().is_some());
        let spelled = names.iter().find_map(Location::of).unwrap_or_default();
        let stated = |part: fn(&NameRow) -> &Option<String>| rows.iter().find_map(|row| part(row).clone());
        let is_located =
            |row: &NameRow| row.cabinet.is_some() || row.chassis.is_some() || row.blade.is_some();
        Self {
            index: 0,
            name: name.clone(),
            aliases: names.iter().filter(|other| *other != name).cloned().collect(),
            scheduler_name: scheduled.or(nid).unwrap_or(name).clone(),
            location: Location {
                cabinet: stated(|row| &row.cabinet).or(spelled.cabinet),
                chassis: stated(|row| &row.chassis).or(spelled.chassis),
                blade: stated(|row| &row.blade).or(spelled.blade),
            },
            name_ids: rows.iter().map(|row| row.id).collect(),
            scheduled: scheduled.is_some(),
            confirmed: rows
                .iter()
                .any(|row| row.scheduled || is_located(row) || stated_ids.contains(&row.id)),
        }
    }

    /// Its name, then its aliases.
    pub fn names(&self) -> impl Iterator<Item = &NodeName> {
        std::iter::once(&self.name).chain(&self.aliases)
    }
}
