//! Gathers the hosts that a log names and the ranks on each.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use crate::catalogue::{Catalogue, Field, Fields, Role};
use crate::evidence::{Map, Numbering, Place};
use crate::nodes::{Hostlist, NodeName};
use crate::ranks::{RankSet, parse_ranges};

const MAX_HOSTS: usize = 16_384;
const MAX_RANGES: usize = 32_768;
const MAX_STEPS: usize = 256;
const MAX_LINE_RUNS: usize = 4_096;

#[derive(Default)]
pub(super) struct Places {
    /// Whether each is a host on which the job ran, rather than one that was mentioned.
    hosts: HashMap<NodeName, bool>,
    /// The ranks and the last line, by step.
    places: BTreeMap<(usize, Numbering, NodeName), (RankSet, u64)>,
    range_count: usize,
    /// The size of the largest communicator, which alone numbers all workers.
    world: u32,
    aliases: BTreeSet<(NodeName, NodeName)>,
    addresses: BTreeSet<(NodeName, NodeName)>,
    addressed: HashSet<NodeName>,
    nodes: Option<Hostlist>,
    node_count: Option<u32>,
    steps: Vec<(String, u64)>,
    lines: Vec<(u64, u64)>,
    /// How many lines have told something new.
    pub news: u64,
}

impl Places {
    /// The host that `field` names, now known as mentioned.
    pub fn mention(&mut self, catalogue: &Catalogue, fields: &Fields, field: Field) -> Option<NodeName> {
        self.intern(catalogue, fields.text(field)?, false)
    }

    /// Learns what one pattern captured in the lines `first..=last`, and gives the host.
    pub fn learn(&mut self, catalogue: &Catalogue, fields: &Fields, lines: (u64, u64)) -> Option<NodeName> {
        self.mention(catalogue, fields, Field::Bystander);
        let mut news = self.learn_step(fields, lines.0) | self.learn_allocation(fields);
        if let count @ Some(1..) = fields.number(Field::NodeCount)
            && count > self.node_count
        {
            (self.node_count, news) = (count, true);
        }
        let nid = fields.text(Field::Nid).map(|digits| format!("nid{digits:0>5}"));
        let mut names = [fields.text(Field::Host), fields.text(Field::Alias), nid.as_deref()]
            .into_iter()
            .filter_map(|name| self.intern(catalogue, name?, true));
        let (host, alias) = (names.next(), names.next());
        if let Some(host) = &host {
            // Every process of a host gives its address, and the first will do.
            let address = match fields.text(Field::Address) {
                Some(address) if self.addresses.len() < MAX_HOSTS && self.addressed.insert(host.clone()) => {
                    address.parse().ok()
                }
                _ => None,
            };
            news |=
                insert_pair(&mut self.aliases, alias.filter(|alias| alias.scheme() != host.scheme()), host);
            news |= insert_pair(&mut self.addresses, address, host);
            news |= self.learn_ranks(fields, host, lines.0);
        }
        if news {
            self.news += 1;
            self.keep_lines(lines);
        }
        host
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    pub fn finish(self) -> Map {
        let (hosts, mentioned) = self.hosts.into_iter().sorted().partition_map(|(host, ran)| {
            if ran { itertools::Either::Left(host) } else { itertools::Either::Right(host) }
        });
        let place = |((_, numbering, host), (ranks, line))| Place { host, numbering, ranks, line };
        Map {
            hosts,
            mentioned,
            places: self.places.into_iter().map(place).collect(),
            aliases: self.aliases.into_iter().collect(),
            addresses: self.addresses.into_iter().collect(),
            nodes: self.nodes,
            node_count: self.node_count,
            steps: self.steps.into_iter().map(|(_, line)| line).collect(),
            lines: self.lines,
        }
    }

    fn intern(&mut self, catalogue: &Catalogue, text: &str, ran: bool) -> Option<NodeName> {
        let name = match self.hosts.get_key_value(text) {
            Some((name, &known)) if known || !ran => return Some(name.clone()),
            Some((name, _)) => name.clone(),
            None if catalogue.syntax(Role::NotHost).is_match(text.as_bytes()) => return None,
            None if self.hosts.len() >= MAX_HOSTS => return text.parse().ok(),
            None => text.parse().ok()?,
        };
        self.hosts.insert(name.clone(), ran);
        Some(name)
    }

    fn learn_step(&mut self, fields: &Fields, line: u64) -> bool {
        let unseen =
            |id: &&str| self.steps.len() < MAX_STEPS && self.steps.iter().all(|(seen, _)| seen != id);
        fields.text(Field::Step).filter(unseen).map(|id| self.steps.push((id.into(), line))).is_some()
    }

    fn learn_allocation(&mut self, fields: &Fields) -> bool {
        if self.nodes.is_some() {
            return false;
        }
        let nodes = fields.text(Field::Nodes).and_then(|text| text.parse::<Hostlist>().ok());
        self.nodes = nodes.filter(|nodes| (1..=MAX_HOSTS).contains(&nodes.len()));
        self.nodes.is_some()
    }

    fn learn_ranks(&mut self, fields: &Fields, host: &NodeName, line: u64) -> bool {
        let world = fields.number(Field::World);
        if let Some(larger) = world.filter(|&world| world > self.world) {
            if self.world > 0 {
                self.places.retain(|(_, numbering, _), _| *numbering != Numbering::Worker);
            }
            self.world = larger;
        }
        let ranks = fields.text(Field::Rank).into_iter().flat_map(parse_ranges);
        // The workers of a node are numbered in a row, so a local index places those before it too.
        let worker =
            if world.is_none_or(|world| world == self.world) { fields.number(Field::Worker) } else { None };
        let workers =
            worker.map(|worker| (worker.saturating_sub(fields.number(Field::Local).unwrap_or(0)), worker));
        let mut news = false;
        for (numbering, range) in
            ranks.map(|range| (Numbering::Rank, range)).chain(workers.map(|range| (Numbering::Worker, range)))
        {
            if self.range_count >= MAX_RANGES {
                break;
            }
            let (ranks, last) = self.places.entry((self.steps.len(), numbering, host.clone())).or_default();
            news |= !ranks.contains(range.0) || !ranks.contains(range.1);
            self.range_count -= ranks.range_count();
            ranks.insert(range);
            self.range_count += ranks.range_count();
            *last = line;
        }
        news
    }

    fn keep_lines(&mut self, (first, last): (u64, u64)) {
        let full = self.lines.len() >= MAX_LINE_RUNS;
        match self.lines.last_mut() {
            Some((_, end)) if first <= *end + 1 => *end = last.max(*end),
            _ if full => {}
            _ => self.lines.push((first, last)),
        }
    }
}

fn insert_pair(pairs: &mut BTreeSet<(NodeName, NodeName)>, other: Option<NodeName>, host: &NodeName) -> bool {
    other.is_some_and(|other| pairs.len() < MAX_HOSTS && pairs.insert((other, host.clone())))
}
