//! Which names are one node.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use rapsheet_ingest::nodes::XcName;

use super::NameRow;
use super::aliases::Link;

/// Names in groups, by their place in the list that was given.
pub(super) struct Grouping<'a> {
    names: &'a [NameRow],
    stems: Vec<String>,
    group_of: Vec<usize>,
    members: Vec<Vec<usize>>,
    apart: HashSet<(usize, usize)>,
    pub xc_row_width: Option<u16>,
}

impl<'a> Grouping<'a> {
    /// Joins what the site stated, then spellings of one name, what logs proved, and XC twins.
    pub fn new(names: &'a [NameRow], links: &[Link]) -> Self {
        let place: HashMap<i32, usize> = names.iter().enumerate().map(|(at, row)| (row.id, at)).collect();
        let pairs = |keep: fn(&Link) -> bool| {
            let ends = |link: &Link| Some((*place.get(&link.name_id)?, *place.get(&link.other_id)?));
            links.iter().filter(|link| keep(link)).filter_map(ends).collect_vec()
        };
        let stated = pairs(|link| link.stated && !link.undone);
        let proven = pairs(|link| !link.stated && !link.undone);
        let mut grouping = Self {
            names,
            stems: names.iter().map(|row| row.name.stem()).collect(),
            group_of: (0..names.len()).collect(),
            members: (0..names.len()).map(|at| vec![at]).collect(),
            apart: pairs(|link| link.undone).into_iter().flat_map(|(a, b)| [(a, b), (b, a)]).collect(),
            xc_row_width: row_width(names, &stated).or_else(|| row_width(names, &proven)),
        };
        for (a, b) in stated {
            grouping.join(a, b);
        }
        for (a, b) in [grouping.spellings(), proven, grouping.xc_twins()].concat() {
            if grouping.may_join(a, b) {
                grouping.join(a, b);
            }
        }
        grouping
    }

    /// Each node's names, oldest first.
    pub fn groups(&self) -> impl Iterator<Item = Vec<&'a NameRow>> {
        let groups = self.members.iter().filter(|members| !members.is_empty());
        groups.map(|members| members.iter().sorted().map(|&at| &self.names[at]).collect())
    }

    fn spellings(&self) -> Vec<(usize, usize)> {
        let mut first = HashMap::new();
        let pairs = self.stems.iter().enumerate().map(|(at, stem)| (*first.entry(stem).or_insert(at), at));
        pairs.filter(|(first, at)| first != at).collect()
    }

    fn xc_twins(&self) -> Vec<(usize, usize)> {
        let Some(width) = self.xc_row_width else { return Vec::new() };
        let place: HashMap<_, _> = self.names.iter().enumerate().map(|(at, row)| (&row.name, at)).collect();
        let twin =
            |(at, row): (usize, &NameRow)| Some((at, *place.get(&XcName::parse(&row.name)?.nid(width)?)?));
        self.names.iter().enumerate().filter_map(twin).collect()
    }

    fn may_join(&self, a: usize, b: usize) -> bool {
        let (ours, theirs) = (&self.members[self.group_of[a]], &self.members[self.group_of[b]]);
        !ours.iter().cartesian_product(theirs).any(|(&a, &b)| self.are_two_machines(a, b))
    }

    fn are_two_machines(&self, a: usize, b: usize) -> bool {
        let (first, second) = (&self.names[a], &self.names[b]);
        let qualifies = |short: &NameRow, long: &NameRow| {
            long.name.as_str().strip_prefix(short.name.as_str()).is_some_and(|rest| rest.starts_with('.'))
        };
        let both_scheduled =
            first.scheduled && second.scheduled && !qualifies(first, second) && !qualifies(second, first);
        let one_scheme = self.stems[a] != self.stems[b] && first.name.scheme() == second.name.scheme();
        both_scheduled || one_scheme || self.apart.contains(&(a, b))
    }

    fn join(&mut self, a: usize, b: usize) {
        let (kept, emptied) = (self.group_of[a], self.group_of[b]);
        if kept != emptied {
            for member in std::mem::take(&mut self.members[emptied]) {
                self.group_of[member] = kept;
                self.members[kept].push(member);
            }
        }
    }
}

/// The width that most pairs of a cname and a nid agree on; the earliest wins a tie.
fn row_width(names: &[NameRow], pairs: &[(usize, usize)]) -> Option<u16> {
    let width = |cname: usize, nid: usize| XcName::parse(&names[cname].name)?.row_width(&names[nid].name);
    let widths = pairs.iter().filter_map(|&(a, b)| width(a, b).or_else(|| width(b, a))).collect_vec();
    let votes = widths.iter().counts();
    widths.iter().rev().max_by_key(|width| votes[width]).copied()
}
