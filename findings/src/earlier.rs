//! How far back a stopped node's evidence is read, and for which of them that is worth it.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::history::{DAY, Time, Window};

/// So few idle nodes are cheap to look into. Of more, only those that `OFTEN_NAMED` failures name are.
pub const FEW_IDLE: usize = 32;
pub const OFTEN_NAMED: i64 = 3;
/// This many hardware errors keep a node listed while nothing shows that it is at work.
pub(crate) const REPEATED_ERRORS: usize = 2;
/// Of the nodes with repeated hardware errors, this many with the newest are looked into.
const MOST_REPEATERS: usize = 500;

/// No run or fault up to this time is read, so a node that has been silent since is forgotten.
pub fn horizon(window: Window) -> Time {
    window.start() - 365 * DAY
}

/// The stopped nodes with repeated hardware errors, the last within a window's length of their stop.
/// `errors` gives a count and the last time for each name of a node.
pub fn repeaters(
    errors: impl Iterator<Item = (usize, (usize, Time))>,
    stops: &HashMap<usize, Option<Time>>,
    window: Window,
) -> HashSet<usize> {
    let by_node = errors.into_grouping_map().reduce(|a, _, b| (a.0 + b.0, a.1.max(b.1)));
    let repeaters = by_node.into_iter().filter(|(node, (count, last))| {
        *count >= REPEATED_ERRORS
            && stops.get(node).is_some_and(|stop| stop.is_none_or(|stop| *last > stop - window.length()))
    });
    let newest = repeaters.sorted_by_key(|&(node, (_, last))| (Reverse(last), node)).take(MOST_REPEATERS);
    newest.map(|(node, _)| node).collect()
}
