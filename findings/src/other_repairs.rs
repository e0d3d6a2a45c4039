//! Finds the repairs that were of other hardware than a node's errors name. A new disk does not end a GPU's fault.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use rapsheet_ingest::job::EventKind;

use crate::Component;
use crate::earlier::REPEATED_ERRORS;
use crate::history::{Event, History, Run, Time, Window};
use crate::service::hardware_errors;

/// The ids of such repairs. To doubt a real one would keep a sound node excluded, so the drain and the repair
/// must name the same hardware, and every error since the last repair another. `events` are in time order.
pub fn find(history: &History, runs: &[&Run], events: &[&Event], window: Window) -> HashSet<i64> {
    let errors = LazyCell::new(|| hardware_errors(history, runs, events, window));
    let (mut drained_for, mut afresh, mut found) =
        (HashMap::new(), HashMap::<_, Time>::new(), HashSet::new());
    for event in events {
        let is_of_other_hardware = |repaired: Component| {
            let since = afresh.get(&event.node).copied().unwrap_or(Time::MIN).max(event.at - window.length());
            let errors = errors[event.node].iter().filter(|(at, _)| (since..=event.at).contains(at));
            let named =
                errors.map(|&(_, error)| Component::named_in(&history.signatures[error])).collect_vec();
            named.len() >= REPEATED_ERRORS && named.iter().all(|it| it.is_some_and(|it| it != repaired))
        };
        match event.kind {
            EventKind::Drained => drop(drained_for.insert(event.node, event.component)),
            EventKind::Repaired
                if drained_for.get(&event.node) == Some(&event.component)
                    && event.component.is_some_and(is_of_other_hardware) =>
            {
                found.insert(event.id);
            }
            EventKind::Repaired | EventKind::Cleared => drop(afresh.insert(event.node, event.at)),
            _ => {}
        }
    }
    found
}
