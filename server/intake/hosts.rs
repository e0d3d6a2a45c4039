//! How far a log is believed about hosts. Its owner can print any name.

use std::collections::HashSet;

use itertools::Itertools;
use rapsheet_ingest::diagnosis::{Diagnosis, Origin};
use rapsheet_ingest::nodes::{Hostlist, NodeName};

use crate::jobs::runs::Run;

/// One run's logs may give a node this many other names.
const MAX_ALIASES: usize = 3;
/// Without an allocation, a wider origin brings no node into being.
const MAX_UNCHECKED_ORIGIN: usize = 256;

pub(super) type Pair = (NodeName, NodeName);

/// Splits the pairs that a run's logs prove into those to believe and those that its allocation refutes.
/// A job can speak only for its own nodes.
pub(super) fn split_aliases(pairs: Vec<Pair>, allocation: Option<&Hostlist>) -> (Vec<Pair>, Vec<Pair>) {
    let allocated = match allocation {
        Some(allocation) if !pairs.is_empty() => stems(allocation),
        _ => return (pairs, Vec::new()),
    };
    let own_node = |(a, b): &Pair| [a.stem(), b.stem()].into_iter().find(|stem| allocated.contains(stem));
    let alias_counts = pairs.iter().filter_map(own_node).counts();
    pairs.into_iter().partition(|pair| own_node(pair).is_some_and(|node| alias_counts[&node] <= MAX_ALIASES))
}

/// The part of a diagnosis's origin that goes into nodes' histories.
pub(super) fn recorded_origin<'d>(run: &Run, diagnosis: &'d Diagnosis) -> &'d [Origin] {
    if diagnosis.origin.len() > MAX_UNCHECKED_ORIGIN && run.allocation().is_none() {
        return &[];
    }
    &diagnosis.origin
}

pub(super) fn stems(nodes: &Hostlist) -> HashSet<String> {
    nodes.hosts().map(|host| host.stem()).collect()
}
