//! Tells which of the names in a run's logs are one machine, and whether the run had it.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::Run;
use super::proof::{proven_aliases, scheme};
use crate::diagnosis::Origin;
use crate::nodes::{Aliases, Hostlist, Location, NodeName};

const MAX_BYSTANDERS: usize = 1_000;
/// A larger allocation is not expanded.
const MAX_ALLOCATION: usize = 1 << 20;

pub(super) struct Machines<'a> {
    run: &'a Run<'a>,
    known: &'a Aliases,
    proven: OnceCell<HashMap<NodeName, Vec<NodeName>>>,
    /// The allocation's names, by stem.
    allocated: OnceCell<HashMap<String, Vec<NodeName>>>,
    schemes: OnceCell<HashSet<String>>,
}

/// A machine under all the names known for it.
pub(super) struct Machine {
    /// The allocation's spelling, if it has one.
    pub name: NodeName,
    pub aliases: Vec<NodeName>,
    pub allocated: bool,
}

impl Machine {
    /// The same for any of its names.
    pub fn key(&self) -> String {
        let stems = self.aliases.iter().chain([&self.name]).map(NodeName::stem);
        if self.allocated { self.name.to_string() } else { stems.min().unwrap_or_default() }
    }
}

impl<'a> Machines<'a> {
    pub fn new(run: &'a Run<'a>, known: &'a Aliases) -> Self {
        Self { run, known, proven: OnceCell::new(), allocated: OnceCell::new(), schemes: OnceCell::new() }
    }

    /// The scheduler's list of the run's nodes.
    pub fn allocation(&self) -> Option<&'a Hostlist> {
        self.run.facts.allocation.as_ref().filter(|nodes| (1..=MAX_ALLOCATION).contains(&nodes.len()))
    }

    /// The allocation, or else the list that the job printed.
    pub fn nodes(&self) -> Option<&'a Hostlist> {
        self.allocation().or_else(|| self.run.logs.iter().find_map(|(_, log)| log.map.nodes.as_ref()))
    }

    pub fn node_count(&self) -> Option<usize> {
        let stated = self.run.facts.node_count.map(|count| count as usize);
        let printed = || self.run.logs.iter().filter_map(|(_, log)| log.map.node_count).max();
        let listed =
            self.allocation().map(Hostlist::len).or(stated).or_else(|| self.nodes().map(Hostlist::len));
        listed.or_else(|| printed().map(|count| count as usize))
    }

    pub fn get(&self, name: &NodeName) -> Machine {
        let name = self.host_at(name).unwrap_or(name);
        let proven = [name].into_iter().chain(self.proven().get(name).into_iter().flatten());
        let mut names =
            proven.flat_map(|name| [name.clone()].into_iter().chain(self.known.of(name))).collect_vec();
        let allocated = names.iter().find_map(|name| self.allocated_as(name)).cloned();
        let name = allocated.clone().unwrap_or_else(|| name.clone());
        names.retain(|other| *other != name);
        Machine { name, aliases: names.into_iter().unique().collect(), allocated: allocated.is_some() }
    }

    /// Whether the run had an allocation that lacks it. A job can print anything. A name that spells a
    /// location, where the allocation's are of another kind, may be a second name of one of its nodes.
    pub fn is_foreign(&self, machine: &Machine) -> bool {
        if machine.allocated || self.allocation().is_none() {
            return false;
        }
        Location::of(&machine.name).is_none() || self.is_named_like_allocation(machine)
    }

    pub fn is_named_like_allocation(&self, machine: &Machine) -> bool {
        let schemes =
            self.schemes.get_or_init(|| self.allocated().values().map(|names| scheme(&names[0])).collect());
        machine.aliases.iter().chain([&machine.name]).any(|name| schemes.contains(&scheme(name)))
    }

    /// The machines that the logs name, each once.
    pub fn named(&self, mentioned_too: bool) -> impl Iterator<Item = Machine> {
        let hosts = self.run.logs.iter().flat_map(move |(_, log)| {
            log.map.hosts.iter().chain(log.map.mentioned.iter().filter(move |_| mentioned_too))
        });
        hosts.map(|host| self.get(host)).unique_by(Machine::key)
    }

    pub fn bystanders(&self, origin: &[Origin]) -> Vec<NodeName> {
        let origin: HashSet<_> = origin.iter().map(|node| self.get(&node.name).key()).collect();
        let others = self.named(true).filter(|machine| !origin.contains(&machine.key()));
        others.take(MAX_BYSTANDERS).map(|machine| machine.name).sorted_by(NodeName::natural_cmp).collect()
    }

    /// The one host that gave this address as its own.
    fn host_at(&self, address: &NodeName) -> Option<&'a NodeName> {
        let hosts = self.run.logs.iter().flat_map(|(_, log)| {
            let from = log.map.addresses.partition_point(|(known, _)| known < address);
            log.map.addresses[from..].iter().take_while(|(known, _)| known == address)
        });
        hosts.map(|(_, host)| host).dedup().exactly_one().ok()
    }

    fn allocated_as(&self, name: &NodeName) -> Option<&NodeName> {
        let namesakes = self.allocated().get(&name.stem())?;
        namesakes.iter().find(|&other| other == name).or(namesakes.iter().all_equal_value().ok())
    }

    fn allocated(&self) -> &HashMap<String, Vec<NodeName>> {
        self.allocated.get_or_init(|| {
            self.allocation().into_iter().flat_map(Hostlist::hosts).into_group_map_by(NodeName::stem)
        })
    }

    fn proven(&self) -> &HashMap<NodeName, Vec<NodeName>> {
        self.proven.get_or_init(|| {
            let two_nodes =
                |(a, b): &(_, _)| self.allocated_as(a).is_some() && self.allocated_as(b).is_some();
            let pairs = proven_aliases(self.run.logs).into_iter().filter(|pair| !two_nodes(pair));
            pairs.flat_map(|(a, b)| [(a.clone(), b.clone()), (b, a)]).into_group_map()
        })
    }
}
