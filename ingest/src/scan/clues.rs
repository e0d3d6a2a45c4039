//! Folds like lines into clues, and keeps a bounded number of them.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use itertools::Itertools;

use crate::catalogue::Kind;
use crate::evidence::{Clue, Site};
use crate::nodes::NodeName;
use crate::ranks::RankSet;

/// Of each kind, the first and the latest are kept: a cause comes first, or just before the end.
const KEPT_AT_EACH_END: usize = 12;
/// Every clue may have this many sites, however many the others have.
const ASSURED_SITES: usize = 16;
/// Past this many sites of one clue, a host that already has one gets no more.
const DETAILED_SITES: usize = 1_024;
const MAX_SITES_PER_CLUE: usize = 16_384;
const MAX_SITES: usize = 32_768;
const MAX_RANK_RANGES: usize = 2_048;
/// A warning that comes back after this many lines was survived.
const SURVIVED_AFTER: u64 = 50;

/// What makes lines alike.
#[derive(PartialEq)]
pub(super) struct Likeness {
    pub rule: usize,
    pub detail: String,
    pub message: String,
}

/// A clue that is still gathering lines.
pub(super) struct Draft {
    pub likeness: Likeness,
    pub clue: Clue,
    /// Where its first line lies in the window, until its surroundings have been read.
    pub undescribed: Option<Range<usize>>,
    seen: HashSet<Site>,
    hosts: HashSet<NodeName>,
    ranks: RankSet,
    /// Ranks that came after the set was full.
    more_ranks: u32,
}

#[derive(Default)]
pub(super) struct Clues {
    /// By kind and by whether the rule is generic, so that a flood of one sort pushes out no other.
    shelves: BTreeMap<(Kind, bool), Vec<Draft>>,
    site_count: usize,
    /// How many errors found no room.
    pub dropped: u64,
}

impl Clues {
    /// Counts the line at `span`, which `sites` printed.
    pub fn add(
        &mut self,
        (kind, generic): (Kind, bool),
        likeness: Likeness,
        (line, span): (u64, Range<usize>),
        sites: impl Iterator<Item = Site>,
    ) {
        let shelf = self.shelves.entry((kind, generic)).or_default();
        let known = shelf.iter().position(|draft| draft.likeness == likeness);
        let outlived = kind == Kind::Warning
            && known.is_some_and(|known| shelf[known].clue.last_line + SURVIVED_AFTER < line);
        let ongoing = if outlived { None } else { known };
        let position = ongoing.unwrap_or_else(|| {
            if let Some(dropped) = known.or((shelf.len() == 2 * KEPT_AT_EACH_END).then_some(KEPT_AT_EACH_END))
            {
                self.dropped += u64::from(kind < Kind::Warning);
                self.site_count -= shelf.remove(dropped).clue.sites.len();
            }
            shelf.push(Draft::new(likeness, Clue { kind, line, outlived, ..Clue::default() }, span));
            shelf.len() - 1
        });
        let draft = &mut shelf[position];
        draft.clue.count += 1;
        draft.clue.last_line = line;
        for site in sites {
            draft.count_ranks(&site);
            // Teardown accuses nobody, and is the bulk of a large failure.
            let crowded = self.site_count >= MAX_SITES || kind == Kind::Fallout;
            if !crowded || draft.clue.sites.len() < ASSURED_SITES {
                self.site_count += usize::from(draft.add_site(site, line));
            }
        }
    }

    pub fn drafts(&mut self) -> impl Iterator<Item = &mut Draft> {
        self.shelves.values_mut().flatten()
    }

    pub fn finish(self) -> Vec<Clue> {
        let finish = |Draft { likeness, clue, ranks, more_ranks, .. }| Clue {
            detail: likeness.detail,
            message: if clue.message.is_empty() { likeness.message } else { clue.message },
            ranks: ranks.len().saturating_add(more_ranks),
            ..clue
        };
        self.shelves.into_values().flatten().map(finish).sorted_by_key(|clue| clue.line).collect()
    }
}

impl Draft {
    fn new(likeness: Likeness, clue: Clue, span: Range<usize>) -> Self {
        let (seen, hosts, ranks) = Default::default();
        Self { likeness, clue, undescribed: Some(span), seen, hosts, ranks, more_ranks: 0 }
    }

    fn count_ranks(&mut self, site: &Site) {
        let Some((first, last)) = site.by.worker.map(|worker| (worker, worker)).or(site.by.ranks) else {
            return;
        };
        if self.ranks.range_count() < MAX_RANK_RANGES {
            self.ranks.insert((first, last));
        } else if !self.ranks.contains(first) {
            self.more_ranks = self.more_ranks.saturating_add(last - first).saturating_add(1);
        }
    }

    fn add_site(&mut self, site: Site, line: u64) -> bool {
        let count = self.clue.sites.len();
        let host_is_known = site.by.host.as_ref().is_some_and(|host| self.hosts.contains(host));
        let wanted = count < if host_is_known { DETAILED_SITES } else { MAX_SITES_PER_CLUE };
        if !wanted || site == Site::default() || !self.seen.insert(site.clone()) {
            return false;
        }
        self.hosts.extend(site.by.host.clone());
        self.clue.sites.push(Site { line, ..site });
        true
    }
}
