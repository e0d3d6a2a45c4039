//! How far back a stopped node's evidence is read, and for which of them that is worth it.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::history::{DAY, History, Time, Window};
use crate::scope::Survey;

/// So few idle nodes are cheap to look into. Of more, only those that `OFTEN_NAMED` failures name are.
pub const FEW_IDLE: usize = 32;
pub const OFTEN_NAMED: i64 = 3;
/// This many hardware errors keep a node listed while nothing shows that it is at work.
pub(crate) const REPEATED_ERRORS: usize = 2;
/// Of the nodes with repeated hardware errors, this many with the newest are looked into.
const MOST_REPEATERS: usize = 500;

/// A node whose evidence may reach back before the window, because it has stopped working.
pub struct Stopped {
    pub node: usize,
    /// Unknown if it has run nothing in the history so far.
    pub at: Option<Time>,
    pub why: Stop,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Drained,
    Idle,
    /// Its work is not all uploaded. It matters only if it has had repeated hardware errors.
    Unwatched,
}

/// The nodes for which `assess` needs more than the window's history.
pub fn stopped(history: &History, window: Window) -> Vec<Stopped> {
    let Survey { service, sees_all_work, .. } = Survey::new(history, window);
    let stopped = service.iter().enumerate().filter_map(|(node, service)| {
        let (at, why) = match service.stopped {
            Some(_) if service.out_since.is_some() => (service.stopped, Stop::Drained),
            Some(_) => (service.stopped, Stop::Idle),
            None if !sees_all_work => (service.last_heard, Stop::Unwatched),
            None if !service.has_run => (None, Stop::Idle),
            None => return None,
        };
        Some(Stopped { node, at, why })
    });
    stopped.collect()
}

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
