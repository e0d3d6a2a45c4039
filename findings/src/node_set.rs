use std::ops::Range;

use itertools::Itertools;

/// A set of nodes, kept as runs of neighbours so that a whole machine costs a few bytes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct NodeSet {
    spans: Box<[Range<u32>]>,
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

    /// How many of its nodes come before `node`.
    pub fn position(&self, node: usize) -> usize {
        self.spans().map(|span| (span.start..span.end.min(node)).len()).sum()
    }
}

impl FromIterator<usize> for NodeSet {
    fn from_iter<I: IntoIterator<Item = usize>>(nodes: I) -> Self {
        let spans: Box<[Range<u32>]> = nodes
            .into_iter()
            .map(|node| node as u32)
            .sorted_unstable()
            .map(|node| node..node + 1)
            .coalesce(|a, b| if b.start <= a.end { Ok(a.start..b.end) } else { Err((a, b)) })
            .collect();
        Self { len: spans.iter().map(|span| span.end - span.start).sum(), spans }
    }
}
