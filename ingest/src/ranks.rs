//! Sets of ranks, held as ranges.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Reads `0-3,7` or `4 5 6` as first and last ranks.
pub(crate) fn parse_ranges(text: &str) -> impl Iterator<Item = (u32, u32)> {
    text.split([',', ' ']).filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse().ok().zip(last.parse().ok()).filter(|(first, last)| first <= last)
    })
}

/// The last rank of each range, by its first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct RankSet(BTreeMap<u32, u32>);

impl RankSet {
    pub fn insert(&mut self, (mut first, mut last): (u32, u32)) {
        // Ranks mostly come in order, and so extend the last range.
        if let Some(mut highest) = self.0.last_entry()
            && (*highest.key()..=highest.get().saturating_add(1)).contains(&first)
        {
            highest.insert(last.max(*highest.get()));
            return;
        }
        while let Some((&start, &end)) = self.0.range(..=last.saturating_add(1)).next_back()
            && end.saturating_add(1) >= first
        {
            self.0.remove(&start);
            (first, last) = (first.min(start), last.max(end));
        }
        self.0.insert(first, last);
    }

    pub fn contains(&self, rank: u32) -> bool {
        self.0.range(..=rank).next_back().is_some_and(|(_, &last)| rank <= last)
    }

    pub fn len(&self) -> u32 {
        self.ranges()
            .fold(0, |sum, (first, last)| sum.saturating_add(last.saturating_sub(first)).saturating_add(1))
    }

    pub fn range_count(&self) -> usize {
        self.0.len()
    }

    pub fn ranges(&self) -> impl Iterator<Item = (u32, u32)> {
        self.0.iter().map(|(&first, &last)| (first, last))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_merge_in_any_order() {
        let mut set = RankSet::default();
        parse_ranges("7,0-2,9-3,4 3,x,20-21,1").for_each(|range| set.insert(range));
        assert_eq!(set.ranges().collect::<Vec<_>>(), [(0, 4), (7, 7), (20, 21)]);
        assert_eq!((set.len(), set.contains(4), set.contains(5)), (8, true, false));
    }
}
