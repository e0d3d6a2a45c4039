use std::ops::Range;

use itertools::Itertools;
use smallvec::SmallVec;

/// A set of nodes, kept as runs of neighbours so that a whole machine costs a few bytes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct NodeSet {
    spans: SmallVec<[Range<u32>; 2]>,
    len: u32,
}

impl NodeSet {
    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        self.spans.iter().map(|span| span.start as usize..span.end as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        self.spans().flatten()
    }

    /// The node, if there is exactly one.
    pub fn only(&self) -> Option<usize> {
        if self.len == 1 { self.iter().next() } else { None }
    }

    pub fn contains(&self, node: usize) -> bool {
        let after = self.spans.partition_point(|span| span.end as usize <= node);
        self.spans.get(after).is_some_and(|span| span.start as usize <= node)
    }

    /// How many nodes are in both.
    pub fn shared_with(&self, other: &Self) -> usize {
        let (few, many) = if self.spans.len() <= other.spans.len() { (self, other) } else { (other, self) };
        let within = |span: &Range<u32>| {
            let first = many.spans.partition_point(|theirs| theirs.end <= span.start);
            let overlapping = many.spans[first..].iter().take_while(|theirs| theirs.start < span.end);
            overlapping.map(|theirs| theirs.end.min(span.end) - theirs.start.max(span.start)).sum::<u32>()
        };
        few.spans.iter().map(within).sum::<u32>() as usize
    }
}

impl FromIterator<usize> for NodeSet {
    fn from_iter<I: IntoIterator<Item = usize>>(nodes: I) -> Self {
        let mut spans = SmallVec::<[Range<u32>; 2]>::new();
        for node in nodes.into_iter().map(|node| node as u32) {
            match spans.last_mut() {
                Some(last) if last.end == node => last.end += 1,
                _ => spans.push(node..node + 1),
            }
        }
        if !spans.is_sorted_by(|a, b| a.end < b.start) {
            spans.sort_unstable_by_key(|span| span.start);
            let joined = |a: Range<u32>, b: Range<u32>| {
                if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) }
            };
            spans = spans.into_iter().coalesce(joined).collect();
        }
        Self { len: spans.iter().map(|span| span.end - span.start).sum(), spans }
    }
}
