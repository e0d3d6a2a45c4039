//! Finds the pairs of names that a log proves to be one machine. Nearness proves nothing.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::catalogue::Kind;
use crate::evidence::{Evidence, Numbering};
use crate::nodes::{Location, NodeName};

/// How many of a log's failing processes are looked up under other names.
const MAX_WITNESSES: usize = 512;
/// A launcher reports a death within this many lines.
const REPORT_REACH: u64 = 200;

/// The pairs of names that the logs prove to be one machine, each pair and the list in order: one line
/// gives both, or one rank of one step appears under both.
pub fn proven_aliases(logs: &[(&str, &Evidence)]) -> Vec<(NodeName, NodeName)> {
    let pairs =
        logs.iter().flat_map(|(_, evidence)| evidence.map.aliases.iter().cloned().chain(by_rank(evidence)));
    let ordered = |(a, b): (NodeName, NodeName)| if a <= b { (a, b) } else { (b, a) };
    let pairs = pairs.filter(|(a, b)| scheme(a) != scheme(b)).map(ordered).collect::<BTreeSet<_>>();
    // A name with two partners of one scheme was seen with the ranks of two steps.
    let partners = pairs.iter().flat_map(|(a, b)| [((a, scheme(b)), b.stem()), ((b, scheme(a)), a.stem())]);
    let partners = partners.unique().counts_by(|(of, _)| of);
    let alone = |name, partner| partners[&(name, scheme(partner))] == 1;
    pairs.iter().filter(|(a, b)| alone(a, b) && alone(b, a)).cloned().collect()
}

/// The scheme of a name's stem.
pub(super) fn scheme(name: &NodeName) -> String {
    name.stem().parse::<NodeName>().unwrap_or_else(|_| name.clone()).scheme()
}

/// Each step and each component of a job numbers its ranks from 0, so a shared rank is not enough. Either
/// the rank named its host as it failed and the launcher then reported it under another name, or one name
/// spells a location and is a second name by nature.
fn by_rank(evidence: &Evidence) -> Vec<(NodeName, NodeName)> {
    let map = &evidence.map;
    if map.hosts.iter().map(scheme).all_equal() {
        return Vec::new();
    }
    let failing = evidence.clues.iter().filter(|clue| clue.kind <= Kind::Exit).flat_map(|clue| &clue.sites);
    let failing = failing.filter_map(|site| Some((site, site.by.host.as_ref()?, site.by.ranks?)));
    let failing = failing.take(MAX_WITNESSES).collect_vec();
    let reports = failing.iter().filter(|(site, ..)| site.reported).collect_vec();
    let mut pairs = Vec::new();
    for &(site, host, (rank, _)) in &failing {
        let own_word = reports.iter().all(|&&(_, reported, _)| reported != host);
        let report = reports.iter().find(|(report, _, (first, last))| {
            own_word
                && (*first..=*last).contains(&rank)
                && (site.line..site.line + REPORT_REACH).contains(&report.line)
                && map.in_one_step(site.line, report.line)
        });
        let places = map.places.iter().filter(|place| {
            place.numbering == Numbering::Rank
                && place.ranks.contains(rank)
                && map.in_one_step(site.line, place.line)
                && Location::of(&place.host).is_some() != Location::of(host).is_some()
        });
        let others = report.map(|&&(_, other, _)| other).into_iter().chain(places.map(|place| &place.host));
        pairs.extend(others.map(|other| (host.clone(), other.clone())));
    }
    pairs
}
